"""The array operations of the preprocessing steps as LLVM code for one row, with the results of `NumpyOps`."""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netsize.engines.codegen.ir_builder import DOUBLE, FLOAT, INT64, FunctionBuilder, Pointer, Value
from netsize.preprocessing.array_ops import ArrayOps

ELEMENT_TYPES = {"float32": FLOAT, "float64": DOUBLE, "int64": INT64}


class ConstantTable:
    """A model's sizes and the addresses of its arrays. They are not in the code, so that similar models share it."""

    def __init__(self, address: Pointer) -> None:
        self._address = address
        self.entries: list[int] = []
        self.arrays: list[np.ndarray] = []  # which must outlive every call of the kernel

    def add_integer(self, integer: int) -> Value:
        self.entries.append(integer)
        return (self._address + (len(self.entries) - 1)).load()

    def add_array(self, values: ArrayLike, dtype: Any = np.float64) -> Pointer:
        array = np.ascontiguousarray(values, dtype)
        self.arrays.append(array)
        address = self.add_integer(array.ctypes.data)
        pointer_type = ELEMENT_TYPES[array.dtype.name].as_pointer()
        return Pointer(address.builder, address.builder.llvm.inttoptr(address.llvm, pointer_type))


def _create_operator(operation: Callable[[Value, Value], Value]) -> Callable[["KernelArray", "KernelArray"], Any]:
    return lambda left, right: _map_columns(operation, left, right)


class KernelArray:
    """One row. `emit_column` emits the code for the column at an index, so a group of steps becomes a single loop."""

    def __init__(self, column_count: int, emit_column: Callable[[Value], Value]) -> None:
        self.column_count = column_count
        self.emit_column = lru_cache(maxsize=1)(emit_column)

    __add__ = _create_operator(operator.add)
    __sub__ = _create_operator(operator.sub)
    __mul__ = _create_operator(operator.mul)
    __truediv__ = _create_operator(operator.truediv)
    __le__ = _create_operator(operator.le)
    __ge__ = _create_operator(operator.ge)
    __and__ = _create_operator(operator.and_)


def _map_columns(operation: Callable[..., Value], *arrays: KernelArray) -> KernelArray:
    column_count = max(array.column_count for array in arrays)
    return KernelArray(column_count, lambda index: operation(*(array.emit_column(index) for array in arrays)))


