"""Table parsing: detect a file's layout, parse it strictly under that layout, and infer each column's type."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netsize.data.reading.hints import Hints
    from netsize.data.reading.reader import read_table
    from netsize.data.reading.type_inference import convert_to_pandas, type_columns

__all__ = ["Hints", "convert_to_pandas", "read_table", "type_columns"]
_MODULES = {
    "Hints": "hints",
    "convert_to_pandas": "type_inference",
    "read_table": "reader",
    "type_columns": "type_inference",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that importing `file_layout` does not import pandas."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
