"""Zhang's three theorems for a class of N classifiers fixed before the data are seen.

Each holds with probability at least 1 - eta. P is a classifier's error probability, V its error frequency on m samples.
An accuracy is returned unclipped, so that a value of 1 or more shows by how much the bound is vacuous.
"""

from decimal import Decimal

from netsize.theory.arithmetic import Number, Precise, Real, ceil_sample_size, mp, to_precise, to_real
from netsize.theory.validation import check_best_error, check_integer, check_margin, check_probability, check_real


def thm1_eps(log_N: Number, m: int, eta: float) -> Real:
    """Return the eps such that every classifier has |P - V| <= eps."""
    return to_real(mp.sqrt(compute_union_cost(log_N, eta, 2) / (2 * check_integer("m", m))))


def thm1_m(log_N: Number, eps: float, eta: float) -> int:
    """Return the sample size at which every classifier has |P - V| <= eps."""
    return ceil_sample_size(compute_union_cost(log_N, eta, 2) / to_precise(2 * check_probability("eps", eps) ** 2))


def thm2_eps(log_N: Number, m: int, eta: float, r: float) -> Real:
    """Return the eps such that every classifier with V <= (1 - r) eps has P <= eps."""
    return to_real(
        2 * compute_union_cost(log_N, eta, 1) / to_precise(check_margin("r", r) ** 2 * check_integer("m", m))
    )


def thm2_m(log_N: Number, eps: float, eta: float, r: float) -> int:
    """Return the sample size at which every classifier with V <= (1 - r) eps has P <= eps."""
    return ceil_sample_size(
        2 * compute_union_cost(log_N, eta, 1) / to_precise(check_margin("r", r) ** 2 * check_probability("eps", eps))
    )


def thm3_eps(log_N: Number, m: int, eta: float, p0: float) -> Real:
    """Return the eps such that a minimiser of V has P <= p0 + eps, where p0 is the minimum P in the class."""
    return to_real(
        compute_excess_error(
            4 * compute_union_cost(log_N, eta, 8) / check_integer("m", m), to_precise(check_best_error("p0", p0))
        )
    )


def thm3_m(log_N: Number, eps: float, eta: float, p0: float) -> int:
    """Return the sample size at which a minimiser of V has P <= p0 + eps."""
    accuracy = check_probability("eps", eps)
    return ceil_sample_size(
        4 * compute_union_cost(log_N, eta, 8) * to_precise((check_best_error("p0", p0) + accuracy) / accuracy**2)
    )


def is_vacuous(eps: Real, p0: float = 0) -> bool:
    """Return whether p0 + eps >= 1, which every error probability satisfies. p0 applies to Theorem 3 only."""
    return Decimal(str(eps)) >= 1 - check_best_error("p0", p0)  # as written, so that 0.7 and 0.3 make 1


def compute_union_cost(log_N: Number, eta: float, factor: int) -> Precise:
    """Return ln(factor N / eta): the tail exponent that each classifier needs for all N bounds to hold jointly."""
    return check_real("log_N", log_N, at_least=0) + compute_confidence_cost(eta, factor)


def compute_confidence_cost(eta: float, factor: int) -> Precise:
    return mp.log(to_precise(factor / check_probability("eta", eta)))


def compute_excess_error(scale: Precise, base_error: Precise) -> Precise:
    """Return the positive root of eps^2 = scale (base_error + eps)."""
    return scale / 2 + mp.sqrt(scale**2 / 4 + scale * base_error)
