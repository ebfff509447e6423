"""Constant tables as NumPy arrays with the types and the memory layout that they have in C."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from netsize.export.c.syntax import INTEGER_TYPES

MAX_EXACT_INTEGER = 2**24  # in float32

Tables = dict[str, np.ndarray]  # by C name, without the export's prefix
Record = dict[str, Any]  # the fields of one struct


def downcast(values: Any, float_type: type = np.float32) -> np.ndarray:
    """Convert floats to `float_type`, in which they may overflow, and integers to the smallest type that holds them."""
    values = np.asarray(values)
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(float_type)
    type_infos = [np.iinfo(dtype) for dtype in INTEGER_TYPES]
    return values.astype(
        next(info.dtype for info in type_infos if info.min <= values.min() <= values.max() <= info.max)
    )


def build_record_table(name: str, records: list[Record], float_type: type = np.float32) -> Tables:
    """Return {name: array of structs}, or no table if `records` is empty, since C has no empty arrays.

    The fields are aligned as a C compiler aligns them. The widest come first, which minimizes padding.
    """
    if not records:
        return {}
    fields = {field: downcast([record[field] for record in records], float_type) for field in records[0]}
    field_names = sorted(fields, key=lambda field: -fields[field].itemsize)
    table = np.zeros(len(records), np.dtype([(field, fields[field].dtype) for field in field_names], align=True))
    for field in field_names:
        table[field] = fields[field]
    return {name: table}


def split_field(table: np.ndarray, field: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the records of `table` without `field`, and the values of `field`."""
    other_fields = [name for name in table.dtype.names or () if name != field]
    return repack_fields(table[other_fields], align=True), table[field]


def sort_by_alignment(tables: Tables) -> Tables:
    """Order the declarations so that the linker needs the least padding between them."""
    return dict(sorted(tables.items(), key=lambda item: item[1].dtype.alignment))


def has_field(tables: Tables, name: str, field: str) -> bool:
    return name in tables and field in (tables[name].dtype.names or ())


def count_bytes(tables: Tables) -> int:
    return sum(table.nbytes for table in tables.values())
