"""Conversion of pydantic's validation errors to messages for users."""

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from netsize.exceptions import UserError


@contextmanager
def translate_validation_errors(*key_prefix: str, context: str = "") -> Iterator[None]:
    """Convert a ValidationError to a UserError: `context`, then the invalid key under `key_prefix`, then the cause."""
    try:
        yield
    except ValidationError as error:
        raise UserError(context + _format_validation_error(error.errors()[0], key_prefix)) from None


def _format_validation_error(details: Any, key_prefix: Sequence[str]) -> str:
    # The location also lists the branch of a union that pydantic tried, such as `tuple[float, float]`.
    components = [component for component in (*key_prefix, *details["loc"]) if "[" not in str(component)]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in components).lstrip(".")
    if details["type"] == "value_error":
        message = str(details["ctx"]["error"])
    elif details["type"] == "missing":
        message = "this is missing. Add it"
    elif details["type"] in ("model_type", "dict_type"):
        message = f"write keys and values here, as in {{key: value}}, not {reprlib.repr(details['input'])}"
    else:
        message = f"{details['msg'].replace('Input should', 'this must', 1)}, not {reprlib.repr(details['input'])}"
    if not message.endswith((".", "?")):
        message += "."
    return f"{key}: {message}" if key else message
