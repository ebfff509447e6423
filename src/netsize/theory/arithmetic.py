"""Arbitrary-size arithmetic: 50-digit reals with unbounded exponents, and conversion to Python numbers."""

import sys
from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import mpmath

from netsize.exceptions import UserError

Number: TypeAlias = float | Decimal | Fraction
Real: TypeAlias = float | Decimal  # a Decimal only where a float would overflow or underflow
Precise: TypeAlias = Any  # an mpmath real; mpmath has no type annotations

MAX_DIGITS = 4000  # Python refuses to print integers of more than 4,300 digits
MAX_SAMPLES = 10**MAX_DIGITS
_RESOLVED_BITS = 50  # counts pass through floats, so finer steps of a search would resolve only rounding

mp = mpmath.MPContext()  # a private context does not change the precision for other users of mpmath
mp.dps = 50


class LimitError(UserError):
    """The arguments are valid, but the result is too large or too slow to compute."""


def to_precise(value: Number) -> Precise:
    if isinstance(value, Fraction):
        return mp.mpf(value.numerator) / value.denominator
    return mp.mpf(str(value) if isinstance(value, Decimal) else value)


def to_real(value: Precise) -> Real:
    """Return `value` as a float, or as a Decimal if a float would overflow or underflow."""
    if value == 0 or sys.float_info.min <= abs(value) <= sys.float_info.max:
        return float(value)
    return Decimal(mp.nstr(value, 17))


def ceil_sample_size(size: Precise) -> int:
    if size > MAX_SAMPLES:
        raise _build_sample_limit_error()
    return int(mp.ceil(size))


def find_min_sample_size(is_sufficient: Callable[[int], bool]) -> int:
    """Return the smallest m >= 1 for which the monotone `is_sufficient(m)` holds, rounded up beyond 15 digits."""
    if not is_sufficient(MAX_SAMPLES):
        raise _build_sample_limit_error()
    bit_count = bisect_left(range(MAX_SAMPLES.bit_length()), True, key=lambda bit_count: is_sufficient(1 << bit_count))
    failing = (1 << bit_count) // 2
    passing = min(1 << bit_count, MAX_SAMPLES)
    while passing - failing > max(1, failing >> _RESOLVED_BITS):
        middle = (failing + passing) // 2
        if is_sufficient(middle):
            passing = middle
        else:
            failing = middle
    return passing


def _build_sample_limit_error() -> LimitError:
    return LimitError(f"The sample size is over the limit of 1e{MAX_DIGITS}. Try a smaller class or a looser target.")
