"""exp, log, tanh and sigmoid for the kernels, built from correctly rounded operations so that all processors agree."""

import math
from collections.abc import Sequence

from netsize.engines.codegen.ir_builder import DOUBLE, FLOAT, INT32, INT64, Value
from netsize.nn.activations import TANH_LIMIT, TANH_P, TANH_Q

FRACTION_BITS = 23
EXPONENT_BIAS = 127
ROUNDING_OFFSET = 1.5 * 2**FRACTION_BITS  # adding it leaves the nearest integer in a float's low bits
LOG_2_HIGH = 0.693359375  # has few significant bits, so its integer multiples are exact
SQRT_HALF_BITS = 0x3F3504F3
MIN_EXP_ARGUMENT = -87.0  # below it, results would be denormal
DOUBLE_FRACTION_BITS = 52
DOUBLE_EXPONENT_BIAS = 1023
DOUBLE_ROUNDING_OFFSET = 1.5 * 2**DOUBLE_FRACTION_BITS
DOUBLE_TANH_LIMIT = 20.0
LOG_2_LOW = -2.1219444005469057e-4  # log(2) - LOG_2_HIGH, to more digits than that subtraction gives in float64


def exp(x: Value) -> Value:
    """Return exp(x) for x <= 88, above which it would overflow."""
    x = x.clamp_min(MIN_EXP_ARGUMENT)
    offset_exponent = x.fma(1 / math.log(2), ROUNDING_OFFSET)
    exponent = offset_exponent - ROUNDING_OFFSET
    remainder = exponent.fma(-LOG_2_HIGH, x)
    remainder = exponent.fma(LOG_2_HIGH - math.log(2), remainder)
    series = _evaluate_polynomial(remainder, [1 / math.factorial(power) for power in range(8)])
    return series * _compute_power_of_2(offset_exponent.bitcast(INT32))


def log(x: Value) -> Value:
    """Return log(x) for 2**-126 <= x <= 2**126."""
    # The shift is logical, so the exponent stays biased until after it.
    exponent = (
        (x.bitcast(INT32) + ((EXPONENT_BIAS << FRACTION_BITS) - SQRT_HALF_BITS)) >> FRACTION_BITS
    ) - EXPONENT_BIAS
    significand = x * _compute_power_of_2(0 - exponent)
    ratio = (significand - 1.0) / (significand + 1.0)
    series = ratio * _evaluate_polynomial(ratio * ratio, [2 / (2 * term + 1) for term in range(5)])
    return exponent.cast(FLOAT).fma(math.log(2), series)


def tanh(x: Value) -> Value:
    return _compute_scaled_tanh(x, 1.0)


def sigmoid(x: Value) -> Value:
    """Return sigmoid(x) with an absolute error of about 1e-7 in float32, so it is exactly 0 or 1 in the tails."""
    return _compute_scaled_tanh(x, 0.5) + 0.5


def _compute_scaled_tanh(x: Value, scale: float) -> Value:
    """Return scale * tanh(scale * x). `scale` must be a power of 2, which folds exactly into the coefficients."""
    if x.element_type == DOUBLE:
        increment = _compute_double_expm1((x * scale).clamp_max(DOUBLE_TANH_LIMIT).clamp_min(-DOUBLE_TANH_LIMIT) * 2.0)
        return increment / (increment + 2.0) * scale
    x = x.clamp_max(TANH_LIMIT / scale).clamp_min(-TANH_LIMIT / scale)
    square = x * x
    numerator = x * _evaluate_polynomial(square, [p * scale ** (2 * power + 2) for power, p in enumerate(TANH_P)])
    return numerator / _evaluate_polynomial(square, [q * scale ** (2 * power) for power, q in enumerate(TANH_Q)])


def _compute_double_expm1(x: Value) -> Value:
    """Return exp(x) - 1 in float64, for abs(x) <= 700."""
    offset_exponent = x.fma(1 / math.log(2), DOUBLE_ROUNDING_OFFSET)
    exponent = offset_exponent - DOUBLE_ROUNDING_OFFSET
    remainder = exponent.fma(-LOG_2_LOW, exponent.fma(-LOG_2_HIGH, x))
    series = remainder * _evaluate_polynomial(remainder, [1 / math.factorial(power) for power in range(1, 14)])
    power_of_2 = ((offset_exponent.bitcast(INT64) + DOUBLE_EXPONENT_BIAS) << DOUBLE_FRACTION_BITS).bitcast(DOUBLE)
    return series.fma(power_of_2, power_of_2 - 1.0)


def _evaluate_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Apply Horner's rule to `coefficients`, which start with the constant term."""
    total = x.builder.as_value(coefficients[-1], x.type)
    for coefficient in coefficients[-2::-1]:
        total = total.fma(x, coefficient)
    return total


def _compute_power_of_2(exponent: Value) -> Value:
    """Return 2**exponent, using only the low nine bits of `exponent`."""
    return ((exponent + EXPONENT_BIAS) << FRACTION_BITS).bitcast(FLOAT)
