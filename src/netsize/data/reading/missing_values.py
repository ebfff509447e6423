"""The tokens that denote a missing value: built-in keywords, and codes that the user declares."""

from collections.abc import Sequence
from string import ascii_letters

import numpy as np
import pyarrow as pa

from netsize.data.reading.numbers import parse_with_decimal_mark, to_series

# Case-sensitive, since "Na" and "None" can be categories.
ALWAYS_MISSING = frozenset(
    {"", "?", "-", "--", "\u2013", "\u2014", ".", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null"}
    | {"\\N", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# Case-insensitive, in a column of numbers or dates.
MISSING_AMONG_VALUES = {"none", "nil", "missing", "unknown", "n.a.", "n.d.", "tbd", "---"}
MISSING_AMONG_VALUES |= {*map(str.lower, ALWAYS_MISSING), *map(".{}".format, ascii_letters)}  # Stata and SAS write .a


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_AMONG_VALUES


def parse_missing_codes(missing: Sequence[str | float]) -> tuple[list[str], list[float]]:
    """Return (tokens, numbers): every entry of `missing` as text, and the values of those that are numbers.

    A fraction is also listed rounded to float32, since a frame may have that dtype.
    """
    tokens = [code.strip() if isinstance(code, str) else str(code).removesuffix(".0") for code in missing]
    if not tokens:
        return [], []
    numbers = parse_with_decimal_mark(to_series(pa.chunked_array([tokens], pa.large_string())), ".").dropna().tolist()
    return tokens, numbers + [float(np.float32(number)) for number in numbers if not number.is_integer()]
