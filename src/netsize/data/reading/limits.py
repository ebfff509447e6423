"""Limits on a table's size."""

from netsize.exceptions import UserError

MAX_BYTES = 2 * 10**9
MAX_CELLS = 10**8
MAX_COLUMNS = 10_000
EMPTY_TABLE_MESSAGE = "The table is empty: it has no rows of data. Give one with a header and some rows."


def check_size(*, byte_count: int = 0, row_count: int = 0, column_count: int = 0) -> None:
    if column_count > MAX_COLUMNS:
        raise UserError(f"The table has {column_count:,} columns, over the limit of {MAX_COLUMNS:,}. Remove some.")
    if byte_count > MAX_BYTES or row_count * column_count > MAX_CELLS:
        raise UserError(f"The table is over the limit of {MAX_BYTES / 1e9:g} GB or {MAX_CELLS:,} cells. Use a sample.")
