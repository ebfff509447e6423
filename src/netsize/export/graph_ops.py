"""The array operations that torch and ONNX build alike from their primitives."""

from abc import abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from netsize.preprocessing.array_ops import Array, ArrayOps
from netsize.preprocessing.preprocessor import Preprocessor


class GraphOps(ArrayOps):
    @abstractmethod
    def sin(self, array: Array) -> Array: ...

    def sin_or_cos(self, array: Array, is_cosine: np.ndarray) -> Array:
        return self.sin(array + self.constant(is_cosine * np.pi / 2))

    def is_present(self, array: Array) -> Array:
        """Infinity is missing too, as it is for the table reader. Only a finite value minus itself is 0."""
        return array - array <= self.constant(0)

    def merge_columns(self, parts: list[Array], indices: list[list[int]]) -> Array:
        merged = self.concatenate_columns(parts)
        order = np.concatenate(indices).argsort().tolist()
        return merged if order == sorted(order) else self.select_columns(merged, order)

    def clip_to_segments(self, array: Array, lower: Array, upper: Array) -> Array:
        return self.clip(array, lower, upper)

    def interpolate(self, array: Array, knots: Any, knot_values: Any) -> Array:
        """Compute each spline as its first value plus one ramp per segment."""
        segments = []
        for column_index, points in enumerate(map(zip, knots, knot_values)):
            for (start, start_value), (end, end_value) in pairwise(points):
                segments.append((column_index, start, end, (end_value - start_value) / (end - start)))
        column_indices, lower_knots, upper_knots, derivatives = map(list, zip(*segments, strict=True))
        derivative_matrix = np.zeros((len(segments), len(knots)))
        derivative_matrix[range(len(segments)), column_indices] = derivatives
        lower = self.constant(lower_knots, np.float32)
        upper = self.constant(upper_knots, np.float32)
        ramps = self.clip_to_segments(self.select_columns(array, column_indices), lower, upper) - lower
        first_values = [values[0] for values in knot_values]
        return ramps @ self.constant(derivative_matrix, np.float32) + self.constant(first_values, np.float32)


def transform_raw_columns(
    preprocessor: Preprocessor, missing_codes: list[float], values: Array, ops: ArrayOps
) -> Array:
    """Return the network's inputs for float64 values[row, column]. `missing_codes` apply to the numeric columns."""
    is_number = [column.kind == "number" for column in preprocessor.columns]
    for code in missing_codes:
        codes = ops.constant(np.where(is_number, code, np.nan))
        values = ops.where((values >= codes) & (values <= codes), ops.constant(np.nan), values)
    return preprocessor.transform(values, ops)