class KernelOps(ArrayOps):
    """`scratch` holds the float32 columns that are merged or concatenated. It needs `scratch_size` floats."""

    def __init__(self, builder: FunctionBuilder, constants: ConstantTable, scratch: Pointer) -> None:
        self._builder = builder
        self._constants = constants
        self._scratch = scratch
        self.scratch_size = 0

    def constant(self, values: ArrayLike, dtype: type = np.float64) -> KernelArray:
        array: np.ndarray = np.asarray(values, dtype)
        if not array.ndim:
            return KernelArray(1, lambda _: self._builder.as_value(array.item(), ELEMENT_TYPES[array.dtype.name]))
        address = self._constants.add_array(array, dtype)
        return KernelArray(len(array), lambda index: (address + index).load())

    def where(self, condition: KernelArray, if_true: KernelArray, if_false: KernelArray) -> KernelArray:
        return _map_columns(Value.select, condition, if_true, if_false)

    def sqrt(self, array: KernelArray) -> KernelArray:
        return _map_columns(Value.sqrt, array)

    def to_float32(self, array: KernelArray) -> KernelArray:
        return _map_columns(lambda value: value.cast(FLOAT), array)

    def clip(self, array: KernelArray, lower: KernelArray, upper: KernelArray) -> KernelArray:
        return _map_columns(Value.clamp_max, _map_columns(Value.clamp_min, array, lower), upper)

    def clip_to_segments(self, array: KernelArray, lower: KernelArray, upper: KernelArray) -> KernelArray:
        return self.clip(array, lower, upper)

    def is_present(self, array: KernelArray) -> KernelArray:
        return _map_columns(Value.equals, array, array)

    def sin_or_cos(self, array: KernelArray, is_cosine: np.ndarray) -> KernelArray:
        def emit_function(angle: Value, cosine_flag: Value) -> Value:
            sine, cosine = (self._builder.call_intrinsic(f"llvm.{name}.f64", DOUBLE, angle) for name in ("sin", "cos"))
            return (cosine_flag > 0).select(cosine, sine)

        return _map_columns(emit_function, array, self.constant(is_cosine, np.int64))

    def select_columns(self, array: KernelArray, indices: list[int]) -> KernelArray:
        return _map_columns(array.emit_column, self.constant(indices, np.int64))

    def concatenate_columns(self, arrays: list[KernelArray]) -> KernelArray:
        ends = np.cumsum([array.column_count for array in arrays])
        return self.merge_columns(arrays, [part.tolist() for part in np.split(np.arange(ends[-1]), ends[:-1])])

    def merge_columns(self, parts: list[KernelArray], indices: list[list[int]]) -> KernelArray:
        merged = self._scratch + self._constants.add_integer(self.scratch_size)
        column_count = sum(map(len, indices))
        self.scratch_size += column_count
        for part, part_indices in zip(parts, indices, strict=True):
            destinations = self.constant(part_indices, np.int64)
            with self._builder.for_range(0, self._constants.add_integer(len(part_indices))) as index:
                (merged + destinations.emit_column(index)).store(part.emit_column(index))
        return KernelArray(column_count, lambda index: (merged + index).load())

    def look_up(self, table: np.ndarray, indices: KernelArray) -> KernelArray:
        address = self._constants.add_array(table, table.dtype)
        return _map_columns(lambda index: (address + index.cast(INT64)).load(), indices)

    def find_keys(self, array: KernelArray, keys: Any) -> KernelArray:
        all_keys = self._constants.add_array(np.concatenate(keys), np.float32)

        def emit_key_index(value: Value, start: Value, key_count: Value) -> Value:
            key = value.cast(FLOAT)
            index = self._search_sorted(all_keys + start, key_count, key)
            return (all_keys + start + index).load().equals(key).select(index, key_count).cast(DOUBLE)

        return _map_columns(emit_key_index, array, *self._describe_ranges(keys))

    def interpolate(self, array: KernelArray, knots: Any, knot_values: Any) -> KernelArray:
        tables = [self._constants.add_array(np.concatenate(table)) for table in (knots, knot_values)]

        def emit_spline(value: Value, start: Value, knot_count: Value) -> Value:
            xs, ys = (table + start for table in tables)
            x = value.cast(DOUBLE).clamp_max((xs + (knot_count - 1)).load()).clamp_min(xs.load())
            left = self._search_sorted(xs, knot_count - 1, x)
            left_x, right_x, left_y, right_y = ((table + left + side).load() for table in (xs, ys) for side in range(2))
            return ((right_y - left_y) / (right_x - left_x) * (x - left_x) + left_y).cast(FLOAT)

        return _map_columns(emit_spline, array, *self._describe_ranges(knots))

    def _describe_ranges(self, tables: Any) -> tuple[KernelArray, KernelArray]:
        """Return the start and the length of each column's table in the concatenation of `tables`."""
        lengths = np.array([len(table) for table in tables])
        return self.constant(lengths.cumsum() - lengths, np.int64), self.constant(lengths, np.int64)

    def _search_sorted(self, table: Pointer, length: Value, value: Value) -> Value:
        """Return the last index below `length` whose entry is at most `value`, or 0 if there is none."""
        first = self._builder.create_variable(self._builder.as_value(0, INT64))
        remaining = self._builder.create_variable(length)
        with self._builder.while_loop(lambda: remaining.load() > 1):
            half = remaining.load() >> 1
            middle = first.load() + half
            first.store(((table + middle).load() <= value).select(middle, first.load()))
            remaining.store(remaining.load() - half)
        return first.load()
