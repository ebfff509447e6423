"""The preprocessing steps. Each is defined once for NumPy, torch and ONNX, with its derivative."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from netsize.preprocessing.array_ops import NUMPY_OPS, Array, ArrayOps

SMOOTH_CLIP_LIMIT = 3.0  # as in RealMLP (Holzmüller et al., 2024)
MAX_MAGNITUDE = 1e9  # its square still fits in float32
COSINE_PHASE = 0.25
MAX_BLOCK_VALUES = 4_000_000
MAX_TABLE_CODE = 127
TABLE_STEP = SMOOTH_CLIP_LIMIT / 128  # of a quantized table. Its int8 multiples are exact in float32


@dataclass(frozen=True)
class Step(ABC):
    """A function of one value, with the constants of one feature.

    `transform` and `compute_derivative` take values[row, feature]. They are called on the result of `stack`, in which
    each field is a list with one entry per feature.
    """

    @classmethod
    def stack(cls, steps: Sequence[Self]) -> Self:
        """Combine the `steps` of several features, so that one array operation serves them all."""
        constants = {field.name: [getattr(step, field.name) for step in steps] for field in fields(cls)}
        return cls(**constants)

    @abstractmethod
    def transform(self, values: Array, ops: ArrayOps) -> Array: ...

    @abstractmethod
    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        """Return the elementwise derivative of `transform` at `values`, or an array that broadcasts to it."""


@dataclass(frozen=True)
class Impute(Step):
    fill_value: float

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        return ops.where(ops.is_present(values), values, ops.constant(self.fill_value))

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values)


@dataclass(frozen=True)
class MissingIndicator(Step):
    """1 for a missing value, otherwise 0."""

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        return ops.where(ops.is_present(values), ops.constant(0), ops.constant(1))

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return np.zeros_like(values)


@dataclass(frozen=True)
class Clip(Step):
    lower: float
    upper: float

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        return ops.clip(values, ops.constant(self.lower), ops.constant(self.upper))

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.lower) & (values <= self.upper)


@dataclass(frozen=True)
class CyclicEncode(Step):
    """sin(2π (value / period + phase))"""

    period: float
    phase: float  # in turns: 0 for the sine, or COSINE_PHASE

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        angles = ops.constant(2 * np.pi) * values / ops.constant(self.period)
        return ops.sin_or_cos(angles, np.equal(self.phase, COSINE_PHASE))

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        period = np.asarray(self.period)
        return 2 * np.pi / period * np.cos(2 * np.pi * (values / period + self.phase))


@dataclass(frozen=True)
class KeyIndex(Step):
    """The index in `keys` of the value as a float32. Any other value, even a missing one, gives `len(keys)`."""

    keys: np.ndarray  # float32, finite, sorted and distinct

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        return ops.find_keys(values, self.keys)

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return np.zeros_like(values)


@dataclass(frozen=True)
class CategoryEncode(Step):
    """table[category index]. The last entry is for unknown categories and missing values."""

    table: np.ndarray

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        lengths = np.array([len(table) for table in self.table])
        unknown_index = ops.constant(lengths - 1)
        is_known = (values >= ops.constant(0)) & (values <= unknown_index)
        indices = ops.where(is_known, values, unknown_index)
        table_offsets = ops.constant(lengths.cumsum() - lengths)
        return ops.look_up(np.concatenate(self.table), indices + table_offsets)

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return np.zeros_like(values)


@dataclass(frozen=True)
class OneHotEncode(CategoryEncode):
    """The indicator of `category_index`. A category that training lacked gets that indicator's training mean."""

    category_index: int


class TargetEncode(CategoryEncode):
    """The category's mean of one centered target, or of one class indicator."""


@dataclass(frozen=True)
class Scale(Step):
    """(value - offset) / scale. The input is float64, so that large offsets stay precise. The result is float32."""

    offset: Any
    scale: Any  # infinite for a feature that is constant in training

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        return ops.to_float32((values - ops.constant(self.offset)) / ops.constant(self.scale))

    def transform_in_blocks(self, values: np.ndarray) -> np.ndarray:
        """Like `transform` in NumPy, without a float64 copy of a large table."""
        if values.size <= MAX_BLOCK_VALUES:
            return self.transform(values, NUMPY_OPS)
        scaled = np.empty_like(values, np.float32)
        block_rows = MAX_BLOCK_VALUES // values.shape[1]
        for start in range(0, len(values), block_rows):
            scaled[start : start + block_rows] = self.transform(values[start : start + block_rows], NUMPY_OPS)
        return scaled

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return 1 / np.asarray(self.scale)


@dataclass(frozen=True)
class SmoothClip(Step):
    """See `smooth_clip`."""

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        return smooth_clip(values, ops)

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return (1 + np.square(values / SMOOTH_CLIP_LIMIT)) ** -1.5


@dataclass(frozen=True)
class PiecewiseLinear(Step):
    """A spline that is linear between its `knots` and constant outside them."""

    knots: list[float]
    values: list[float]

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        return ops.interpolate(values, self.knots, self.values)

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        derivatives = np.empty_like(values)
        for index, (knots, knot_values) in enumerate(zip(self.knots, self.values, strict=True)):
            segment_derivatives = np.pad(np.diff(knot_values) / np.diff(knots), 1)
            derivatives[:, index] = segment_derivatives[np.digitize(values[:, index], knots)]
        return derivatives


@dataclass(frozen=True)
class Quantize(Step):
    """The nearest int8 multiple of `TABLE_STEP`, for the result of `SmoothClip` in a discrete feature.

    It is implemented for NumPy only, since `Feature.fold_constants` applies it to the feature's table.
    """

    def transform(self, values: Array, ops: ArrayOps) -> Array:
        step = np.float32(TABLE_STEP)
        return np.rint(values / step).clip(-MAX_TABLE_CODE, MAX_TABLE_CODE) * step

    def compute_derivative(self, values: np.ndarray) -> np.ndarray:
        return np.zeros_like(values)


def smooth_clip(values: Array, ops: ArrayOps = NUMPY_OPS) -> Array:
    """Map `values` smoothly into ±SMOOTH_CLIP_LIMIT, keeping their dtype. Small values barely change."""
    bounded = ops.clip(values, ops.constant(-MAX_MAGNITUDE, np.float32), ops.constant(MAX_MAGNITUDE, np.float32))
    ratio = bounded / ops.constant(SMOOTH_CLIP_LIMIT, np.float32)
    return bounded / ops.sqrt(ops.constant(1, np.float32) + ratio * ratio)
