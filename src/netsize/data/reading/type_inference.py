"""Give each column of a file or a frame its dtype: float64, datetime64 or category."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from netsize.data.reading.column_format import ColumnFormat, get_column_formats
from netsize.data.reading.column_names import deduplicate_names, format_line_numbers
from netsize.data.reading.column_parser import ColumnParser, clean_cells, to_categorical
from netsize.data.reading.csv_parser import RawTable
from netsize.data.reading.dates import convert_compact_dates, convert_to_utc
from netsize.data.reading.file_layout import DECIMAL_MARKS
from netsize.data.reading.hints import NO_HINTS, Hints
from netsize.data.reading.limits import EMPTY_TABLE_MESSAGE, check_size
from netsize.data.reading.missing_values import parse_missing_codes
from netsize.data.reading.numbers import find_decimal_marks, to_series
from netsize.exceptions import UserError

DECIMAL_MARK_SAMPLE_CELLS = 50_000
EMPTY_COLUMN_NOTE = "it is empty"
MISSING_CODE_NOTE = "cell(s) with a given code read as missing"

RawColumn: TypeAlias = pd.Series | pa.ChunkedArray  # a series is typed already, and an Arrow array is text


def convert_to_pandas(data: Any) -> Any:
    """Return a frame or series that narwhals reads as its pandas equivalent, and any other `data` unchanged.

    A lazy frame is collected.
    """
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list | dict):
        return data
    import narwhals as nw  # slow to import

    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return wrapped.to_pandas()
    if isinstance(wrapped, nw.Series):
        return wrapped.to_pandas().rename(wrapped.name or None)  # an unnamed series has the name ""
    return data


def type_columns(frame: Any, missing: Sequence[str | float] = (), hints: Hints = NO_HINTS) -> pd.DataFrame:
    """Return a pandas copy of `frame`, which is any frame that narwhals reads, with the dtypes of `read_table`.

    A named index becomes a column. In a column of categories, a string such as "NA" is a category too.
    """
    source = convert_to_pandas(frame)
    check_size(column_count=len(source.columns))
    frame = pd.DataFrame(source)  # without attrs, which pandas copies for each column
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    columns = [_convert_frame_column(column.reset_index(drop=True)) for _, column in frame.items()]
    notes = list(source.attrs.get("notes", []))
    typed_frame = infer_column_types(
        RawTable(names, columns, hints.layout), missing, hints, notes, frame_formats=get_column_formats(source)
    )
    typed_frame.attrs["nominal"] = source.attrs.get("nominal", [])
    return typed_frame


def infer_column_types(
    table: RawTable,
    missing: Sequence[str | float],
    hints: Hints,
    notes: list[str],
    frame_formats: dict[str, ColumnFormat] | None = None,
) -> pd.DataFrame:
    """Return `table` as a typed frame. This empties `table.columns`, so that a large table is never held twice.

    `frame_formats` is None for a file. For a frame it has the formats that an earlier parse recorded, if any.
    """
    columns = table.columns
    if not columns or not len(columns[0]):
        raise UserError(EMPTY_TABLE_MESSAGE)
    row_noun = "row" if table.line_numbers is None else "line"
    line_numbers = np.arange(1, len(columns[0]) + 1) if table.line_numbers is None else table.line_numbers
    raw_names = table.names or _name_headerless_columns(columns, hints, notes)
    tokens, codes = parse_missing_codes(missing)
    get_table_marks = _build_mark_detector(columns)
    file_format = ColumnFormat("", table.layout.separator, DECIMAL_MARKS[table.layout.decimal], dates=hints.dates)
    typed_columns = {}
    column_formats = {}
    for name, raw_name in zip(deduplicate_names(raw_names, notes), raw_names, strict=True):
        column = columns.pop(0)
        parser = ColumnParser(
            training_format=hints.get_training_format(name),
            training_categories=hints.get_training_categories(name),
            column_format=file_format,
            get_table_marks=get_table_marks,
            format_rows=lambda rows: format_line_numbers(line_numbers[rows], row_noun),
            is_frame=frame_formats is not None,
        )
        if _is_parsed(column):
            column = pd.Series(np.require(column.to_numpy(), requirements="W"), copy=False)
            parser.column_format = replace(file_format, decimal=".", marks=".")
        elif frame_formats and isinstance(column, pd.Series):
            parser.column_format = frame_formats.get(name, file_format)
        column = _parse_column(name, column, tokens, codes, parser, hints)
        has_name = bool(raw_name.strip())
        has_values = bool(column.count())
        if not has_values:
            parser.notes.append(EMPTY_COLUMN_NOTE if has_name else "it has no name and no values, and was skipped")
        if has_values or has_name:  # a model may require an empty column by name
            typed_columns[name] = column
            column_formats[name] = vars(parser.column_format.with_column_statistics(column))
        notes += [f"Column {name!r}: {note}." for note in parser.notes]
    index = line_numbers if hints.index_by_line else range(len(line_numbers))
    frame = pd.DataFrame(typed_columns, copy=False).set_axis(index)
    frame.attrs = {
        "notes": list(dict.fromkeys(notes)),
        "layout": str(table.layout),
        "numbering": row_noun,
        "spellings": json.dumps(column_formats),
    }
    return frame


def _name_headerless_columns(columns: list[pa.ChunkedArray], hints: Hints, notes: list[str]) -> list[str]:
    if hints.infer_column_names:
        return hints.infer_column_names([pc.any(pc.not_equal(column, "")).as_py() for column in columns])
    notes.append("There is no header, so the columns are named by position: column_1, column_2 and so on.")
    return [""] * len(columns)


def _build_mark_detector(columns: list[RawColumn]) -> Callable[[], set[str]]:
    """Return a cached function that finds the decimal marks in the first rows of `columns`. Few tables need it."""
    row_count = DECIMAL_MARK_SAMPLE_CELLS // len(columns)
    samples = [column[:row_count].combine_chunks() for column in columns if not isinstance(column, pd.Series)]
    texts = [sample for sample in samples if not _is_parsed(sample)]
    parsed_marks = {"."} if len(texts) < len(samples) else set()
    return cache(lambda: parsed_marks | find_decimal_marks(to_series(clean_cells(pa.chunked_array(texts))).dropna()))


def _is_parsed(column: RawColumn | pa.Array) -> bool:
    """Return whether Arrow's CSV reader has parsed `column` as floats."""
    return not isinstance(column, pd.Series) and column.type == pa.float64()


