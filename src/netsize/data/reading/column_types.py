"""Describe a typed column for preprocessing, and convert its values to numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from netsize.data.reading.categories import find_category_indices
from netsize.data.reading.missing_values import ALWAYS_MISSING, is_missing
from netsize.exceptions import UserError
from netsize.preprocessing.encoding import Column

TIME_OF_DAY = re.compile(r"([01]?\d|2[0-4])(?::|\.(?=\d\d\.))([0-5]\d)(?:[:.]([0-5]\d))?")
# Periods, in days.
DAY = 1.0
WEEK = 7.0
YEAR = 365.25


def is_category(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def is_date(values: pd.Series) -> bool:
    return bool(pd.api.types.is_datetime64_any_dtype(values))


def describe_column(values: pd.Series) -> Column:
    """Return the kind of `values`, with its categories, or with the periods that its dates cover."""
    name = str(values.name)
    has_missing = bool(values.isna().any())
    if is_date(values):
        days = convert_to_days(values.dropna())
        is_covered = {DAY: np.ptp(days % 1) > 1e-6, WEEK: np.ptp(days) >= 2 * WEEK, YEAR: np.ptp(days) >= YEAR}
        return Column(name, "date", has_missing, periods=[period for period in is_covered if is_covered[period]])
    if not is_category(values):
        return Column(name, "number", has_missing)
    categories = sorted(values.dropna().unique())
    times = [category for category in categories if category not in ALWAYS_MISSING]  # a frame can have a category "NA"
    if times and all(map(TIME_OF_DAY.fullmatch, times)):
        return Column(name, "clock", has_missing or len(times) < len(categories), periods=[DAY])
    return Column(name, "category", has_missing, categories)


def convert_to_numbers(values: pd.Series, column: Column) -> np.ndarray:
    """Return `values` as numbers, days or category indices. An unknown category gets `len(column.categories)`."""
    if values.isna().all():
        return np.full(len(values), np.nan)
    if is_category(values):
        return np.append(_convert_categories(list(values.cat.categories), column), np.nan)[values.cat.codes]
    if is_date(values) != (column.kind == "date"):
        raise _build_type_error(column, str(values.dropna().iloc[0]))
    return convert_to_days(values) if is_date(values) else values.to_numpy(np.float64)


def _convert_categories(categories: list[str], column: Column) -> list[float]:
    if column.kind == "category":
        return list(find_category_indices(column.categories, categories, column.name))
    return [np.nan if is_missing(text) else _parse_time_of_day(text, column) for text in categories]


def _parse_time_of_day(text: str, column: Column) -> float:
    """Return the time as a fraction of a day."""
    match = TIME_OF_DAY.fullmatch(text)
    if column.kind != "clock" or not match:
        raise _build_type_error(column, text)
    hours, minutes, seconds = map(int, match.groups("0"))
    return (hours + minutes / 60 + seconds / 3600) / 24


def _build_type_error(column: Column, cell: str) -> UserError:
    expected = "times of day" if column.kind == "clock" else f"{column.kind}s"
    return UserError(f"the column {column.name!r} must hold {expected}, and has cells such as {cell!r}. Correct them.")


def convert_to_days(dates: pd.Series) -> np.ndarray:
    return (dates.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def convert_from_days(days: Any, unit: str) -> Any:
    """Return the inverse of `convert_to_days` for a number or an array, rounded to the datetime64 `unit`."""
    units_per_day = np.timedelta64(1, "D") / np.array(1, f"timedelta64[{unit}]")
    return np.round(days * units_per_day).astype(f"datetime64[{unit}]")
