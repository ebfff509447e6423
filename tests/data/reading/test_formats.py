import contextlib
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from netsize.data.reading import read_table, type_columns
from netsize.exceptions import UserError


def make_random_frame(seed, digits):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(3, 40))
    numbers = rng.normal(size=row_count) * 10.0 ** rng.integers(-12, 12, row_count)
    return pd.DataFrame(
        {
            "number": [float(f"{number:.{digits}g}") for number in numbers],
            "partly_missing": np.where(rng.random(row_count) < 0.3, np.nan, rng.integers(0, 9999, row_count) / 1000),
            "label": rng.choice(["café", "a, b", 'say "x"', "it's", "价格", "a;b"], row_count),
            "flag": rng.random(row_count) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, row_count), "D"),
        }
    )


def write_arff(table, path):
    kinds = ["numeric", "REAL", "string", "{True,False}", "date 'yyyy-MM-dd'"]
    header = "".join(f"@attribute '{name}' {kind}\n" for name, kind in zip(table, kinds, strict=True))
    quoted = table.assign(label="'" + table["label"].str.replace("'", r"\'") + "'", day=table["day"].astype(str))
    lines = (",".join("?" if pd.isna(cell) else str(cell) for cell in row) for row in quoted.itertuples(index=False))
    path.write_text(f"% comment\n@relation r\n{header}@data\n" + "\n".join(lines), encoding="utf-8")


WRITERS = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "t.CSV.gz": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig"),
    "t.tsv": lambda table, path: table.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "t.dat": lambda table, path: table.to_csv(path, index=False, sep=" ", na_rep="NA"),
    "t.parquet": lambda table, path: table.to_parquet(path),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "t.arff": write_arff,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(6))
def test_read_table_each_format_gives_identical_bits(tmp_path, name, seed):
    table = make_random_frame(seed, digits=15 if name == "t.xlsx" else 17)  # Spreadsheets store 15 digits.
    WRITERS[name](table, tmp_path / name)
    frame = read_table(tmp_path / name)
    assert frame["number"].to_numpy().tobytes() == table["number"].to_numpy().tobytes()
    assert_frame_equal(frame, type_columns(table), check_exact=True)


@pytest.mark.parametrize("name", ["t.csv", "t.CSV.gz", "t.dat", "t.parquet", "t.xlsx", "t.arff"])
def test_read_table_damaged_file_gives_frame_or_user_error(read_content, tmp_path, name):
    WRITERS[name](make_random_frame(0, digits=4).head(6), tmp_path / name)
    content = (tmp_path / name).read_bytes()
    rng = random.Random(0)
    for _ in range(15):
        start = rng.randrange(len(content))
        damaged = content[:start] + rng.choice([b"", b",", b'"', b"\n", b"\x81"]) + content[start + rng.randrange(9) :]
        with contextlib.suppress(UserError):
            assert {column.dtype.kind for _, column in read_content(damaged, name).items()} <= set("fMO")


def test_read_table_several_sheets_reads_largest(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this inventory"])
    sheet = book.create_sheet("Data")
    for row in [[], ["Inventory"], [], ["x", "y"], [1.234, "1,5"], [2.345, "#DIV/0!"]]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    frame = read_table(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(frame, [[1.234, 1.5], [2.345, np.nan]])
    assert "'Data'" in frame.attrs["notes"][0]
    assert "lines 1-3, above the header" in " ".join(frame.attrs["notes"])


def test_read_table_text_numbers_in_sheet_follow_its_decimal_mark(tmp_path):
    pd.DataFrame({"x": ["3.750"], "y": ["39,1"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(tmp_path / "t.xlsx").to_numpy().tolist() == [[3750, 39.1]]


def test_read_table_sparse_arff_fraction_declared_integer_is_not_truncated(read_content):
    frame = read_content("@relation r\n@attribute x integer\n@attribute y real\n@data\n{0 1.5}\n{1 2}\n", "t.arff")
    assert frame.to_numpy().tolist() == [[1.5, 0], [0, 2]]
