"""Find the lines below the header that are certainly not data. An ambiguous line is kept."""

import re
from itertools import takewhile
from typing import Any

import pandas as pd
import pyarrow as pa

from netsize.data.reading.numbers import parse_with_decimal_mark, to_series
from netsize.data.reading.row_pattern import VALUE, Row, RowPattern, parse_rows

EDGE_ROWS = 20  # that are examined at the start and at the end of the table
SUMMARY_TOLERANCE = 0.01
WHITESPACE = " \t\n\v\f\r\x85\xa0\u2000-\u200a\u202f\u205f\u3000"  # for \s, pandas falls back from Arrow to a slow loop
# The labels of summary rows, by pandas aggregation.
SUMMARY_LABELS = {
    "sum": "(grand )?totals?|sum|summe|gesamt",
    "mean": "average|avg|mean|mittelwert",
    "median": "median",
    "min": "min(imum)?",
    "max": "max(imum)?",
    "std": r"sd|std|st\.? ?dev",
    "count": "count|n",
}


def find_non_data_lines(
    lines: pd.Series, header_lines: list[int], pattern: RowPattern, keep_empty_rows: bool
) -> dict[str, Any]:
    """Return line numbers by the reason to skip them. The header and blank lines have the reason ""."""
    separator = pattern.separator
    body = lines.loc[max(header_lines, default=0) + 1 :]
    # The lines that start like a number are neither empty nor comments. Comparisons find them faster than a pattern.
    other_lines = body[(body < "-") | (body >= ":")]
    empty_lines = other_lines[other_lines.str.fullmatch(f'(?:[{separator}{WHITESPACE}]|"")*')]
    blank_lines = empty_lines[empty_lines.str.fullmatch(" *\n")]
    hash_rows = parse_rows(other_lines[other_lines.str.startswith("#")], separator)
    comment_lines = [row.line_number for row in hash_rows if pattern.is_comment(row)]
    content_lines = body.index.difference(empty_lines.index).difference(comment_lines)
    first_rows = parse_rows(body[content_lines[:EDGE_ROWS]], separator)
    last_rows = parse_rows(body[content_lines[1:][-EDGE_ROWS:]], separator)
    title_rows = [] if header_lines else takewhile(pattern.is_free_text, first_rows)
    footer_rows = takewhile(lambda row: pattern.is_free_text(row) and " " in row.nonempty_cells[0], reversed(last_rows))
    footer_lines = [row.line_number for row in footer_rows]
    if keep_empty_rows:
        if pattern.column_count == 1:  # within a table of one column, a blank line is an empty cell
            blank_lines = blank_lines[blank_lines.index > content_lines.max()]
        is_below_data = empty_lines.index > content_lines.difference(footer_lines).max()
        empty_lines = empty_lines[is_below_data & bool(footer_lines)]
    return {
        "": [*header_lines, *blank_lines.index],
        "empty": empty_lines.index,
        "comments": comment_lines,
        "the header again": body.index[body == lines[header_lines[-1]]] if header_lines else [],
        "units": [row.line_number for row in first_rows[:1] if header_lines and pattern.is_units(row)],
        "text outside the table": footer_lines + [row.line_number for row in title_rows],
    }


def find_summary_lines(table: pa.Table, lines: pd.Series, separator: str) -> list[int]:
    """Return the line numbers of trailing summary rows. The first must have a label and matching values."""
    last_rows = parse_rows(lines[-EDGE_ROWS:], separator)
    rows = list(takewhile(lambda row: not row.nonempty_cells or _find_aggregation(row), reversed(last_rows)))[::-1]
    while rows and not (rows[0].nonempty_cells and _is_summary(rows[0], table[: len(table) - len(rows) + 1])):
        rows.pop(0)
    return [row.line_number for row in rows]


def _find_aggregation(row: Row) -> str | None:
    """Return the aggregation that the first nonempty cell of `row` names, if any."""
    for aggregation, labels in SUMMARY_LABELS.items():
        if re.fullmatch(f"(?i)({labels})[.:]?", row.nonempty_cells[0]):
            return aggregation
    return None


def _is_summary(row: Row, table: pa.Table) -> bool:
    """Return whether at least half of the numbers in `row`, the last row of `table`, aggregate the rows above."""
    aggregation = _find_aggregation(row)
    matches = []
    for cell, text in zip(row.cells, map(to_series, table.columns), strict=False):
        if cell == row.nonempty_cells[0] and (text == cell).sum() > 1:  # the label is a category of this column
            return False
        if VALUE.fullmatch(cell):
            candidates = (parse_with_decimal_mark(text.str.strip(), mark) for mark in ".,")
            matches.append(any(_matches_aggregate(values, aggregation) for values in candidates))
    return 2 * sum(matches) >= len(matches) > 0


def _matches_aggregate(values: pd.Series, aggregation: str | None) -> bool:
    """Return whether the last of `values` is approximately the `aggregation` of the others."""
    if values[:-1].nunique() <= 1 or not values.iloc[-1]:
        return False
    return abs(values[:-1].agg(aggregation) / values.iloc[-1] - 1) < SUMMARY_TOLERANCE
