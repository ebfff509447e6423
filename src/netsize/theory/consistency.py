"""Liu & Wang's class H_L (L hidden ReLU layers of width d + 1, no output bias): size, capacity, failure probability."""

from typing import Any, TypeVar, cast

from netsize.exceptions import UserError
from netsize.theory.arithmetic import Precise, Real, find_min_sample_size, mp, to_real
from netsize.theory.capacity import relu_pdim
from netsize.theory.finite import compute_confidence_cost
from netsize.theory.validation import check_integer, check_real, check_unit_count

Predictions = TypeVar("Predictions")


def lw_params(d: int, L: int) -> int:
    """Return the parameter count of a net in H_L with d inputs."""
    d = check_unit_count("d", d)
    return check_unit_count("L", L) * (d + 1) * (d + 2)


def truncate(t: Predictions, M: float) -> Predictions:
    """Clip a number, a NumPy array or a tensor to [-M, M], keeping its sign."""
    level = float(check_real("M", M, above=0))
    values = cast(Any, t)
    clipped = values.clip(-level, level) if hasattr(values, "clip") else min(max(values, -level), level)
    return cast(Predictions, clipped)


def lw_log_cover(eps: float, d: int, L: int, M: float) -> Real:
    """Return ln of a bound on the L1 covering number of H_L truncated at M, from the explicit pseudo-dimension."""
    return to_real(
        _compute_log_cover(
            check_real("eps", eps, above=0), _compute_pseudo_dimension(d, L), check_real("M", M, above=0)
        )
    )


def lw_log_cover_printed(eps: float, d: int, L: int, M: float, C0: float) -> Real:
    """Return the bound of `lw_log_cover` as the paper prints it. C0 is required, since the paper gives no value."""
    dimension = check_real("C0", C0, above=0) * compute_capacity_order(d, L)
    return to_real(_compute_log_cover(check_real("eps", eps, above=0), dimension, check_real("M", M, above=0)))


def lw_lemma6_log_failure(m: int, d: int, L: int, B: float, u: float, p: float, q: float) -> Real:
    """Return ln of Lemma 6's bound on Pr[X - X_m > u (p + q + X) for some net in H_L truncated at B]."""
    level = check_real("B", B, at_least=1)
    relative_deviation = check_real("u", u, above=0, at_most=0.5)
    offsets = check_real("p", p, above=0), check_real("q", q, above=0)
    return to_real(
        _compute_log_failure(
            check_integer("m", m), _compute_pseudo_dimension(d, L), level, relative_deviation, *offsets
        )
    )


def lw_log_failure(m: int, d: int, L: int, M: float, theta: float) -> Real:
    """Return ln of Lemma 7's bound on Pr[X - X_m > `lw_deviation`]. A value of 0 or more is vacuous."""
    level = check_real("M", M, at_least=1)
    relative_deviation = _check_relative_deviation(m, theta)
    return to_real(
        _compute_log_failure(check_integer("m", m), _compute_pseudo_dimension(d, L), level, relative_deviation)
    )


def lw_deviation(m: int, M: float, theta: float) -> Real:
    """Return Lemma 7's accuracy: the amount by which the excess risk X may exceed its empirical version X_m."""
    return to_real((8 * check_real("M", M, at_least=1) ** 2 + 2) * _check_relative_deviation(m, theta))


def lw_m(d: int, L: int, M: float, theta: float, eta: float) -> int:
    """Return the smallest m at which Lemma 7 fails with probability at most eta, for fixed L and M."""
    dimension = _compute_pseudo_dimension(d, L)
    level = check_real("M", M, at_least=1)
    cost = compute_confidence_cost(eta, 1)

    def is_sufficient(m: int) -> bool:
        relative_deviation = _compute_relative_deviation(m, theta)
        return (
            _is_at_most_half(relative_deviation)
            and _compute_log_failure(m, dimension, level, relative_deviation) <= -cost
        )

    return find_min_sample_size(is_sufficient)


def compute_capacity_order(d: int, L: int) -> Precise:
    """Return L^2 (d + 1) (d + 2) ln(L (d + 1)): the pseudo-dimension of H_L up to a constant."""
    d = check_unit_count("d", d)
    L = check_unit_count("L", L)
    return L * lw_params(d, L) * mp.log(L * (d + 1))


def check_theta(theta: float) -> Precise:
    return check_real("theta", theta, above=0, below=0.5)


def _compute_pseudo_dimension(d: int, L: int) -> float:
    return relu_pdim(d, check_unit_count("d", d) + 1, L)


def _compute_log_cover(radius: Precise, dimension: Precise, level: Precise) -> Precise:
    if radius > level:
        raise UserError(f"The covering radius {mp.nstr(radius)} must be at most the truncation level {mp.nstr(level)}.")
    return mp.ln2 + 2 * dimension * mp.log(2 * mp.e * level / radius)


def _compute_log_failure(m: int, dimension: float, B: Precise, u: Precise, p: Precise = 1, q: Precise = 1) -> Precise:
    return (
        mp.log(14)
        + _compute_log_cover(q * u / (20 * B), dimension, B)
        - u**2 * (1 - u) * p * m / (214 * (1 + u) * B**4)
    )


def _compute_relative_deviation(m: int, theta: float) -> Precise:
    return mp.power(check_integer("m", m), -check_theta(theta))


def _check_relative_deviation(m: int, theta: float) -> Precise:
    relative_deviation = _compute_relative_deviation(m, theta)
    if not _is_at_most_half(relative_deviation):
        raise UserError(
            f"Lemma 7 needs m^-theta <= 1/2, and here it is {mp.nstr(relative_deviation, 3)}. Raise m or theta."
        )
    return relative_deviation


def _is_at_most_half(relative_deviation: Precise) -> bool:
    return float(relative_deviation) <= 0.5  # conversion to float absorbs rounding in the 50th digit, as in 32^-0.2
