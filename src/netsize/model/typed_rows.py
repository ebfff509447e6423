"""Convert rows that already have a model's types, without the table reader, which takes milliseconds for one row.

Each function returns None for anything that the reader might interpret, refuse or report.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from netsize.data.reading.column_types import convert_to_days
from netsize.preprocessing.encoding import Column

# The reader converts float32 through its decimal digits.
EXACT_NUMBER_DTYPES = {np.dtype(code) for code in np.typecodes["AllInteger"] + "d"}
DATE_DTYPES = {np.dtype(f"datetime64[{unit}]") for unit in ("s", "ms", "us", "ns")}


class TypedRowConverter:
    """`codes` are the numbers that stand for a missing value."""

    def __init__(self, columns: Sequence[Column], codes: Sequence[float]) -> None:
        self._columns = columns
        self._names = [column.name for column in columns]
        self._codes = codes
        self._has_only_numbers = all(column.kind == "number" for column in columns)
        self._category_indices = [{label: index for index, label in enumerate(column.categories)} for column in columns]

    def convert(self, rows: Any) -> np.ndarray | None:
        """Return values[row, column] for an array of the input columns, or for a frame with their exact names."""
        values = None
        if type(rows) is np.ndarray:
            values = self._convert_array(rows)
        elif isinstance(rows, pd.DataFrame):
            values = self._convert_frame(rows)
        if values is None or not len(values) or np.count_nonzero(np.isinf(values)):
            return None
        return None if self._codes and np.isin(values, self._codes).any() else values

    def _convert_array(self, array: np.ndarray) -> np.ndarray | None:
        has_columns = array.ndim in (1, 2) and array.shape[-1] == len(self._columns)
        if not (has_columns and self._has_only_numbers and array.dtype in EXACT_NUMBER_DTYPES):
            return None
        return np.array(array, np.float64, order="F", ndmin=2)

    def _convert_frame(self, frame: pd.DataFrame) -> np.ndarray | None:
        if frame.attrs or not frame.columns.is_unique or frame.columns.nlevels > 1:
            return None
        if (
            self._has_only_numbers
            and frame.columns.tolist() == self._names
            and set(frame.dtypes) <= EXACT_NUMBER_DTYPES
        ):
            return self._convert_array(frame.to_numpy())  # selecting a column takes longer than this
        values = np.empty((len(frame), len(self._columns)), order="F")
        for index, column in enumerate(self._columns):
            numbers = self._convert_series(frame[column.name], index) if column.name in frame.columns else None
            if numbers is None:
                return None
            values[:, index] = numbers
        return values

    def _convert_series(self, series: pd.Series, column_index: int) -> np.ndarray | None:
        kind = self._columns[column_index].kind
        if kind == "number" and series.dtype in EXACT_NUMBER_DTYPES:
            return series.to_numpy()
        if kind == "date" and series.dtype in DATE_DTYPES:
            return convert_to_days(series)
        if kind != "category" or (series.dtype == object and pd.api.types.infer_dtype(series) != "string"):
            return None
        codes, labels = series.array.factorize()
        category_indices = [self._category_indices[column_index].get(str(label)) for label in np.asarray(labels)]
        return None if None in category_indices else np.array([*category_indices, np.nan])[codes]
