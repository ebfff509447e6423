"""`type_columns` on the frames of each library."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from netsize.data.reading import Hints, read_table, type_columns
from netsize.data.reading.categories import find_category_indices, find_category_variants
from netsize.data.reading.column_types import describe_column

COLUMNS = {
    "count": [1, None, 3],
    "price": [Decimal("1.500"), None, Decimal("2.250")],
    "flag": [True, None, False],
    "region": ["NA", None, "EU"],
    "text": ["1,5", "NA", "2,5"],
    "day": [date(2024, 1, 31), None, date(2024, 2, 1)],
    "instant": [datetime(2024, 1, 31, 6, tzinfo=UTC), None, datetime(2024, 2, 1, tzinfo=UTC)],
    "clock": [time(6), None, time(18, 30)],
    "duration": [timedelta(minutes=1), None, timedelta(seconds=2)],
}


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_type_columns_each_library_gives_same_frame(create_frame):
    expected = {
        "count": [1, np.nan, 3],
        "price": [1.5, np.nan, 2.25],
        "flag": [1, np.nan, 0],
        "region": pd.Categorical(["NA", None, "EU"]),
        "text": [1.5, np.nan, 2.5],
        "day": np.array(["2024-01-31", "NaT", "2024-02-01"], "datetime64[us]"),
        "instant": np.array(["2024-01-31T06", "NaT", "2024-02-01"], "datetime64[us]"),
        "clock": pd.Categorical(["06:00:00", None, "18:30:00"]),
        "duration": [60, np.nan, 2],
    }
    assert_frame_equal(type_columns(create_frame(COLUMNS)), pd.DataFrame(expected), check_exact=True)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["2", "1"])])
def test_type_columns_polars_categories_of_digits_stay_categories(dtype):
    assert type_columns(pl.DataFrame({"x": ["1", "2"]}, {"x": dtype}))["x"].tolist() == ["1", "2"]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    "values", [["NA", "-", "null"], ["NA", "-", "null", "EU"], ["yes", "no", "NA", "-"], ["'a'", "a", "?"]]
)
def test_type_columns_missing_keywords_are_categories(values, dtype):
    frame = type_columns(pd.DataFrame({"x": [*values, None]}, dtype=dtype))
    assert frame["x"].tolist() == [*values, np.nan]
    assert frame.attrs["notes"] == []


def test_read_table_missing_keywords_are_categories_in_parquet_and_missing_in_csv(tmp_path):
    frame = pd.DataFrame({"x": ["NA", "EU", "US"], "y": [1, 2, 3]})
    frame.to_parquet(tmp_path / "table.parquet")
    frame.to_csv(tmp_path / "table.csv", index=False)
    assert read_table(tmp_path / "table.parquet")["x"].tolist() == ["NA", "EU", "US"]
    assert read_table(tmp_path / "table.csv")["x"].tolist() == [np.nan, "EU", "US"]


@pytest.mark.parametrize(
    ("values", "code", "expected"),
    [
        (["NA", "-", "", "EU"], "NA", [np.nan, "-", np.nan, "EU"]),
        (pd.Categorical([-9.0, 1.0]), -9, [np.nan, "1.0"]),
    ],
)
def test_type_columns_declared_codes_and_empty_strings_are_missing(values, code, expected):
    assert type_columns(pd.DataFrame({"x": values}), [code])["x"].tolist() == expected


@pytest.mark.parametrize(("values", "last"), [(["0", "1", "NA"], np.nan), (["EU", "US", "NA"], "NA")])
def test_type_columns_missing_keyword_in_target_is_class_except_among_numbers(values, last):
    frame = type_columns(pd.DataFrame({"y": values}), hints=Hints(may_be_classes=lambda name: True))
    assert frame["y"].tolist() == [*values[:2], last]


def test_describe_column_missing_keyword_among_times_of_day_is_missing():
    column = describe_column(type_columns(pd.DataFrame({"x": ["06:00", "NA", "18:30"]}))["x"])
    assert (column.kind, column.has_missing) == ("clock", True)


def test_find_category_variants_missing_keywords_are_not_merged():
    assert find_category_variants(pd.Series(["null", "null", "NULL", "red", "red", "RED"])) == {"RED": "red"}


def test_find_category_indices_large_integers_are_not_matched_in_float32():
    assert find_category_indices(["16777216"], ["16777217", "16777216.0"], "id") == [1, 0]
