"""The number and date format of a column. A model stores it, to parse ambiguous cells of new rows the same way."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from netsize.exceptions import UserError

MAGNITUDE_TOLERANCE = 3  # a factor beyond `magnitudes`; a wrongly parsed value is off by 100 or 1,000


@dataclass(frozen=True)
class ColumnFormat:
    """The defaults mean "unknown". The field names are keys in a frame's attrs and in dataset info files.

    In the methods that take a `new` format, `self` is the format of the same column in the training table.
    """

    kind: str = ""  # number, date or labels
    separator: str | None = None  # of the file
    decimal: str = ""
    marks: str = ""  # the points and commas in its numbers, or the delimiters between day and month
    unit: str = ""  # also a currency or a percent sign
    dates: str | None = None  # day-first or month-first
    magnitudes: Sequence[float] = ()  # the minimum and maximum nonzero absolute value

    def with_column_statistics(self, values: pd.Series) -> Self:
        """Return a copy with the `kind` and the `magnitudes` of the typed `values`."""
        if values.dtype != "float64":
            return replace(self, kind="date" if values.dtype.kind == "M" else "labels")
        magnitudes = abs(values.to_numpy())
        maximum = float(np.fmax.reduce(magnitudes, initial=0))
        minimum = float(magnitudes.min(where=magnitudes > 0, initial=maximum))
        return replace(self, kind="number", magnitudes=[minimum, maximum] if maximum else [1.0, 1.0])

    def is_plausible(self, values: np.ndarray) -> bool:
        """Return whether all nonzero `values` are within a factor `MAGNITUDE_TOLERANCE` of `magnitudes`."""
        minimum, maximum = self.magnitudes or (0, np.inf)
        is_outside = (abs(values) < minimum / MAGNITUDE_TOLERANCE) | (abs(values) > maximum * MAGNITUDE_TOLERANCE)
        return not (is_outside & (values != 0)).any()

    def infer_decimal_mark(self, new: Self, values_by_mark: dict[str, np.ndarray], table_marks: set[str]) -> str | None:
        """Return the decimal mark for ambiguous cells such as 1.234, or None if it remains ambiguous.

        `table_marks`, the decimal marks of the new file's other columns, decide first, then this format, then the
        magnitudes of `values_by_mark`.
        """
        plausible_marks = {mark for mark, values in values_by_mark.items() if self.is_plausible(values)}
        if new.marks == "." and new.separator == "comma" and self.decimal != "," and table_marks != {","}:
            return "." if table_marks or plausible_marks != {","} else None
        is_same_style = self.separator == new.separator and set(new.marks) <= set(self.marks)
        training_marks = set(self.decimal) if is_same_style else set()
        may_group_thousands = self.magnitudes and (self.decimal == "," or new.separator == "semicolon")
        is_plain = new.marks == "." and (new.separator == "comma" or not may_group_thousands)
        default_marks = {"."} if is_plain else set()
        for marks in (table_marks, training_marks, plausible_marks, default_marks):
            if len(marks) == 1:
                return min(marks) if marks <= plausible_marks or not plausible_marks else None
        return None

    def infer_date_order(self, new: Self) -> str | None:
        """Return this format's date order, or None if `new` may come from a program that uses the other order."""
        is_same_style = set(new.marks) <= set(self.marks) and len({self.separator, new.separator} - {None}) < 2
        return self.dates if is_same_style else None

    def check_unit(self, new: Self, values: np.ndarray) -> str | None:
        """Raise `UserError` if the unit of the new `values` differs or may differ. Returns a note on any assumption."""
        if not self.magnitudes or new.unit == self.unit:
            return None
        maximum = np.nanmax(abs(values), initial=0)
        if not maximum:
            return None
        if new.unit:
            is_ambiguous = new.unit == "%" and self.is_plausible(100 * values)
            if self.unit or is_ambiguous or not self.is_plausible(values):
                raise UserError(
                    f"it is in {new.unit}, and the model learnt {self.unit or 'bare numbers'}. "
                    "Write the column as in the training table."
                )
            return f"its unit, {new.unit}, is taken to be that of the training table, which named none"
        if self.unit != "%":
            return None
        training_maximum = self.magnitudes[1]
        if maximum > MAGNITUDE_TOLERANCE * training_maximum or (maximum > training_maximum and maximum >= 1):
            raise UserError(
                f"{maximum:g} has no percent sign, and the training table had them. "
                f"Write {maximum:g}% or {maximum / 100:g}."
            )
        return f"without percent signs, {maximum:g} is read as {100 * maximum:g}%"


def get_column_formats(frame: pd.DataFrame) -> dict[str, ColumnFormat]:
    """Return the formats that the reader stored in `frame.attrs`.

    They are one JSON string, which pandas copies cheaply and saves in Parquet.
    """
    return {name: ColumnFormat(**fields) for name, fields in json.loads(frame.attrs.get("spellings", "{}")).items()}
