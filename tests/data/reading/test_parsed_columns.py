"""Columns that Arrow parses as floats must equal those that are parsed from text."""

import numpy as np
import pandas as pd
import pytest

from netsize.data.reading import csv_parser, read_table

EDGE_CELLS = ["", "NA", " NA", "nan", "inf", "-999", "-999.0", "1.234", " 2.5", '"3.5"', "1e400", "+.5", "n.a.", "1_0"]
EDGE_CELLS += ["0x1A", "1.#IND", "7", "#N/A", "1.5e", "-"]


@pytest.mark.parametrize("seed", range(40))
def test_read_table_float_fast_path_equals_text_path(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = np.char.mod("%.2f", rng.uniform(1, 9, (40, 3))).astype(object)
    rows[:, 2] = np.char.mod("%.3f", rng.uniform(1, 9, 40))  # ambiguous: the other columns decide its decimal mark
    for _ in range(3):
        rows[rng.integers(40), rng.integers(2)] = rng.choice(EDGE_CELLS)
    path = tmp_path / "t.csv"
    path.write_text("\n".join(map(rng.choice([",", ";"]).join, ["abc", *rows])))
    missing = [-999] if seed % 2 else []
    actual = read_table(path, missing)
    monkeypatch.setattr(csv_parser, "has_decimal_point", lambda _: False)
    expected = read_table(path, missing)
    pd.testing.assert_frame_equal(actual, expected)
    assert actual.attrs == expected.attrs
