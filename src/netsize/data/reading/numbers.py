"""Parse numbers with any decimal mark, digit grouping and unit. Arrow does every conversion, and rounds correctly."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netsize.data.reading.column_format import ColumnFormat
from netsize.exceptions import UserError

POINT_NUMBER = r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
COMMA_NUMBER = r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?|,\d+)(?:[eE][-+]?\d+)?"
CURRENCY = "[$€£¥₹]|USD|EUR|GBP|CHF"
UNIT = rf" ?(?:{CURRENCY}) ?|(?: ?%| ?°[CF]?| [a-zA-Zµ/²³]{{1,5}}|[kcmµ]?[mgl]|s|lbs?|k?Wh?)$"
MAX_MIXED_UNIT_CATEGORIES = 16  # so few distinct cells in several units, such as `3 days` and `1 week`, are categories
SUBSTITUTIONS = [
    (UNIT, ""),
    ("[\u2212\u2013]", "-"),
    (r"^'|(\d)[*#]$", r"\1"),  # a spreadsheet's prefix for text, and a flag for an estimate
    *[("(\\d)[ '\u2019](\\d{3})", r"\1\2")] * 2,  # twice, since the matches of adjacent groups overlap
    (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
    (r"([\d.])[dD]([-+]\d+)$|(\.\d{4,})([-+]\d{3})$", r"\1\3e\2\4"),  # Fortran's exponents
]


class NumberTokens(NamedTuple):
    """Series with an entry for each cell."""

    literals: pd.Series  # the cell after `SUBSTITUTIONS`
    units: pd.Series
    fits_point: pd.Series  # whether it is a valid number with a decimal point
    fits_comma: pd.Series  # whether it is a valid number with a decimal comma

    @property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that some cell requires: 1,5 requires the comma, and 1,500 requires neither."""
        requires = {".": self.fits_point & ~self.fits_comma, ",": self.fits_comma & ~self.fits_point}
        return {mark for mark, mask in requires.items() if mask.any()}


def to_series(text: pa.ChunkedArray) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(text.cast(pa.large_string())))


def find_decimal_marks(text: pd.Series) -> set[str]:
    """Return the decimal marks that some cell of `text` requires."""
    return _tokenize_numbers(text).decimal_marks


def has_decimal_point(cells: pa.ChunkedArray) -> bool:
    """Return whether all `cells` are plain numbers or empty, and one has a point that cannot group thousands."""
    is_plain, fits_point, fits_comma = (
        pc.match_substring_regex(cells, f"^({pattern})$") for pattern in (r"[-+.\deE]*", POINT_NUMBER, COMMA_NUMBER)
    )
    return pc.all(is_plain).as_py() and pc.any(pc.and_not(fits_point, fits_comma)).as_py()


def parse_with_decimal_mark(text: pd.Series, decimal_mark: str) -> pd.Series:
    """Return `text` as floats, with NaN for other cells. `decimal_mark` applies to the ambiguous cells."""
    return _convert_tokens(_tokenize_numbers(text), decimal_mark)


