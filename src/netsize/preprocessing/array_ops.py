"""The array operations in which preprocessing steps are written, and their NumPy implementation.

The torch and ONNX implementations are in `netsize.export`.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

Array = Any  # [row, feature]. Two arrays of one implementation support + - * / @ <= >= &


class ArrayOps(Protocol):
    def constant(self, values: ArrayLike, dtype: type = np.float64) -> Array: ...
    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array: ...
    def sqrt(self, array: Array) -> Array: ...
    def to_float32(self, array: Array) -> Array: ...
    def clip(self, array: Array, lower: Array, upper: Array) -> Array: ...
    def select_columns(self, array: Array, indices: list[int]) -> Array: ...
    def concatenate_columns(self, arrays: list[Array]) -> Array: ...

    def clip_to_segments(self, array: Array, lower: Array, upper: Array) -> Array:
        """Like `clip`. Where gradients exist, they pass at `lower` but not at `upper`."""

    def sin_or_cos(self, array: Array, is_cosine: np.ndarray) -> Array:
        """Return the cosine of the columns in the mask `is_cosine`, and the sine of the others."""

    def is_present(self, array: Array) -> Array:
        """Return a mask that is False for missing values."""

    def merge_columns(self, parts: list[Array], indices: list[list[int]]) -> Array:
        """Return the array whose columns `indices[i]` are `parts[i]`."""

    def look_up(self, table: np.ndarray, indices: Array) -> Array:
        """Return `table[indices]`, where `indices` are whole floating-point numbers."""

    def find_keys(self, array: Array, keys: Any) -> Array:
        """Return the float64 index of each value of column i in the sorted `keys[i]`, or else `len(keys[i])`.

        The keys are float32, and the values are rounded to float32 before they are compared.
        """

    def interpolate(self, array: Array, knots: Any, knot_values: Any) -> Array:
        """Apply `np.interp` to each column i, with `knots[i]` and `knot_values[i]`."""


class NumpyOps:
    """The reference implementation. Run keys and stored predictions depend on its exact results."""

    def constant(self, values: ArrayLike, dtype: type = np.float64) -> np.ndarray:
        return np.asarray(values, dtype)

    def where(self, condition: np.ndarray, if_true: np.ndarray, if_false: np.ndarray) -> np.ndarray:
        return np.where(condition, if_true, if_false)

    def sin_or_cos(self, array: np.ndarray, is_cosine: np.ndarray) -> np.ndarray:
        result = np.empty_like(array)
        result[:, ~is_cosine] = np.sin(array[:, ~is_cosine])
        result[:, is_cosine] = np.cos(array[:, is_cosine])
        return result

    def sqrt(self, array: np.ndarray) -> np.ndarray:
        return np.sqrt(array)

    def to_float32(self, array: np.ndarray) -> np.ndarray:
        return array.astype(np.float32)

    def clip(self, array: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Return `array` itself if it is within the bounds: `np.clip` copies, and can change the sign of a zero."""
        if ((array < lower) | (array > upper)).any():
            return array.clip(lower, upper)
        return array

    def select_columns(self, array: np.ndarray, indices: list[int]) -> np.ndarray:
        return array[:, indices]

    def concatenate_columns(self, arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=1)

    def clip_to_segments(self, array: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        return array.clip(lower, upper)

    def is_present(self, array: np.ndarray) -> np.ndarray:
        return ~np.isnan(array)

    def merge_columns(self, parts: list[np.ndarray], indices: list[list[int]]) -> np.ndarray:
        """Return a column-major array. The rounding of the first layer's matrix product can depend on the layout."""
        if len(parts) == 1:
            return np.asfortranarray(parts[0])
        merged = np.empty((len(parts[0]), sum(map(len, indices))), parts[0].dtype, order="F")
        for part, part_indices in zip(parts, indices, strict=True):
            merged[:, part_indices] = part
        return merged

    def look_up(self, table: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return table[indices.astype(np.intp)]

    def find_keys(self, array: np.ndarray, keys: Any) -> np.ndarray:
        with np.errstate(over="ignore"):
            rounded = array.astype(np.float32)
        indices = np.empty(array.shape)
        for index, (values, column_keys) in enumerate(zip(rounded.T, keys, strict=True)):
            positions = np.searchsorted(column_keys, values)
            is_found = np.append(column_keys, np.nan)[positions] == values
            indices[:, index] = np.where(is_found, positions, len(column_keys))
        return indices

    def interpolate(self, array: np.ndarray, knots: Any, knot_values: Any) -> np.ndarray:
        interpolated = np.empty_like(array)
        for index, column in enumerate(array.T):
            interpolated[:, index] = np.interp(column, knots[index], knot_values[index])
        return interpolated


NUMPY_OPS = NumpyOps()
