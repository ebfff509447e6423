"""Parse dates in common formats. Times with an offset are converted to UTC."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from netsize.data.reading.column_format import ColumnFormat
from netsize.exceptions import UserError

TIME = r"(?:(?:T|,? +)\d{1,2}:\d\d.*)?"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?[-/.]\d\d?" + TIME + r"|-\d\d|-?q[1-4])"
YEAR_LAST = r"(?:\d\d?[-/]\d\d?[-/](?:\d\d)?|\d\d?\.\d\d?\.\d\d|\d\d\.\d\d\.)\d\d" + TIME
NAMED_MONTH = rf"(?:[a-z]+,? )?(?:\d\d?[a-z.]*[- /]?{MONTH}[- /,]*\d\d|{MONTH} (?:\d\d?[a-z]*,? )?\d{{4}})\d*" + TIME
COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)"
SUBSTITUTIONS = [
    (COMPACT + "$", r"\1-\2-\3"),
    (COMPACT + r"[T:_ -]?(\d\d):?(\d\d)$", r"\1-\2-\3 \4:\5"),
    (COMPACT + r"[T:_ -]?(\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^(\d{4}-\d\d-\d\d|\d\d?[A-Za-z]{3}\d{2,4})[-_:](\d\d?:)", r"\1 \2"),  # the second form is SAS's
    (r"^(\d\d?)([A-Za-z]{3})(\d\d)", r"\1 \2 \3"),
    (r"^(\d{4})m(\d\d?)$", r"\1-\2-1"),  # Stata's months
    (r"(?:GMT|UTC) ?([-+][\d:]+)(?: \(.*\))?$", r"\1"),  # the general parser reverses the sign after these names
]
YEAR_FIRST_HINT = "Write the dates year first, as in 2024-01-31."


def parse_dates(
    text: pd.Series, training_format: ColumnFormat, column_format: ColumnFormat
) -> tuple[pd.Series, ColumnFormat]:
    """Return `text` as dates, with NaT for other cells, and `column_format` with the order of day and month."""
    for pattern, replacement in SUBSTITUTIONS:
        text = text.str.replace(pattern, replacement, regex=True)
    candidates = text[text.str.fullmatch(f"(?:{YEAR_FIRST}|{YEAR_LAST}|{NAMED_MONTH})", case=False).astype(bool)]
    min_count = 1 if training_format.kind else len(text) / 2  # a few date-like categories are not ambiguous dates
    if len(candidates) < min_count:
        return pd.Series(np.nan, text.index), column_format
    year_last = candidates[candidates.str.fullmatch(YEAR_LAST).astype(bool)]
    if len(year_last):
        year_first, column_format = _move_year_first(year_last, training_format, column_format)
        candidates[year_last.index] = year_first
    dates = convert_to_utc(candidates, "ISO8601")
    # The general parser is far slower, so it gets only the remaining cells.
    dates = dates.fillna(convert_to_utc(candidates[dates.isna()], "mixed"))
    return dates.reindex(text.index), column_format


def convert_compact_dates(numbers: pd.Series) -> pd.Series:
    """Return `numbers` as dates if all are like 20240131, and otherwise unchanged."""
    minimum = np.fmin.reduce(numbers.to_numpy())
    if not re.match(COMPACT, f"{minimum:.0f}") or not (numbers.dropna() % 1 == 0).all() or numbers.max() > 1e14:
        return numbers
    dates, _ = parse_dates(numbers.dropna().astype(int).astype("string"), ColumnFormat(), ColumnFormat())
    return dates.reindex(numbers.index) if dates.notna().all() else numbers


def convert_to_utc(dates: pd.Series, date_format: str | None = None) -> pd.Series:
    """Return `dates` in UTC without a time zone, and NaT for invalid cells."""
    utc_dates = pd.to_datetime(dates, format=date_format, errors="coerce", utc=True)
    return utc_dates.dt.tz_localize(None).astype("datetime64[us]")


def _move_year_first(
    text: pd.Series, training_format: ColumnFormat, column_format: ColumnFormat
) -> tuple[pd.Series, ColumnFormat]:
    """Return dates such as 31/01/24 as 2024-01-31, and `column_format` with their delimiters and order."""
    groups = text.str.extract(r"(\d+)(\D)(\d+)\D(\d+)(.*)")
    first, delimiter, second, year, time = (group for _, group in groups.items())
    column_format = replace(column_format, marks="".join(sorted(delimiter.unique())))
    order = _infer_order(text, first.astype(int), second.astype(int), training_format, column_format)
    day, month = (first, second) if order == "day-first" else (second, first)
    year = year.where(year.str.len() == 4, ("20" + year).where(year < "69", "19" + year))
    # An invalid month is dropped here, or the general parser would swap it with the day.
    year_first = (year + "-" + month + "-" + day + time).where(month.astype(int) <= 12)
    return year_first, replace(column_format, dates=order)


def _infer_order(
    text: pd.Series, first: pd.Series, second: pd.Series, training_format: ColumnFormat, column_format: ColumnFormat
) -> str | None:
    """Return day-first or month-first, given each date's `first` and `second` number.

    The cells decide, then the user's option, then the training table. With dots, the default is day-first.
    """
    day_first = text[(first > 12) & (second <= 12)]
    month_first = text[(second > 12) & (first <= 12)]
    if len(day_first) and len(month_first):
        raise UserError(
            f"{day_first.iloc[0]!r} has the day first and {month_first.iloc[0]!r} the month. {YEAR_FIRST_HINT}"
        )
    if len(day_first):
        return "day-first"
    if len(month_first):
        return "month-first"
    default_order = "day-first" if column_format.marks == "." else None
    order = column_format.dates or training_format.infer_date_order(column_format) or default_order
    ambiguous = text[(first != second) & (first <= 12)]
    if not order and len(ambiguous):
        raise UserError(
            f"{ambiguous.iloc[0]!r} could have the day or the month first. {YEAR_FIRST_HINT} "
            "Or set the order with --dates day-first or --dates month-first (`dates:` in a study)."
        )
    return order
