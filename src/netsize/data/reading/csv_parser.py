"""Split delimited text into columns of cells with Arrow. Every skipped line that has content gets a note."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from netsize.data.reading import layout_detection
from netsize.data.reading.column_names import deduplicate_names, format_line_numbers, normalize_name
from netsize.data.reading.file_layout import HEADER_HINT, QUOTES, SEPARATORS, FileLayout
from netsize.data.reading.hints import Hints
from netsize.data.reading.limits import EMPTY_TABLE_MESSAGE, check_size
from netsize.data.reading.line_filters import find_non_data_lines, find_summary_lines
from netsize.data.reading.missing_values import ALWAYS_MISSING
from netsize.data.reading.numbers import has_decimal_point, to_series
from netsize.data.reading.row_pattern import format_excerpt, parse_rows
from netsize.exceptions import UserError

PROBE_ROWS = 20  # that decide which columns Arrow parses as floats
SCAN_CHUNK_BYTES = 2**18  # fits in the CPU cache


class RawTable(NamedTuple):
    names: list[str]  # empty without a header; a name may be blank or repeated
    columns: list[Any]  # Arrow text, Arrow floats for plain decimals, or a frame's typed series
    layout: FileLayout
    line_numbers: np.ndarray | None = None  # [row], if the source has lines


def split_lines(text: str) -> pd.Series:
    """Return the lines of `text`, each with its line ending, indexed by line number."""
    text = re.sub("\r\r?\n?", "\n", text) if "\r" in text else text
    # Arrow must own the buffer: a reader thread that frees a Python buffer during shutdown aborts the process.
    buffer = pa.array([text if text.endswith("\n") else text + "\n"], pa.large_string()).buffers()[2]
    del text
    offsets = np.concatenate([[-1], *_find_character(buffer, "\n")]) + 1
    lines = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), buffer)
    return to_series(pa.chunked_array([lines])).set_axis(range(1, len(offsets)))


def _find_character(buffer: pa.Buffer, character: str) -> Iterator[np.ndarray]:
    """Yield the offsets of the ASCII `character` in each chunk of `buffer`."""
    codes = np.frombuffer(buffer, np.uint8)
    for start in range(0, len(codes), SCAN_CHUNK_BYTES):
        yield start + np.flatnonzero(codes[start : start + SCAN_CHUNK_BYTES] == ord(character))


def _get_text_buffer(lines: pd.Series) -> pa.Buffer:
    """Return the UTF-8 bytes of `lines`, without a copy if they are adjacent."""
    text = pa.table([pa.array(lines)], ["text"]).combine_chunks()[0].chunk(0)
    start, end = np.frombuffer(text.buffers()[1], np.int64)[[text.offset, text.offset + len(text)]]
    return text.buffers()[2][start:end]


def parse_lines(lines: pd.Series, layout: FileLayout, hints: Hints, notes: list[str]) -> RawTable:
    """Return the table in `lines`, which come from `split_lines`. Options that `layout` omits are detected."""
    expected_names = set(map(normalize_name, hints.names))
    trailing_lines = range((layout.last_line or len(lines)) + 1, len(lines) + 1)
    lines = _skip_lines(lines, [*(layout.skip_line or ()), *trailing_lines], "as asked", notes)
    lines = _skip_lines(lines, range(min(layout.header_line or [0])), "above the header", notes)

    separator_name = layout.separator or layout_detection.find_separator(lines, expected_names)
    separator = SEPARATORS[separator_name]
    has_quotes = not lines.empty and any(map(len, _find_character(_get_text_buffer(lines), '"')))
    lines = _remove_padding(lines, separator, has_quotes)
    quote = layout.quote or (layout_detection.find_quote(lines, separator) if has_quotes else "double")
    quote_char, escape_char = QUOTES[quote]
    dialect = {"delimiter": separator, "quotechar": quote_char, "escapechar": escape_char}
    physical_line_count = len(lines)
    if has_quotes and quote == "double":
        lines = _join_multiline_rows(lines, dialect)
    has_multiline_cells = len(lines) < physical_line_count

    head, pattern = layout_detection.read_head(lines, separator)
    check_size(row_count=len(lines), column_count=pattern.column_count)
    if layout.header_line:
        header = [row for row in head if row.line_number in layout.header_line]
    else:
        header = layout_detection.find_header(head, pattern, expected_names)
    names = layout_detection.build_column_names(header, head, pattern)
    header_lines = [row.line_number for row in header]
    preamble_lines = lines.index[lines.index < max(header_lines, default=0)].difference(header_lines)
    lines = _skip_lines(lines, preamble_lines, "above the header", notes)
    for reason, line_numbers in find_non_data_lines(lines, header_lines, pattern, hints.keep_empty_rows).items():
        lines = _skip_lines(lines, line_numbers, reason, notes)
    if lines.empty or not head:
        raise UserError(EMPTY_TABLE_MESSAGE)

    keeps_text = [hints.is_labels(name) or hints.may_be_classes(name) for name in deduplicate_names(names, [])]
    table = _split_cells(lines, keeps_text or [True] * pattern.column_count, dialect, has_multiline_cells)
    if not layout.last_line:
        lines = _skip_lines(lines, find_summary_lines(table, lines, separator), "a summary of the rows above", notes)
    layout = layout.model_copy(update={"separator": separator_name, "quote": quote, "header_line": header_lines or [0]})
    return RawTable(names, table[: len(lines)].columns, layout, lines.index.to_numpy())


def _skip_lines(lines: pd.Series, line_numbers: Any, reason: str, notes: list[str]) -> pd.Series:
    """Return `lines` without `line_numbers`, and append a note if there is a `reason` and they have content."""
    line_numbers = lines.index.intersection(line_numbers)
    text = lines[line_numbers].str.cat().strip() if reason else ""
    if text:
        notes.append(f"Skipped {format_line_numbers(line_numbers)}, {reason}: {format_excerpt(text, 47)}.")
    is_prefix = line_numbers.equals(lines.index[: len(line_numbers)])
    return lines[len(line_numbers) :] if is_prefix else lines.drop(line_numbers)  # a slice avoids a copy


def _remove_padding(lines: pd.Series, separator: str, has_quotes: bool) -> pd.Series:
    """Collapse runs of whitespace if they are the separator, and otherwise remove spaces before an opening quote."""
    if separator == " ":
        return lines.map(lambda line: " ".join(line.split()) + "\n").astype(lines.dtype)
    if has_quotes and lines.str.contains(f'[{separator}] "').any():
        return lines.str.replace(f'([{separator}]) +"', r'\1"', regex=True)
    return lines


def _join_multiline_rows(lines: pd.Series, dialect: dict[str, Any]) -> pd.Series:
    """Join the lines of each row that has a line break in a quoted cell. The row keeps its first line number."""
    open_quote = f'(?s)(?:.*[{dialect["delimiter"]}])?"(?:[^"]|"")*'
    if not lines[lines.str.contains('"')].str.fullmatch(open_quote).any():
        return lines
    reader = csv.reader(lines.mask(lines.str.startswith("# "), "\n"), strict=True, **dialect)
    offsets = [0]
    try:
        for _ in reader:
            offsets.append(reader.line_num)
    except csv.Error as error:
        raise UserError(
            f"Line {lines.index[offsets[-1]]} has a quotation mark out of place ({error}). "
            "Close it, or add --quote none."
        ) from None
    rows = map("".join, np.split(lines.to_numpy(), offsets[1:-1]))
    return pd.Series(list(rows), lines.index[offsets[:-1]], lines.dtype)


def _split_cells(
    lines: pd.Series, keeps_text: list[bool], dialect: dict[str, Any], has_multiline_cells: bool
) -> pa.Table:
    """Return a table with one column for each entry of `keeps_text`.

    For speed, Arrow parses the other columns as floats if their first cells have a decimal point. If a later cell is
    not a number, all columns are text.
    """
    text_types = dict.fromkeys(map(str, range(len(keeps_text))), pa.string())
    options = pa.csv.ParseOptions(
        delimiter=dialect["delimiter"],
        quote_char=dialect["quotechar"] or False,
        escape_char=dialect["escapechar"] or False,
        newlines_in_values=has_multiline_cells,
        ignore_empty_lines=False,
    )
    with suppress(pa.ArrowInvalid):
        probe = _read_csv(lines[:PROBE_ROWS], text_types, options)
        float_types = {
            name: pa.float64()
            for name, cells, is_text in zip(text_types, probe.columns, keeps_text, strict=True)
            if not is_text and has_decimal_point(cells)
        }
        return _read_csv(lines, text_types | float_types, options)
    with suppress(pa.ArrowInvalid):
        return _read_csv(lines, text_types, options)
    return _read_csv(_pad_rows(lines, len(keeps_text), dialect), text_types, options)


def _read_csv(lines: pd.Series, column_types: dict[str, pa.DataType], options: pa.csv.ParseOptions) -> pa.Table:
    return pa.csv.read_csv(
        pa.BufferReader(_get_text_buffer(lines)),
        pa.csv.ReadOptions(column_names=list(column_types), block_size=2**22),
        options,
        pa.csv.ConvertOptions(column_types=column_types, null_values=ALWAYS_MISSING, check_utf8=False),
    )


def _pad_rows(lines: pd.Series, column_count: int, dialect: dict[str, Any]) -> pd.Series:
    """Return `lines` with exactly `column_count` cells each. Raises `UserError` if a row has too few or too many.

    Spreadsheets add empty cells at the end of a row, and omit those of a column that is mostly empty.
    """
    separator = dialect["delimiter"]
    stripped_lines = lines.str.replace(f"[{separator} ]*\n$", "", regex=True)
    cell_counts = np.array([len(cells) for cells in csv.reader(lines, **dialect)])
    used_counts = np.array([len(cells) for cells in csv.reader(stripped_lines, **dialect)])
    min_count = column_count if separator == " " else max(np.median(used_counts), min(column_count, 2))
    invalid_lines = lines.index[((used_counts > 0) & (cell_counts < min_count)) | (used_counts > column_count)]
    if len(invalid_lines):
        [row] = parse_rows(lines[invalid_lines[:1]], separator)
        raise UserError(
            f"There are {len(row.cells)} cell(s) on {row}, in a table of {column_count} columns. Correct the line, or "
            f"leave it out with --skip-line {row.line_number} or --last-line N. {HEADER_HINT}"
        )
    return stripped_lines + [separator * (column_count - max(count, 1)) + "\n" for count in used_counts]