def parse_numbers(
    text: pd.Series,
    training_format: ColumnFormat,
    column_format: ColumnFormat,
    get_table_marks: Callable[[], set[str]],
) -> tuple[pd.Series, ColumnFormat]:
    """Return `text` as floats, with NaN for other cells, and `column_format` with its marks and unit.

    `get_table_marks` returns the decimal marks of the whole table. It is called only if this column is ambiguous.
    """
    tokens = _tokenize_numbers(text)
    has_unit = tokens.units != ""
    if not training_format.unit and 2 * has_unit.sum() <= len(text):  # a few cells such as `2 rooms` are invalid
        is_allowed = tokens.units.str.fullmatch(f"%?|{CURRENCY}").astype(bool)
        tokens = tokens._replace(fits_point=tokens.fits_point & is_allowed, fits_comma=tokens.fits_comma & is_allowed)
    is_number = tokens.fits_point | tokens.fits_comma
    examples = text[is_number & has_unit].groupby(tokens.units).first()
    has_mixed_units = len(examples) > 1
    is_text = is_number.sum() < len(text) / 2 or (has_mixed_units and text.nunique() <= MAX_MIXED_UNIT_CATEGORIES)
    if is_text and not training_format.kind:
        return pd.Series(np.nan, text.index), column_format
    if has_mixed_units:
        raise UserError(f"{examples.iloc[0]!r} and {examples.iloc[1]!r} have different units. Write the column in one.")

    marks = "".join(mark for mark in ".," if tokens.literals[is_number].str.contains(mark, regex=False).any())
    column_format = replace(column_format, marks=marks, unit="".join(examples.index))
    required_marks = tokens.decimal_marks
    decimal_mark = min(required_marks) if len(required_marks) == 1 else column_format.decimal
    if not decimal_mark:
        ambiguous = text[tokens.fits_point & tokens.fits_comma & tokens.literals.str.contains("[.,]")]
        if len(ambiguous):
            decimal_mark = _resolve_decimal_mark(ambiguous, training_format, column_format, get_table_marks())
    values = _convert_tokens(tokens, decimal_mark)
    if column_format.unit == "%":
        bare = text[~has_unit & (values.abs() > 1)]
        if len(bare):
            raise UserError(f"{examples['%']!r} has a percent sign and {bare.iloc[0]!r} has none. Write both one way.")
    return values, replace(column_format, decimal=decimal_mark)


def _resolve_decimal_mark(
    ambiguous: pd.Series, training_format: ColumnFormat, column_format: ColumnFormat, table_marks: set[str]
) -> str:
    values = {mark: parse_with_decimal_mark(ambiguous, mark).to_numpy() for mark in ".,"}
    decimal_mark = training_format.infer_decimal_mark(column_format, values, table_marks)
    if not decimal_mark:
        raise UserError(
            f"{ambiguous.iloc[0]!r} could be {values['.'][0]:g} or {values[','][0]:g}. "
            "Set the decimal mark with --decimal point or --decimal comma (`layout:` in a study)."
        )
    return decimal_mark


def _tokenize_numbers(text: pd.Series) -> NumberTokens:
    units = pd.Series("", text.index, text.dtype)
    is_decorated = text.str.contains(r"[^-+0-9.,eE]|[\d.,][-+]")
    if is_decorated.any():
        cells = text[is_decorated].str.replace("[\u00a0\u202f\u2009]", " ", regex=True)
        is_full_width = cells.str.contains("[\uff10-\uff19]")
        cells = cells.mask(is_full_width, cells[is_full_width].str.normalize("NFKC"))
        units = units.mask(is_decorated, cells.str.replace(f"^.*?({UNIT}).*$|^.*$", r"\1", regex=True).str.strip())
        for pattern, replacement in SUBSTITUTIONS:
            cells = cells.str.replace(pattern, replacement, regex=True)
        text = text.mask(is_decorated, cells)
    fits_point = text.str.fullmatch(POINT_NUMBER).astype(bool)
    fits_comma = text.str.fullmatch(COMMA_NUMBER).astype(bool)
    return NumberTokens(text, units, fits_point, fits_comma)


def _convert_tokens(tokens: NumberTokens, decimal_mark: str) -> pd.Series:
    literals, units, fits_point, fits_comma = tokens
    uses_point = fits_point & ~fits_comma if decimal_mark == "," else fits_point
    from_comma = literals.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
    plain = literals.str.replace(",", "", regex=False).where(uses_point, from_comma)
    is_percent = units == "%"
    if is_percent.any():  # shifting the exponent rounds once, and dividing by 100 would round twice
        plain = plain.mask(is_percent, (plain + "e-2").mask(plain.str.contains("[eE]")))
    values = pa.array(plain.where(fits_point | fits_comma)).cast(pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), literals.index)
