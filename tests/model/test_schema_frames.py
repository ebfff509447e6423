"""A model matches the columns and categories of a new frame with those of its training table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers.models import fit_quick_model

from netsize.data.reading import type_columns
from netsize.data.reading.column_types import describe_column
from netsize.model.schema import Schema
from netsize.preprocessing.encoding import Column

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROW_COUNT = 60


def fit_model(inputs, path):
    table = inputs.assign(y=np.random.default_rng(0).normal(size=len(inputs)))
    if path.endswith(".csv"):
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path)
    return fit_quick_model(path, "y")[0]


def test_predict_polars_and_arrow_frames_matches_columns_by_name(project):
    frame = pd.DataFrame({"a": np.linspace(0, 1, ROW_COUNT), "b": np.linspace(90, 10, ROW_COUNT)})
    frame["town"] = np.resize(["x", "y", "z"], ROW_COUNT)
    frame["day"] = pd.date_range("2024-01-01", periods=ROW_COUNT)
    model = fit_model(frame, "table.csv")
    reordered = pl.from_pandas(frame).select("day", "town", "b", "a", unused=1).cast({"day": pl.Date})
    for rows in (reordered, reordered.lazy(), reordered.to_arrow(), pa.Table.from_pandas(frame)):
        np.testing.assert_array_equal(model.predict(rows), model.predict("table.csv"))
        np.testing.assert_array_equal(model.derivatives(rows), model.derivatives("table.csv"))


def test_read_rows_unnamed_polars_series_is_one_row():
    schema = Schema([Column("a"), Column("b")], ["y"], ["a", "b", "y"], [])
    assert schema.read_rows(pl.Series([1.5, 2.5])).values.tolist() == [[1.5, 2.5]]


def test_columns_model_fitted_on_frame_keeps_missing_keywords_as_categories(project):
    frame = pd.DataFrame({"region": np.resize(["-", "EU", "NA", "null"], ROW_COUNT), "a": np.arange(ROW_COUNT) % 7})
    model = fit_model(frame, "table.parquet")
    frame.to_csv("new.csv", index=False)
    for rows in (frame, frame.astype({"region": "category"}), "new.csv"):
        np.testing.assert_array_equal(model.columns(rows)[:, 0], np.arange(ROW_COUNT) % 4)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_columns_model_fitted_on_csv_reads_missing_keywords_as_missing(project, dtype):
    frame = pd.DataFrame({"element": np.resize(["K", "Na", "NA"], ROW_COUNT), "a": np.arange(ROW_COUNT) % 7})
    model = fit_model(frame, "table.csv")
    with pytest.warns(UserWarning, match="'element': 1 missing"):
        np.testing.assert_array_equal(model.columns(frame[:3].astype({"element": dtype}))[:, 0], [0, 1, np.nan])


@pytest.mark.parametrize(
    ("categories", "dtypes"),
    [
        (pd.Index([1e-5, 0.1, 1 / 3]), [str, "float32", "float64"]),
        (pd.Index([1e-5, 0.1, 1 / 3], dtype="float32"), [str, "float32", "float64"]),
        (pd.Index([1, 2, 30]), [str, "float32", "Int64"]),
        (pd.Index([False, True]), [str, "float32", bool]),
        (pd.date_range("2024-01-01", periods=3), [str, "datetime64[s]"]),
    ],
)
def test_read_rows_categories_in_other_dtype_are_matched(categories, dtypes):
    frame = pd.DataFrame({"x": pd.Categorical(categories)})
    typed = type_columns(frame)["x"]
    schema = Schema([describe_column(typed)], ["y"], ["x", "y"], [])
    for dtype in dtypes:
        values = pd.DataFrame({"x": categories.astype(dtype)})
        for rows in (values, values.astype("category"), values.astype(object)):
            np.testing.assert_array_equal(schema.read_rows(rows).values[:, 0], typed.cat.codes)
