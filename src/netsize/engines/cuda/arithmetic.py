"""Correctly rounded float32 division and square root without branches.

NVIDIA's assembler expands each `div.rn` and `sqrt.rn` to a branch around a subroutine call, so a thread cannot overlap
two of them. These sequences refine the hardware's approximations with fused multiply-adds instead. As on the CPU,
denormal operands and results are flushed to 0. The approximations may be up to 2 ulp from the correctly rounded values.
"""

from netsize.engines.codegen.ir_builder import FLOAT, INT32, Value

RECIPROCAL_INTRINSIC = "llvm.nvvm.rcp.approx.ftz.f"
RSQRT_INTRINSIC = "llvm.nvvm.rsqrt.approx.ftz.f"
EXPONENT_MASK = 0x7F800000
SIGN_AND_FRACTION_MASK = 0x807FFFFF
ONE_BITS = 0x3F800000
# A Newton step underestimates the reciprocal by the square of the seed's relative error, which is less than this.
# Without it, divisors just below a power of 2 would give wrongly rounded quotients.
NEWTON_BIAS = 2.0**-43
SCALING_THRESHOLD = 2.0**64


def compute_quotient(dividend: Value, divisor: Value) -> Value:
    """Return `dividend / divisor` for scalar operands."""
    # Only the dividend's significand is divided, so that the remainder neither underflows nor overflows.
    dividend_bits = dividend.bitcast(INT32)
    significand = (dividend_bits & SIGN_AND_FRACTION_MASK | ONE_BITS).bitcast(FLOAT)
    power_of_2 = (dividend_bits & EXPONENT_MASK).bitcast(FLOAT)
    # The reciprocal of a divisor above 2**126 would be denormal.
    is_large = abs(divisor) > SCALING_THRESHOLD
    divisor = is_large.select(divisor * (1 / SCALING_THRESHOLD), divisor)
    power_of_2 = is_large.select(power_of_2 * (1 / SCALING_THRESHOLD), power_of_2)

    seed = divisor.builder.call_intrinsic(RECIPROCAL_INTRINSIC, FLOAT, divisor)
    seed_error = seed.fma(-divisor, 1.0)
    reciprocal = seed.fma(seed_error + NEWTON_BIAS, seed)
    estimate = significand * reciprocal
    remainder = estimate.fma(-divisor, significand)
    quotient = remainder.fma(reciprocal, estimate)

    # The quotient is NaN if the divisor is 0, infinite or NaN. The seed is then exact.
    return quotient.is_unordered_with(dividend).select(dividend * seed, quotient * power_of_2)


def compute_square_root(radicand: Value) -> Value:
    """Return the square root of the scalar `radicand`."""
    # The remainder of a small radicand would be denormal.
    is_small = radicand < 1 / SCALING_THRESHOLD
    radicand = is_small.select(radicand * SCALING_THRESHOLD, radicand)

    seed = radicand.builder.call_intrinsic(RSQRT_INTRINSIC, FLOAT, radicand)
    estimate = radicand * seed
    half_reciprocal = seed * 0.5
    seed_error = estimate.fma(-half_reciprocal, 0.5)
    estimate = estimate.fma(seed_error, estimate)
    half_reciprocal = half_reciprocal.fma(seed_error, half_reciprocal)
    remainder = estimate.fma(-estimate, radicand)
    root = remainder.fma(half_reciprocal, estimate)
    root = is_small.select(root * SCALING_THRESHOLD**-0.5, root)

    is_zero_or_infinite = radicand.equals(abs(radicand) * 2.0)
    return is_zero_or_infinite.select(radicand, root)
