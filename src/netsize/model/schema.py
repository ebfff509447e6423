"""Read new rows the way the training table was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from netsize.data.reading import Hints, convert_to_pandas, read_table, type_columns
from netsize.data.reading.column_format import ColumnFormat
from netsize.data.reading.column_names import build_name_matcher, find_column, format_line_numbers, normalize_name
from netsize.data.reading.column_types import convert_to_numbers
from netsize.data.reading.file_layout import FileLayout
from netsize.data.reading.missing_values import parse_missing_codes
from netsize.exceptions import UserError
from netsize.model.typed_rows import TypedRowConverter
from netsize.nn.tasks import TargetTransform
from netsize.preprocessing.encoding import Column
from netsize.preprocessing.range_check import RangeCheck


class ParsedRows(NamedTuple):
    values: np.ndarray  # [row, column], not yet encoded
    notes: list[str]  # on skipped, missing, unknown and out-of-range values
    row_numbers: np.ndarray
    numbering: str  # "line" or "row"

    def add_value_notes(self, columns: list[Column], *, skip_expected_missing: bool = False) -> None:
        """Append notes on missing values and unknown categories.

        With `skip_expected_missing`, missing values are not reported for a column that had some in training.
        """
        is_missing = np.isnan(self.values)
        has_missing = np.count_nonzero(is_missing) > 0
        for index, column in enumerate(columns):
            if has_missing and not (skip_expected_missing and column.has_missing):
                self._add_column_note(column, is_missing[:, index], "missing cell(s) were filled in")
            if column.categories:
                is_unknown = self.values[:, index] == len(column.categories)
                self._add_column_note(column, is_unknown, "cell(s) with a new label count as an average one")

    def add_range_notes(self, columns: list[Column], range_check: RangeCheck, is_out_of_range: np.ndarray) -> None:
        """Append notes on the rows in the mask `is_out_of_range`, and on their numbers that `range_check` rejects."""
        if not np.count_nonzero(is_out_of_range):  # for one row, `any` takes several times as long
            return
        is_outside = np.zeros(self.values.shape, bool)
        is_outside[is_out_of_range] = range_check.measure_column_excess(self.values[is_out_of_range]) > 0
        is_outside &= ~np.isnan(self.values)
        for index, column in enumerate(columns):
            if column.kind == "number":
                lower, upper = range_check.column_bounds[:, index]
                description = f"value(s) far outside the training range (beyond {lower:.6g} to {upper:.6g})"
                self._add_column_note(column, is_outside[:, index], description)
        location = self.format_rows(is_out_of_range)
        self.notes.append(
            f"{is_out_of_range.sum():,} row(s) are out of range: they are unlike the training rows, "
            f"so their predictions are unreliable. See {location}."
        )

    def format_rows(self, row_mask: np.ndarray) -> str:
        """Return the location of the rows in `row_mask`, such as "lines 1-3, 7"."""
        return format_line_numbers(self.row_numbers[row_mask], self.numbering)

    def _add_column_note(self, column: Column, row_mask: np.ndarray, description: str) -> None:
        if row_mask.any():
            location = self.format_rows(row_mask)
            self.notes.append(f"Column {column.name!r}: {row_mask.sum():,} {description}, on {location}.")


@dataclass(frozen=True)
class Schema:
    columns: list[Column]  # the inputs
    targets: list[str]
    header: list[str]  # every column of the training table
    missing_values: list[float | str]
    column_formats: dict[str, ColumnFormat] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    target_transform: TargetTransform = None
    weight_column: str = ""  # of the sample weights in training, if there were any

    def read_rows(self, rows: Any, dates: str | None = None, layout: FileLayout | None = None) -> ParsedRows:
        """Parse a table file, a DataFrame, a dict or an array, with notes on missing values and unknown categories."""
        parsed_rows = self.read_values(rows, dates, layout)
        parsed_rows.add_value_notes(self.columns)
        return parsed_rows

    def read_values(self, rows: Any, dates: str | None = None, layout: FileLayout | None = None) -> ParsedRows:
        """Like `read_rows`, with only the notes on parsing."""
        return self.convert_typed_rows(rows) or self.convert_frame(self.read_frame(rows, dates, layout))

    def convert_typed_rows(self, rows: Any) -> ParsedRows | None:
        """Return the result of `read_values` quickly, or None if `rows` need the table reader."""
        values = self._typed_row_converter.convert(rows) if self._typed_row_converter else None
        return None if values is None else ParsedRows(values, [], np.arange(1, len(values) + 1), "row")

    @cached_property
    def _typed_row_converter(self) -> TypedRowConverter | None:
        """None if the reader checks a column of numbers for percentages or for dates such as 20240131."""
        for column in self.columns:
            column_format = self.column_formats.get(column.name, ColumnFormat())
            if column.kind == "number" and (column_format.kind != "number" or column_format.unit == "%"):
                return None
        _, codes = parse_missing_codes(self.missing_values)
        return TypedRowConverter(self.columns, codes)

    def read_frame(self, rows: Any, dates: str | None = None, layout: FileLayout | None = None) -> pd.DataFrame:
        """Return all columns of `rows`, typed as by `read_table`."""
        hints = self._build_hints(dates, layout or FileLayout())
        if isinstance(rows, str | PathLike):
            return read_table(Path(rows), self.missing_values, hints)
        return type_columns(self._convert_to_frame(rows), self.missing_values, hints)

    def convert_frame(self, frame: pd.DataFrame) -> ParsedRows:
        """Return the values of `columns` in a result of `read_frame`, with the notes on parsing them."""
        attributes = frame.attrs
        frame = pd.DataFrame(frame)  # without `attrs`, which pandas would copy for every column
        names = [self._find_required_column(frame, column.name) for column in self.columns]
        unused_prefixes = tuple(f"Column {name!r}" for name in frame.columns.difference(names))
        notes = [note for note in attributes["notes"] if not note.startswith(unused_prefixes)]
        values = np.empty((len(frame), len(names)), order="F")  # preprocessing reads whole columns
        for index, column in enumerate(self.columns):
            values[:, index] = convert_to_numbers(frame[names[index]], column)
        return ParsedRows(values, notes, frame.index.to_numpy(), attributes["numbering"])

    def append_target_columns(self) -> Self:
        """Return the schema of labeled rows, whose `columns` end with the targets."""
        kind: Any = "category" if self.classes else "number"
        target_columns = [Column(name, kind, categories=self.classes) for name in self.targets]
        return replace(self, columns=[*self.columns, *target_columns])

    def read_with_targets(self, rows: Any) -> np.ndarray:
        """Return values[row, column + target], without the rows whose target is missing or an unknown class."""
        values = self.append_target_columns().read_rows(rows).values
        target_limit = len(self.classes) or np.inf
        has_known_targets = (values[:, len(self.columns) :] < target_limit).all(axis=1)
        if not has_known_targets.any():
            raise UserError(f"no row has a usable {self.targets[0]!r}. Give rows with their targets.")
        return values[has_known_targets]

    def _build_hints(self, dates: str | None, layout: FileLayout) -> Hints:
        """Tell the reader what the training table had. An exact name takes precedence over a normalized one."""
        names = [column.name for column in self.columns]
        is_used = build_name_matcher(names)
        categories = {column.name: column.categories for column in self.columns}
        normalized_categories = {normalize_name(name): value for name, value in categories.items()}
        normalized_formats = {normalize_name(name): value for name, value in self.column_formats.items()}

        def get_training_format(name: str) -> ColumnFormat:
            return self.column_formats.get(name) or normalized_formats.get(normalize_name(name), ColumnFormat())

        def get_training_categories(name: str) -> list[str] | None:
            return categories.get(name) or normalized_categories.get(normalize_name(name))

        text_column_names = [column.name for column in self.columns if column.kind in ("category", "clock")]
        return Hints(
            dates,
            is_unused=lambda name: not is_used(name),
            is_labels=build_name_matcher(text_column_names),
            keep_empty_rows=True,
            layout=layout,
            names=names,
            get_training_format=get_training_format,
            get_training_categories=get_training_categories,
            infer_column_names=self._infer_column_names,
            index_by_line=True,
        )

    def _convert_to_frame(self, rows: Any) -> pd.DataFrame:
        """Accept a frame, a dict of columns, one row as a dict or a list, a list of such rows, or an array."""
        rows = convert_to_pandas(rows)
        if isinstance(rows, pd.Series) and self.columns[0].name in rows.index:
            rows = rows.to_dict()
        if isinstance(rows, Mapping) and all(map(pd.api.types.is_scalar, rows.values())):
            rows = [rows]
        try:
            frame = pd.DataFrame(rows)
        except (TypeError, ValueError) as error:
            raise UserError(f"`rows` is not a table ({error}). Give a file, a frame, a dict or an array.") from None
        if not isinstance(frame.columns, pd.RangeIndex):
            return frame
        if np.ndim(rows) == 1 and len(self.columns) > 1:
            frame = frame.T
        if isinstance(rows, pd.DataFrame) and {column.name for column in self.columns} <= set(map(str, frame)):
            return frame
        names = self._infer_column_names([True] * len(frame.columns))
        return frame.reset_index(drop=True).set_axis(names, axis=1)

    def _infer_column_names(self, has_values: list[bool]) -> list[str]:
        """Name the columns of rows without a header, given whether each column has any value.

        Only the column count tells whether the targets and the unused columns are among them.
        """
        input_names = [column.name for column in self.columns]
        non_target_names = [name for name in self.header if name not in self.targets]
        headers = [input_names, non_target_names, self.header]
        if self.targets[0] in input_names:  # labeled rows
            headers = [self.header] if len(self.header) == len(input_names) else [input_names, self.header]
        matching_headers = [
            header for header in headers if len(header) <= len(has_values) and not any(has_values[len(header) :])
        ]
        input_positions = {tuple(map(header.index, input_names)) for header in matching_headers}
        if len(input_positions) != 1:
            raise UserError(
                f"the rows have {len(has_values)} columns and no header. Name the columns, or give these in order: "
                + ", ".join(input_names)
            )
        header = matching_headers[0]
        return header + [""] * (len(has_values) - len(header))

    def _find_required_column(self, frame: pd.DataFrame, name: str) -> str:
        try:
            return find_column(frame, name)
        except UserError as error:
            if name in self.targets:
                raise UserError(f"the rows need the target column {name!r}. {error}") from None
            raise UserError(f"the model needs the column {name!r}; add it, even if empty. {error}") from None
