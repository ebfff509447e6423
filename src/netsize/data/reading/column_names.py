"""Normalize and match column names, and format line numbers for messages."""

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from netsize.exceptions import UserError

MAX_LISTED_COLUMNS = 20
MAX_LISTED_RANGES = 10


def normalize_name(name: str) -> str:
    """Return a key for comparing names that ignores case, spacing and Unicode composition."""
    return _normalize_spacing(name).casefold()


def _normalize_spacing(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def build_name_matcher(names: Iterable[str]) -> Callable[[str], bool]:
    """Return a predicate for whether a name is one of `names`, ignoring case and spacing."""
    normalized_names = set(map(normalize_name, names))
    return lambda name: normalize_name(name) in normalized_names


def find_column(frame: pd.DataFrame, name: str) -> str:
    """Return the column of `frame` that matches `name`: exactly, or else ignoring case and spacing."""
    if name in frame.columns:
        return name
    columns = list(map(str, frame.columns))
    matches = list(filter(build_name_matcher([name]), columns))
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UserError(f"{name!r} could mean {' or '.join(map(repr, matches))}. Write it exactly as in the table.")
    columns_by_key = {normalize_name(column): column for column in columns}
    nearest = difflib.get_close_matches(normalize_name(name), columns_by_key, n=1, cutoff=0)
    hint = f" The nearest is {columns_by_key[nearest[0]]!r}." if nearest else ""
    listing = ", ".join(columns[:MAX_LISTED_COLUMNS]) + (", ..." if len(columns) > MAX_LISTED_COLUMNS else "")
    raise UserError(f"There is no column {name!r}.{hint} The columns are: {listing}")


def deduplicate_names(raw_names: Sequence[str], notes: list[str]) -> list[str]:
    """Return unique names. A blank name becomes `column_3`, by position, and a repeated one `price_2`, with a note."""
    names = [_normalize_spacing(name) for name in raw_names]
    reserved = set(names)
    unique_names: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        stem = name or f"column_{position}"
        candidate = stem
        suffix = 1
        while candidate in unique_names or (candidate != name and candidate in reserved):
            suffix += 1
            candidate = f"{stem}_{suffix}"
        if name and candidate != name:
            notes.append(f"The name {name!r} is repeated; column {position} is called {candidate!r}.")
        unique_names[candidate] = None
    return list(unique_names)


def format_line_numbers(numbers: Iterable[int], noun: str = "line") -> str:
    """Return `numbers` as ranges, such as "lines 1-3, 7"."""
    sorted_numbers = np.unique(np.fromiter(numbers, int))
    ranges = np.split(sorted_numbers, np.flatnonzero(np.diff(sorted_numbers) > 1)[:MAX_LISTED_RANGES] + 1)
    listing = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ranges[:MAX_LISTED_RANGES])
    omitted_count = sum(map(len, ranges[MAX_LISTED_RANGES:]))
    if omitted_count:
        listing += f" and {omitted_count:,} more"
    return f"{noun}s {listing}" if len(sorted_numbers) > 1 else f"{noun} {listing}"
