"""The number formats of the integer source, and NumPy equivalents of its fixed-point routines."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from netsize.export.c.syntax import reject_overflow
from netsize.export.c.tables import Record, downcast

MISSING_VALUE = -(2**31)  # NET_GAP
MAX_INT32 = 2**31 - 1
MAX_OFFSET_WITHOUT_ORIGIN = 2**29
MULTIPLIER_BITS = 30
TABLE_END = 32  # the argument beyond which every tabulated function is constant
ONE_THIRD = 21845  # with 16 fraction bits


class Precision(NamedTuple):
    stored_bits: int  # the size of a weight's C type
    weight_bits: int
    sum_bits: int
    activation_bits: int  # without the sign
    max_fraction_bits: int
    table_bits: int  # a function table has 2 ** table_bits entries per unit of its argument


PRECISIONS = Precision(8, 8, 32, 19, 13, 2), Precision(16, 16, 64, 30, 20, 4), Precision(32, 28, 64, 30, 26, 5)
SPARSE_PRECISIONS = PRECISIONS[:2]  # the weights of a sparse net keep their 8 bits in either


class Quantizer(NamedTuple):
    """Represents a raw column's or an output's value as the int32 round((value - origin) * scale)."""

    origin: float = 0.0
    scale: float = 1.0

    @classmethod
    def from_offset(cls, offset: float, max_scale: float) -> Self:
        """Use the largest power of ten up to `max_scale`, and an origin only if values near `offset` need one."""
        scale = 10.0 ** math.floor(math.log10(max_scale))
        needs_origin = abs(offset) * scale > MAX_OFFSET_WITHOUT_ORIGIN
        origin = float(downcast(offset)) if needs_origin else 0.0
        reject_overflow(origin)
        return cls(origin, scale)

    def quantize(self, values: Any) -> Any:
        """Return `values` as integers, with MISSING_VALUE for those that are not finite."""
        integers = np.round((values - self.origin) * self.scale).clip(-MAX_INT32, MAX_INT32)
        return np.where(np.isfinite(values), integers, MISSING_VALUE).astype(np.int64)

    def quantize_bounds(self, lower: float, upper: float, max_magnitude: int = MAX_INT32) -> Record:
        """Return the fields `low` and `high`, for bounds that may be infinite."""
        low, high = np.round((np.array([lower, upper]) - self.origin) * self.scale).clip(-max_magnitude, max_magnitude)
        return {"low": int(low), "high": int(high)}


@dataclass(frozen=True)
class FixedPoint:
    """The format of all of a net's activations: round(value * 2 ** fraction_bits), saturated at ±limit."""

    precision: Precision
    fraction_bits: int
    limit: int

    @property
    def table_shift(self) -> int:
        """The right shift that converts a value to an index into a function table."""
        return self.fraction_bits - self.precision.table_bits

    @property
    def spline_bits(self) -> int:
        """The fraction bits of a position between two knots."""
        return self.precision.sum_bits - self.precision.activation_bits - 3

    def quantize(self, values: Any) -> Any:
        return self.saturate(np.round(values * 2.0**self.fraction_bits)).astype(np.int64)

    def saturate(self, values: np.ndarray) -> np.ndarray:
        return values.clip(-self.limit, self.limit)

    def tabulate(
        self, function: Callable[[np.ndarray], np.ndarray], end: int = TABLE_END, fraction_bits: int | None = None
    ) -> np.ndarray:
        """Sample `function` from one step below 0 to `end`, or to where it becomes constant.

        The entries have this format's fraction bits unless `fraction_bits` is given.
        """
        step = 2.0**-self.precision.table_bits
        arguments = np.arange(-step, end + 1.5 * step, step)
        table = np.round(2 ** (fraction_bits or self.fraction_bits) * function(arguments)).astype(np.int64)
        last_varying_index = np.flatnonzero(table != table[-1]).max(initial=0)
        return table[: last_varying_index + 4]

    def interpolate(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Evaluate a table from `tabulate` at non-negative `values` by cubic interpolation, as net_interpolate does."""
        shift = self.table_shift
        step = 1 << shift
        indices, remainders = np.divmod(np.minimum(values, (len(table) - 3) * step - 1), step)
        left, middle, right = (np.diff(table)[indices + offset] for offset in range(3))
        cubic_term = (right - 2 * middle + left) * ONE_THIRD >> 16
        quadratic_term = middle - left + ((remainders + step) * cubic_term >> shift)
        linear_term = middle + ((remainders - step) * quadratic_term >> (shift + 1))
        return table[indices + 1] + ((remainders * linear_term + step // 2) >> shift)

    def interpolate_odd(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Evaluate the table of an odd function at `values` of either sign."""
        return np.where(values < 0, -1, 1) * self.interpolate(table, abs(values))


def quantize_factor(factor: float, field_prefix: str = "", multiplier_bits: int = MULTIPLIER_BITS) -> Record:
    """Return the fields `multiplier` and `shift`, such that `factor` is about multiplier / 2 ** shift."""
    shift = int(np.clip(multiplier_bits - math.frexp(factor)[1], 0, 62))
    multiplier = min(round(factor * 2.0**shift), 2**multiplier_bits)
    return {f"{field_prefix}multiplier": multiplier, f"{field_prefix}shift": shift}
