"""Detect the separator, the quoting and the header of a text file.

`lines` is indexed by line number. `expected_names` are normalized names that the header should have.
"""

import re
from itertools import islice, pairwise, takewhile

import pandas as pd

from netsize.data.reading.column_names import normalize_name
from netsize.data.reading.file_layout import HEADER_HINT, SEPARATOR_NAMES
from netsize.data.reading.row_pattern import VALUE, Row, RowPattern, is_word, parse_rows
from netsize.exceptions import UserError

HEAD_ROWS = 200
SAMPLE_ROWS = 20
QUOTED_CELL = {"double": '"(?:[^"]|"")*"', "backslash": r'"(?:[^"\\]|\\.)*"'}


def find_separator(lines: pd.Series, expected_names: set[str]) -> str:
    """Return the name of the separator that delimits `expected_names`. If several remain, CleverCSV chooses."""
    head = [re.sub(" +", " ", line.strip(" \n")) for line in lines[: 10 * HEAD_ROWS]]
    name_lines = pd.Series([line for line in head if expected_names and min(expected_names) in normalize_name(line)])
    headers = {}
    for separator in ";\t|, ":
        headers[separator] = [row for row in parse_rows(name_lines, separator) if _has_names(row, expected_names)]
    candidates = [separator for separator, rows in headers.items() if any(len(row.cells) > 1 for row in rows)]
    head = [line for line in head if not line.startswith("#")][:HEAD_ROWS]
    sample = head[:1] + head[1:][-2 * SAMPLE_ROWS :]
    if not candidates and not headers[";"]:  # an undelimited header means a table of one column
        candidates = [";", "\t", "|"]
        # Commas and spaces also occur inside cells, where they can look regular enough to be chosen.
        if not all(re.search("[^,][;\t]", line) for line in sample):
            candidates.append(",")
        if any(" " in line for line in sample[1:]):
            candidates.append(" ")
    if len(candidates) > 1 and sample:
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(sample), candidates, method="consistency")
        candidates = [(dialect and dialect.delimiter) or ","]
    return SEPARATOR_NAMES[candidates[0] if candidates else ";"]


def find_quote(lines: pd.Series, separator: str) -> str:
    """Return the quoting style under which each line is a row. If none fits, quoted cells may have line breaks."""
    quoted_lines = lines[lines.str.contains('"') & ~lines.str.startswith("# ")]
    has_backslash_escape = quoted_lines.str.contains(f'\\\\"[^{separator}\n]').any()
    for style in ("backslash", "double") if has_backslash_escape else ("double",):
        cell = f'(?:{QUOTED_CELL[style]} *|[^"{separator}][^{separator}]*|)'
        invalid_lines = quoted_lines[~quoted_lines.str.fullmatch(f"{cell}(?:[{separator}]{cell})*\n")]
        if invalid_lines.empty:
            return style
    pattern = RowPattern.from_rows(parse_rows(lines[-SAMPLE_ROWS:], separator), separator)
    rows = [Row(0, line.strip("\n").split(separator)) for line in invalid_lines[:HEAD_ROWS]]
    is_unquoted = all(len(row.cells) == pattern.column_count and pattern.is_data(row) for row in rows)
    return "none" if is_unquoted else "double"


