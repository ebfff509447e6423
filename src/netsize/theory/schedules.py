"""Consistency conditions for schedules of depth L_m ~ m^a (ln m)^alpha and truncation M_m ~ m^b (ln m)^beta."""

from fractions import Fraction

from netsize.exceptions import UserError
from netsize.theory.arithmetic import Real, mp, to_real
from netsize.theory.consistency import check_theta, compute_capacity_order
from netsize.theory.validation import check_fraction, check_integer, check_real

_CONSTANT_ORDER = (Fraction(0), Fraction(0))  # m^x (ln m)^y is ordered as the pair (x, y)
_HALF = Fraction(1, 2)


def lw_violations(a: float, b: float, theta: float, alpha: float = 0, beta: float = 0) -> list[str]:
    """Describe each condition of Liu & Wang's Theorem 1 that the schedule violates."""
    depth = (check_fraction("a", a), check_fraction("alpha", alpha))
    level = (check_fraction("b", b), check_fraction("beta", beta))
    rate = check_fraction("theta", theta)
    log_exponent = 2 if depth[0] > 0 else 1  # ln L_m is a further ln m only when the depth grows as a power
    ratio = (2 * depth[0] + 4 * level[0] + 2 * rate - 1, 2 * depth[1] + 4 * level[1] + log_exponent)
    conditions = {
        "theta must lie strictly between 0 and 1/2": 0 < rate < _HALF,
        "the depth must grow without limit": depth > _CONSTANT_ORDER,
        "the truncation level must grow without limit": level > _CONSTANT_ORDER,
        "M^2 / m^theta must tend to 0": (2 * level[0] - rate, level[1]) < _CONSTANT_ORDER,
        "M^4 L^2 ln(L) ln(m) / m^(1 - 2 theta) must tend to 0": ratio < _CONSTANT_ORDER,
    }
    return [condition for condition, holds in conditions.items() if not holds]


def lw_admissible(a: float, b: float, theta: float, alpha: float = 0, beta: float = 0) -> bool:
    """Return whether the schedule meets every condition of Theorem 1."""
    return not lw_violations(a, b, theta, alpha, beta)


def lw_theta_range(a: float, b: float) -> tuple[float, float] | None:
    """Return the open interval of theta that admits the pure powers m^a and m^b, or None if it is empty."""
    depth = check_fraction("a", a)
    level = check_fraction("b", b)
    low = 2 * level
    high = _HALF - depth - 2 * level
    return (float(low), float(high)) if depth > 0 and 0 < low < high else None


def lw_log_ratio6(m: int, d: int, L: int, M: float, theta: float, *, c_outer: float, c_inner: float) -> Real:
    """Return ln of the ratio in the paper's equation 6.

    The ratio is c_outer M^4 L^2 (d+1) (d+2) ln(L (d+1)) ln(c_inner M m^theta) / m^(1 - 2 theta). Both constants are
    required, since the paper gives no values. Only the trend in m is independent of them.
    """
    m = check_integer("m", m)
    level = check_real("M", M, above=0)
    rate = check_theta(theta)
    resolution = check_real("c_inner", c_inner, above=0) * level * mp.power(m, rate)
    if resolution <= 1:
        raise UserError("The ratio needs c_inner M m^theta > 1. Raise m or M.")
    numerator = check_real("c_outer", c_outer, above=0) * level**4 * compute_capacity_order(d, L) * mp.log(resolution)
    return to_real(mp.log(numerator) - (1 - 2 * rate) * mp.log(m))
