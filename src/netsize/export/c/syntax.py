"""Format user text and NumPy arrays as C identifiers, literals and declarations."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from netsize.exceptions import UserError

# There is no unsigned short. Where int has 16 bits, it would be promoted to unsigned, and so would the other operand.
INTEGER_TYPES = {"i1": "signed char", "u1": "unsigned char", "i2": "short", "i4": "int32_t", "i8": "int64_t"}
C_TYPES = {"f4": "float", "f8": "double"} | INTEGER_TYPES
MAX_NAME_LENGTH = 40
MAX_COMMENT_LENGTH = 200
MAX_LINE_LENGTH = 116
INDENT = " " * 4
SYMBOL_NAMES = {"+": "PLUS", "-": "MINUS", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}
ASCII_SYMBOLS = str.maketrans({"\N{MINUS SIGN}": "-", "≤": "<=", "≥": ">="})
SYMBOL_PATTERN = re.compile(
    r"""(?<![A-Z0-9])[+-](?=\.?\d)           # the sign of a number, but not a hyphen, as in 1-5 or X-RAY
      | (?<![ ])[+-](?=[+-]*(?![A-Z0-9.+-]))  # the sign after a word, as in A-
      | [<>]=?(?=[ ]?[+-]?\.?\d)             # a comparison with a number""",
    re.VERBOSE,
)


def create_identifiers(texts: Iterable[str], used_names: set[str], prefix: str) -> list[str]:
    """Return a unique uppercase identifier that starts with `prefix` for each text, and add it to `used_names`."""
    names = []
    for index, text in enumerate(texts):
        ascii_text = unicodedata.normalize("NFKD", text.translate(ASCII_SYMBOLS)).encode("ascii", "ignore").decode()
        truncated = ascii_text.upper()[:MAX_NAME_LENGTH]
        expanded = SYMBOL_PATTERN.sub(lambda match: f" {SYMBOL_NAMES[match[0]]} ", truncated)
        words = re.findall("[A-Z0-9]+", expanded)
        name = f"{prefix}_{'_'.join(words) or index}"
        while name in used_names:
            name += f"_{index}"
        used_names.add(name)
        names.append(name)
    return names


def quote_for_comment(text: str) -> str:
    """Return `text` as quoted ASCII that cannot end a comment, start a comment or form a trigraph."""
    return re.sub(r"[*]|(?<=\?)\?", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text[:MAX_COMMENT_LENGTH]))


def format_string(text: str) -> str:
    """Return `text` as a UTF-8 string literal."""
    escaped = re.sub(rb"[^\w .,:+<>=-]", lambda match: b"\\%03o" % ord(match[0]), text.encode())
    return f'"{escaped.decode()}"'


def reject_overflow(value: Any) -> None:
    """Raise UserError if `value` is infinite, as it is after a conversion to float32 has overflowed."""
    if np.isinf(value):
        raise UserError("this model's numbers do not fit in a C float. Rescale the table's columns, and run again.")


def format_literal(value: Any) -> str:
    """Return a NumPy scalar as a literal, or an array row or a record as an initializer list."""
    if not isinstance(value, np.number):
        return "{" + ", ".join(map(format_literal, value)) + "}"
    reject_overflow(value)
    if np.isnan(value):
        return "NAN"
    if isinstance(value, np.float32):
        return f"{value!s}f"
    if isinstance(value, np.integer) and value == np.iinfo(np.int32).min:
        return "INT32_MIN"
    return str(value)


def get_c_type(values: np.ndarray) -> str:
    return C_TYPES[values.dtype.str[1:]]


def format_declaration(name: str, table: np.ndarray, attribute: str) -> str:
    """Return the definition of `table` as a static constant array. A structured dtype becomes a struct."""
    field_names = table.dtype.names
    if field_names:
        members = "".join(f"{INDENT}{get_c_type(table[field])} {field};\n" for field in field_names)
        element_type = f"struct {name}_entry {{\n{members}}}"
    else:
        element_type = get_c_type(table)
    entries = list(map(format_literal, table))
    lines = [f"{entry}," for entry in entries] if field_names or table.ndim > 1 else [", ".join(entries)]
    wrapper = textwrap.TextWrapper(MAX_LINE_LENGTH, INDENT, INDENT, break_on_hyphens=False)
    body = "\n".join(map(wrapper.fill, lines))
    dimensions = "".join(f"[{size}]" for size in table.shape)
    return f"static const {element_type} {name}{dimensions} {attribute} = {{\n{body}\n}};"
