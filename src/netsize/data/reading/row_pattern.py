"""Classify a line of a file as data, a header, units, a comment or free text."""

import csv
import re
from statistics import multimode
from typing import NamedTuple, Self

import pandas as pd

from netsize.data.reading.missing_values import is_missing
from netsize.data.reading.numbers import CURRENCY

# Deliberately loose: numbers, amounts, dates and times all match, since none is a likely column name.
VALUE = re.compile(r"[-+\u2212($€£¥\s]*[.,]?\d[-+\d.,:/'\u2019\sTZ]*([eEdD][-+]?\d+)?[%)$€£¥*\s]*")
UNIT = rf"([kcmµuhMG]?([ms]\^?[23²³]?|[glLNJVAWK]|Pa|bar|Wh|Hz|mol)|h|min|rpm|pp[mb]|lb|ft|(deg ?|°)[CF]?|%|{CURRENCY})"
UNIT_CELL = re.compile(rf"\[.*\]|\(\D+\)|{UNIT}([/*· ]{UNIT})*")


def is_word(cell: str) -> bool:
    return not VALUE.fullmatch(cell) and not is_missing(cell)


def format_excerpt(text: str, max_length: int) -> str:
    """Return the start of `text` in quotes, for a message."""
    return repr(text if len(text) <= max_length else f"{text[:max_length]}...")


class Row(NamedTuple):
    line_number: int
    cells: list[str]

    @property
    def nonempty_cells(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def __str__(self) -> str:
        return f"line {self.line_number} ({format_excerpt(', '.join(self.nonempty_cells), 60)})"


def parse_rows(lines: pd.Series, separator: str) -> list[Row]:
    """Split a few `lines`, which are indexed by line number, into cells without padding or quotes."""
    rows = []
    for line_number, line in lines.items():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) or [""]
        rows.append(Row(line_number, [re.sub("^'(.*)'$", r"\1", cell.strip()) for cell in cells]))
    return rows


class RowPattern(NamedTuple):
    """The structure that a table's data rows have in common."""

    separator: str
    column_count: int
    used_column_count: int  # without the trailing empty columns
    numeric_indices: list[int]

    @classmethod
    def from_rows(cls, rows: list[Row], separator: str) -> Self:
        column_count = max(multimode(len(row.cells) for row in rows))
        columns = list(zip(*(row.cells for row in rows if len(row.cells) == column_count), strict=True))
        used_column_count = max((position for position, cells in enumerate(columns, 1) if any(cells)), default=0)
        numeric_indices = [index for index, cells in enumerate(columns) if _is_mostly_numeric(cells)]
        return cls(separator, column_count, used_column_count, numeric_indices)

    def get_numeric_cells(self, row: Row) -> list[str]:
        """Return the cells of `row` in the numeric columns, without missing values."""
        cells = (row.cells[index] for index in self.numeric_indices if index < len(row.cells))
        return [cell for cell in cells if not is_missing(cell)]

    def is_data(self, row: Row) -> bool:
        if len(row.cells) < self.used_column_count or row.cells[0].endswith(":"):
            return False
        cells = self.get_numeric_cells(row)
        return bool(cells) and not any(map(is_word, cells)) and not self.is_comment(row)

    def can_be_header(self, row: Row) -> bool:
        is_prose = self.separator == " " and len(row.cells) > self.column_count + 1
        min_name_count = 2 if self.used_column_count > 2 else 1
        is_wide_enough = len(row.cells) >= self.used_column_count - 1
        return len(row.nonempty_cells) >= min_name_count and is_wide_enough and not is_prose

    def is_units(self, row: Row) -> bool:
        cells = self.get_numeric_cells(row)
        return bool(cells) and self.column_count > 1 and all(map(UNIT_CELL.fullmatch, cells))

    def is_comment(self, row: Row) -> bool:
        """Return whether `row` is a comment. A line such as `#12 Elm Street,3,4` is data."""
        if not row.cells[0].startswith("#") or any(map(VALUE.fullmatch, row.cells[1:])):
            return row.cells[0] == "#" and self.separator == " "
        return len(row.cells) != self.column_count or row.cells[0][1:2] in " #"

    def is_free_text(self, row: Row) -> bool:
        """Return whether `row` is one text cell where no data row has one: on a short line, or in a numeric column."""
        cells = row.nonempty_cells
        is_single_text = len(cells) == 1 and self.column_count > 1 and is_word(cells[0])
        return is_single_text and (len(row.cells) < self.used_column_count or any(self.get_numeric_cells(row)))


def _is_mostly_numeric(cells: tuple[str, ...]) -> bool:
    return sum(bool(VALUE.fullmatch(cell)) for cell in cells) > sum(map(is_word, cells))
