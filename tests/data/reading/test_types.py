import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from netsize.data.reading import type_columns
from netsize.data.reading.column_names import find_column
from netsize.exceptions import UserError

NAN = float("nan")


def parse_cells(*cells, missing=()):
    return type_columns(pd.DataFrame({"x": cells}), missing)["x"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1.234,5", "1.000", "0,125"], [1234.5, 1000, 0.125]),
        (["1 234 567,5", "1'000", "2\u202f000"], [1234567.5, 1000, 2000]),
        (["$1.50", "2 $", "(3.5)", "4-", "\u22125", "+6", "\uff17"], [1.5, 2, -3.5, -4, -5, 6, 7]),
        (["1.1%", "50 %"], [0.011, 0.5]),
        (["1.5D+02", "1E-3", ".5", "3."], [150, 0.001, 0.5, 3]),
        (["5 kg", "6.5 kg"], [5, 6.5]),
        (["TRUE", "false", "Yes", "no", ""], [1, 0, 1, 0, NAN]),
        (["1", "NA", "?", "n/a", "#DIV/0!", "None", "-", "inf"], [1] + [NAN] * 7),
        (["1", "about 2", "3"], [1, NAN, 3]),
        ([*map(str, range(12)), *["pending"] * 6], [*range(12), *[NAN] * 6]),
    ],
)
def test_type_columns_number_formats_are_parsed(cells, numbers):
    column = parse_cells(*cells)
    assert column.dtype == "float64"
    np.testing.assert_array_equal(column, numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24 12:00 AM"],
        ["31.01.2024", "01.02.2024"],
        ["31-Jan-24", "February 1, 2024"],
        ["2024-01-31T01:00:00+01:00", "2024-02-01T00:00:00Z"],
    ],
)
def test_type_columns_date_formats_are_parsed(cells):
    assert parse_cells(*cells, "NA").tolist() == [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01"), pd.NaT]


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Na", "Some"],
        ["yes", "no", "maybe"],
        ["1", "2", "5more", "5more"],
        ["5 kg", "500 g", "2 kg"],
        ["May", "June"],
        ["18.00.00", "19.00.00"],
        ["01/02/2024", "1,234", "50%", "7", "a", "b", "c"],
    ],
)
def test_type_columns_text_stays_categorical(cells):
    column = parse_cells(*cells)
    assert (column.dtype, column.tolist()) == ("category", cells)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024' could have the day or the month first"),
        (["31/01/2024", "01/31/2024"], "'31/01/2024' has the day first"),
        (['"1,234"', "7"], "'1,234' could be 1234 or 1.234"),
        (["5%", "7"], "'5%' has a percent sign and '7'"),
    ],
)
def test_read_table_ambiguous_value_error_names_it(read_content, cells, message):
    with pytest.raises(UserError, match=f"Column 'x'.*{message}"):
        read_content("x,y\n" + "".join(f"{cell},1\n" for cell in cells))


def test_read_table_ambiguous_decimal_mark_follows_other_columns(read_content):
    assert read_content("x;y\n1.234;1,5\n")["x"][0] == read_content("x;y\n1,234;1.5\n")["x"][0] == 1234
    assert read_content("x;y\n1,234;1,5\n")["x"][0] == read_content("x;y\n1.234;1.5\n")["x"][0] == 1.234


def test_read_table_invalid_cell_adds_note(read_content):
    (note,) = read_content("x,y\n1,2\n3,oops\n5,6\n").attrs["notes"]
    assert note == "Column 'y': 1 stray cell(s) such as 'oops' read as missing, on line 3."


@pytest.mark.parametrize("code", [-200, -200.0, "-200", "-200,0"])
def test_read_table_missing_code_matches_by_value(read_content, code):
    frame = read_content("x;y\n-200;a\n-200,0;void\n1,5;b\n", missing=[code, "void"])
    assert frame.isna().to_dict("list") == {"x": [True, True, False], "y": [False, True, False]}
    assert "Column 'x': 2 cell(s)" in frame.attrs["notes"][0]


def test_read_table_empty_column_is_kept_only_if_named(read_content):
    assert list(read_content("x,y,\n1,,\n2,,\n")) == ["x", "y"]


def test_type_columns_mixed_dtypes_are_converted_without_modifying_input():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None], dtype="Int64"),
            "single": np.array([0.1, 0.2], dtype="float32"),
            "flag": [True, False],
            "zone": pd.Categorical([10, 20]),
            "when": pd.to_datetime(["2024-01-31 01:00+01:00", None]),
            "mixed": [1.234, "2"],
        },
        index=pd.Index(["a", "b"], name="id"),
    )
    original = frame.copy()
    result = type_columns(frame)
    assert result.iloc[0].tolist() == ["a", 1, 0.1, 1, "10", pd.Timestamp("2024-01-31"), 1.234]
    assert list(result)[:2] == ["id", "0"]
    assert_frame_equal(frame, original)
    assert_frame_equal(type_columns(result), result)


def test_find_column_inexact_name_matches_or_suggests():
    frame = pd.DataFrame(columns=["Price", "mass", "Mass"])
    assert (find_column(frame, " price "), find_column(frame, "Mass")) == ("Price", "Mass")
    with pytest.raises(UserError, match="nearest is 'Price'"):
        find_column(frame, "prize")
    with pytest.raises(UserError, match="'mass' or 'Mass'"):
        find_column(frame, "MASS")
