"""Parse one column of text as numbers, dates or categories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netsize.data.reading.column_format import ColumnFormat
from netsize.data.reading.dates import parse_dates
from netsize.data.reading.missing_values import ALWAYS_MISSING, MISSING_AMONG_VALUES
from netsize.data.reading.numbers import parse_numbers, to_series

BOOLEANS = dict.fromkeys(["true", "yes", "wahr", "vrai"], 1) | dict.fromkeys(["false", "no", "falsch", "faux"], 0)
MAX_INVALID_FRACTION = 0.1
MAX_CODED_CATEGORIES = 10  # among more distinct numbers, one repeated word is a missing-value code
PROBE_ROWS = 20  # a test on the first rows usually avoids a scan of the whole column
INTEGER_OR_GROUPED = r"^[-+]?(\d+|[1-9]\d{0,2}\.\d{3})$"


@dataclass
class ColumnParser:
    """Parsing updates `column_format` and appends to `notes`."""

    training_format: ColumnFormat
    training_categories: Sequence[str] | None  # None if there is no training table
    column_format: ColumnFormat  # initially from the user's options and the file's layout
    get_table_marks: Callable[[], set[str]]  # the decimal marks of the whole table
    format_rows: Callable[[Any], str]
    is_frame: bool  # a frame has real nulls, so a string such as "NA" can be a category
    notes: list[str] = field(default_factory=list)

    def parse(self, cells: pa.ChunkedArray) -> pd.Series:
        """Return `cells` as numbers, dates or categories."""
        is_categorical = self.is_frame and not self.training_format.kind and _has_only_keywords(cells)
        values = None if is_categorical else self._parse_values(cells)
        return to_categorical(self.parse_labels(cells)) if values is None else values

    def parse_labels(self, cells: pa.ChunkedArray) -> pd.Series:
        """Return `cells` as strings without surrounding whitespace, and null where missing.

        A string such as "NA" is kept if it is in `training_categories` or, without those, if it is from a frame.
        """
        if self.training_categories is None and not self.is_frame:
            return to_series(clean_cells(cells))
        trimmed = pc.utf8_trim_whitespace(cells)
        if self.training_categories is None:
            return to_series(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
        is_known = pc.is_in(trimmed, pa.array(self.training_categories, trimmed.type))
        if pc.all(is_known).as_py():
            return to_series(trimmed)
        return to_series(pc.if_else(is_known, trimmed, clean_cells(cells)))

    def _parse_values(self, cells: pa.ChunkedArray) -> pd.Series | None:
        """Return `cells` as numbers or dates, or None if they are neither."""
        values = self._parse_plain_numbers(cells)
        if values is None:
            cells = clean_cells(cells)
            values = self._parse_plain_numbers(cells)
        if values is not None:
            return values
        column = to_series(cells)
        text = column.dropna()
        present = text[~text.str.lower().isin(MISSING_AMONG_VALUES)]
        parse_table_numbers = partial(parse_numbers, get_table_marks=self.get_table_marks)
        for kind, parse in (("number", parse_table_numbers), ("date", parse_dates), ("number", _parse_booleans)):
            if self.training_format.kind not in ("", kind):
                continue
            values, column_format = parse(present, self.training_format, self.column_format)
            invalid = present[values.isna()]
            if self._is_acceptable(values, invalid):
                self.column_format = column_format
                self._add_notes(text, values.reindex(text.index))
                return values.reindex(column.index)
            if values.count() > len(present) / 2:
                self.notes.append(f"read as text because of cells such as {invalid.iloc[0]!r}")
        return None

    def _parse_plain_numbers(self, cells: pa.ChunkedArray) -> pd.Series | None:
        """Return `cells` cast by Arrow, which is fast, or None if that fails or their points may group thousands."""
        try:
            values = cells.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
        if _are_digits(cells[:PROBE_ROWS]) and _are_digits(cells):
            mark = ""
        elif not (_are_groupable(cells[:PROBE_ROWS]) and _are_groupable(cells)):
            mark = "."
        elif pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        else:
            mark = ""
        self.column_format = replace(self.column_format, decimal=mark, marks=mark)
        return pd.Series(values, copy=False)

    def _is_acceptable(self, values: pd.Series, invalid: pd.Series) -> bool:
        """Return whether the parsed `values` give the column's type, so that the `invalid` cells count as missing."""
        if self.training_format.kind:
            return bool(values.count() or invalid.empty)
        if not values.count():
            return False
        is_missing_code = invalid.nunique() == 1 and values.nunique() > MAX_CODED_CATEGORIES
        return is_missing_code or len(invalid) <= max(1, MAX_INVALID_FRACTION * len(values))

    def _add_notes(self, text: pd.Series, values: pd.Series) -> None:
        """Note the cells of `text` that became missing, and one number whose interpretation is not obvious."""
        invalid = text[values.isna()]
        if len(invalid):
            rows = self.format_rows(invalid.index)
            self.notes.append(f"{len(invalid)} stray cell(s) such as {invalid.iloc[0]!r} read as missing, on {rows}")
        if values.dtype != "float64" or self.training_format.kind:
            return
        pattern = r"\d ?[%°*a-df-zµ]|^\("
        if self.column_format.decimal + self.column_format.marks != "..":
            pattern += r"|^[^0]\d*[.,]\d{3}$"
        examples = text[text.str.contains(pattern) & values.notna()]
        if len(examples):
            self.notes.append(f"{examples.iloc[0]!r} was read as {values[examples.index[0]]:.15g}")


def clean_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `cells` without surrounding whitespace or quotes, such as Excel's ="007", and null where missing."""
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.replace_substring_regex(cells, """^(?:=?"([^"]*)"|'([^']*)')$""", r"\1\2")
    return pc.if_else(pc.is_in(cells, pa.array(ALWAYS_MISSING, cells.type)), None, cells)


def to_categorical(text: pd.Series) -> pd.Series:
    labels = text.str.replace("\u00a0", " ").str.normalize("NFC").astype(object)
    return labels.astype(pd.CategoricalDtype(sorted(labels.dropna().unique())))


def _has_only_keywords(cells: pa.ChunkedArray) -> bool:
    """Return whether `cells` has a keyword for a missing value, such as "NA", and otherwise at most booleans."""
    words = pc.utf8_lower(pc.utf8_trim_whitespace(cells)).drop_null()
    if not pc.all(pc.is_in(words, pa.array([*MISSING_AMONG_VALUES, *BOOLEANS], words.type))).as_py():
        return False
    return bool(pc.any(pc.is_in(words, pa.array(MISSING_AMONG_VALUES - {""}, words.type))).as_py())


def _are_digits(cells: pa.ChunkedArray) -> bool:
    """Return whether all `cells` are unsigned integers. This is far faster than a regular expression."""
    return bool(pc.all(pc.ascii_is_decimal(cells)).as_py())


def _are_groupable(cells: pa.ChunkedArray) -> bool:
    """Return whether every point in `cells` could be a thousands separator."""
    return bool(pc.all(pc.match_substring_regex(cells, INTEGER_OR_GROUPED), min_count=0).as_py())


def _parse_booleans(
    text: pd.Series, training_format: ColumnFormat, column_format: ColumnFormat
) -> tuple[pd.Series, ColumnFormat]:
    """Parse all cells or none: beside yes and no, "maybe" is a third category and not an invalid cell."""
    values = text.str.lower().map(BOOLEANS).astype("float64")
    if not training_format.kind and values.isna().any():
        values = pd.Series(np.nan, text.index)
    return values, column_format