def _convert_frame_column(column: pd.Series) -> RawColumn:
    """Return a frame's `column` as numbers, dates or categories if it has such a dtype, and otherwise as text."""
    if types.is_datetime64_any_dtype(column):
        return convert_to_utc(column)
    if types.is_timedelta64_dtype(column):
        return column.dt.total_seconds()
    if str(column.dtype).lower() == "float32":  # through its decimal digits, to match the same table saved as CSV
        return pa.array(column).cast(pa.string()).cast(pa.float64()).to_pandas()
    column = column.infer_objects()
    if column.dtype == object and types.infer_dtype(column) in ("floating", "mixed-integer-float", "decimal"):
        return pd.Series(column.to_numpy("float64", na_value=np.nan))
    is_typed = column.dtype == "category" or types.is_bool_dtype(column) or types.is_any_real_numeric_dtype(column)
    return column if is_typed else _convert_to_text(column)


def _convert_to_text(column: pd.Series) -> pa.ChunkedArray:
    text = column.astype(object)
    if not isinstance(column.dtype, pd.StringDtype):
        text = text.map(str, na_action="ignore").astype(object)
    return pa.chunked_array([pa.array(text, pa.large_string(), from_pandas=True)])


def _parse_column(
    name: str, column: RawColumn, tokens: list[str], codes: list[float], parser: ColumnParser, hints: Hints
) -> pd.Series:
    """Return `column` with its dtype. `tokens` and `codes` are the user's missing values, as text and as numbers."""
    try:
        if hints.is_labels(name):
            parse_labels = _parse_class_labels if hints.may_be_classes(name) else _parse_categories
            return parse_labels(column, tokens, parser)
        if hints.may_be_classes(name):
            return _parse_target(column, tokens, codes, parser)
        return _parse_values(column, tokens, codes, parser)
    except UserError as error:
        if not hints.is_unused(name):
            raise UserError(f"Column {name!r}: {error}") from None
        return _parse_categories(column, tokens, parser)


def _parse_categories(column: RawColumn, tokens: list[str], parser: ColumnParser) -> pd.Series:
    if not isinstance(column, pd.Series):
        text = parser.parse_labels(column)
    elif parser.training_categories is None:
        text = to_series(_convert_to_text(column)).str.strip()
    else:
        text = parser.parse_labels(_convert_to_text(column))
    if tokens:
        text = text.mask(text.isin(tokens) | text.str.removesuffix(".0").isin(tokens))
    return to_categorical(text)


def _parse_target(column: RawColumn, tokens: list[str], codes: list[float], parser: ColumnParser) -> pd.Series:
    """Return a target as numbers or dates if it has more than two distinct ones, and otherwise as class labels.

    The labels are parsed from the raw cells, so that a rare word is a class and its row is not dropped as invalid.
    """
    values = _parse_values(column, tokens, codes, parser)
    if values.dtype != "category":
        if values.nunique() > 2:
            return values
        parser = replace(parser, is_frame=False)  # among numbers, "NA" is a missing value in a frame too
    parser.notes.clear()
    return _parse_class_labels(column, tokens, parser)


def _parse_class_labels(column: RawColumn, tokens: list[str], parser: ColumnParser) -> pd.Series:
    labels = _parse_categories(column, tokens, parser)
    if "+" in labels.cat.categories and "-" not in tokens and not isinstance(column, pd.Series):
        is_minus = to_series(column).str.strip() == "-"  # beside "+", it is a class and not a missing value
        return to_categorical(labels.astype(object).mask(is_minus, "-"))
    return labels


def _parse_values(column: RawColumn, tokens: list[str], codes: list[float], parser: ColumnParser) -> pd.Series:
    if isinstance(column, pd.Series) and column.dtype == "category":
        if not parser.training_format.kind:
            return _parse_categories(column, tokens, parser)
        column = _convert_to_text(column)
    code_count = 0
    if not isinstance(column, pd.Series):
        if tokens:
            is_token = pc.is_in(pc.utf8_trim_whitespace(column), pa.array(tokens, column.type))
            column = pc.if_else(is_token, None, column)
            code_count = pc.sum(is_token).as_py()
        column = parser.parse(column)
    if types.is_numeric_dtype(column):
        values = column.to_numpy("float64", na_value=np.nan)
        is_infinite = np.isinf(values)
        if is_infinite.any():
            parser.notes.append(f"infinity read as missing, on {parser.format_rows(is_infinite)}")
        is_code = np.isin(values, codes)
        code_count += int(np.count_nonzero(is_code))
        is_missing = is_infinite | is_code
        if parser.is_frame or column.dtype != "float64" or is_missing.any():  # a user's frame is always copied
            values = np.where(is_missing, np.nan, values)
            column = pd.Series(values, copy=False)
        unit_note = parser.training_format.check_unit(parser.column_format, values)
        if unit_note:
            parser.notes.append(unit_note)
        if parser.training_format.kind != "number":
            column = convert_compact_dates(column)
    if code_count:
        parser.notes.append(f"{code_count} {MISSING_CODE_NOTE}")
    return column