def read_head(lines: pd.Series, separator: str) -> tuple[list[Row], RowPattern]:
    """Return the first nonempty rows, and the pattern of the later ones among them, which follow any preamble."""
    uncommented = list(islice((number for number, line in lines.items() if not line.startswith("# ")), HEAD_ROWS))
    head = [row for row in parse_rows(lines.loc[: max(uncommented, default=None)], separator) if row.nonempty_cells]
    rows = [row for row in head if row.line_number in uncommented and row.cells[0] != "#"]
    rows = rows or head or [Row(0, [""])]
    return head, RowPattern.from_rows(rows[len(rows) // 2 :][-SAMPLE_ROWS:], separator)


def find_header(head: list[Row], pattern: RowPattern, expected_names: set[str]) -> list[Row]:
    """Return the header's rows: those with `expected_names`, or else the row of words nearest above the data."""
    preamble = list(takewhile(lambda row: not pattern.is_data(row), head))
    data_rows = head[len(preamble) :]
    is_first_row_sequence = data_rows and list(filter(_is_integer_sequence, data_rows)) == data_rows[:1]
    if is_first_row_sequence and all(map(pattern.is_free_text, preamble)):
        return data_rows[:1]
    comments = [row for row in preamble if pattern.is_comment(row) and row.nonempty_cells != ["#"]]
    candidates = [row for row in preamble if pattern.can_be_header(row) and row not in comments]
    last_comments = comments[-2:] if expected_names else comments[-1:]
    comment_candidates = [row for row in last_comments if len(_extract_names(row, pattern)) == pattern.column_count]
    matches = [row for row in sorted(comment_candidates + candidates) if _has_names(row, expected_names)]
    _check_no_header_in_data(data_rows, matches, pattern, expected_names)
    if matches:
        header = next(row for row in matches if row.cells == matches[-1].cells)
        return _extend_header(header, candidates, pattern, expected_names)
    if not pattern.numeric_indices:
        return [row for row in head if len(row.cells) >= pattern.used_column_count][:1]
    word_rows = [row for row in candidates if any(map(is_word, pattern.get_numeric_cells(row)))]
    if not word_rows:
        return [row for row in comment_candidates if row == comments[-1]]
    return _extend_header(_select_header(word_rows), candidates, pattern, set())


def _check_no_header_in_data(
    data_rows: list[Row], headers: list[Row], pattern: RowPattern, expected_names: set[str]
) -> None:
    """Raise `UserError` if `expected_names` are on a row below the first data row that repeats none of `headers`."""
    header_cells = [header.cells for header in headers]
    for row in data_rows:
        is_header = _has_names(row, expected_names) and pattern.can_be_header(row) and row.cells[0] != "#"
        if is_header and all(map(is_word, row.nonempty_cells)) and row.cells not in header_cells:
            raise UserError(f"The names are on {row}, but {data_rows[0]} looks like data. {HEADER_HINT}")


def _select_header(rows: list[Row]) -> Row:
    """Return the first row with the most distinct words in the last run of adjacent `rows`. Titles come earlier."""
    run_starts = (row.line_number for previous, row in pairwise(rows) if row.line_number > previous.line_number + 1)
    last_run_start = max(run_starts, default=0)
    last_run = [row for row in rows if row.line_number >= last_run_start]
    header = max(last_run, key=lambda row: len(set(filter(is_word, row.cells))))
    values = list(filter(VALUE.fullmatch, header.cells))
    if not all(map(str.isdigit, values)) and 2 * len(values) >= len(header.nonempty_cells):
        raise UserError(f"It is unclear whether {header} is the header. {HEADER_HINT}")
    return header


def _extend_header(header: Row, candidates: list[Row], pattern: RowPattern, expected_names: set[str]) -> list[Row]:
    """Return `header` with an adjacent candidate if only the two together give distinct names, and otherwise alone."""

    def has_distinct_names(row: Row) -> bool:
        return len(set(row.nonempty_cells)) >= pattern.used_column_count

    for upper, lower in pairwise(candidates):
        if header not in (upper, lower) or upper.line_number + 1 != lower.line_number:
            continue
        joined = Row(0, build_column_names([upper, lower], [], pattern))
        needs_both = has_distinct_names(joined) and not has_distinct_names(upper) and not has_distinct_names(lower)
        if needs_both and (not expected_names or _has_names(joined, expected_names)):
            return [upper, lower]
    return [header]


def build_column_names(header: list[Row], head: list[Row], pattern: RowPattern) -> list[str]:
    """Join the rows of `header` into names. A name on an upper row also applies to the blank cells to its right."""
    if not header:
        return []
    names = _extract_names(header[-1], pattern)
    for upper in header[-2::-1]:
        prefix = ""
        for index, cell in enumerate(upper.cells[: len(names)]):
            if cell or not names[index]:
                prefix = cell
            names[index] = " ".join(dict.fromkeys(filter(None, [prefix, names[index]])))
    rows = [row for row in head if row.line_number > header[-1].line_number and row.cells[0] != "#"]
    return ["row", *names] if _has_row_names(rows, len(names), pattern) else names


def _has_row_names(rows: list[Row], name_count: int, pattern: RowPattern) -> bool:
    """Return whether `rows` start with a column of unique row names, for which R writes no header cell."""
    if not rows or name_count <= 1 or name_count != pattern.used_column_count - 1:
        return False
    first_cells = {row.cells[0] for row in rows if len(row.cells) == name_count + 1}
    return len(first_cells) == len(rows) and all(cell.isdigit() or is_word(cell) for cell in first_cells)


def _extract_names(row: Row, pattern: RowPattern) -> list[str]:
    """Return the cells of `row` without a prefix: NumPy and gnuplot write `# x y z`, and NIST `Data: x y z`."""
    if re.fullmatch(r"[#%]+|\w+:", row.cells[0]) and len(row.cells) > pattern.column_count:
        return row.cells[1:]
    is_prose = row.cells[0] == "#" and row.cells[1:] and pattern.separator == " "
    return [] if is_prose else [re.sub(r"^#\s+(?!of\b)", "", row.cells[0]), *row.cells[1:]]


def _has_names(row: Row, expected_names: set[str]) -> bool:
    return bool(expected_names) and expected_names <= set(map(normalize_name, [row.cells[0].lstrip("#"), *row.cells]))


def _is_integer_sequence(row: Row) -> bool:
    """Return whether the numbers in `row` look like names: 0, 1, 2 as pandas writes them, or consecutive years."""
    values = list(filter(VALUE.fullmatch, row.cells))
    if len(values) < 2 or not re.fullmatch(r"0|(19|20)\d\d", values[0]):
        return False
    return values == [str(int(values[0]) + step) for step in range(len(values))]
