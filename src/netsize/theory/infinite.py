"""Zhang's theorems for any class with a known bound on its growth function.

The `printed` form substitutes the growth function for N, which the union bound does not allow. The `valid` form
uses symmetrisation, and so counts labellings of 2m points. Sample sizes invert the accuracies, since m is implicit.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

from netsize.theory.arithmetic import Precise, Real, find_min_sample_size, mp, to_precise, to_real
from netsize.theory.counting import LogGrowth
from netsize.theory.finite import compute_confidence_cost, compute_excess_error
from netsize.theory.validation import check_best_error, check_choice, check_integer, check_margin, check_probability

Form: TypeAlias = Literal["valid", "printed"]


def thm1_eps_growth(log_growth: LogGrowth, m: int, eta: float, form: Form = "valid") -> Real:
    """Return the eps such that every classifier has |P - V| <= eps."""
    m = check_integer("m", m)
    if _is_printed(form):
        return to_real(mp.sqrt(_compute_growth_cost(log_growth(m), eta, 2) / (2 * m)))
    return to_real(mp.sqrt(8 * _compute_growth_cost(log_growth(2 * m), eta, 4) / m))


def thm2_eps_growth(log_growth: LogGrowth, m: int, eta: float, r: float, form: Form = "valid") -> Real:
    """Return the eps such that every classifier with V <= (1 - r) eps has P <= eps."""
    m = check_integer("m", m)
    cost = (
        2 * _compute_growth_cost(log_growth(m), eta, 1)
        if _is_printed(form)
        else 4 * _compute_growth_cost(log_growth(2 * m), eta, 4)
    )
    return to_real(cost / to_precise(check_margin("r", r) ** 2 * m))


def thm3_eps_growth(log_growth: LogGrowth, m: int, eta: float, p0: float, form: Form = "valid") -> Real:
    """Return the eps such that a minimiser of V has P <= p0 + eps, where p0 is the minimum P in the class."""
    m = check_integer("m", m)
    best_probability = to_precise(check_best_error("p0", p0))
    slack = 0 if _is_printed(form) else _compute_bernstein_slack(m, eta, best_probability)
    return to_real(
        slack + compute_excess_error(4 * _compute_growth_cost(log_growth(2 * m), eta, 8) / m, best_probability + slack)
    )


def thm1_m_growth(log_growth: LogGrowth, eps: float, eta: float, form: Form = "valid") -> int:
    """Return the smallest m at which Theorem 1 guarantees eps."""
    return _solve_sample_size(eps, lambda m: thm1_eps_growth(log_growth, m, eta, form))


def thm2_m_growth(log_growth: LogGrowth, eps: float, eta: float, r: float, form: Form = "valid") -> int:
    """Return the smallest m at which Theorem 2 guarantees eps."""
    return _solve_sample_size(eps, lambda m: thm2_eps_growth(log_growth, m, eta, r, form))


def thm3_m_growth(log_growth: LogGrowth, eps: float, eta: float, p0: float, form: Form = "valid") -> int:
    """Return the smallest m at which Theorem 3 guarantees eps."""
    return _solve_sample_size(eps, lambda m: thm3_eps_growth(log_growth, m, eta, p0, form))


def _solve_sample_size(eps: float, compute_accuracy: Callable[[int], Real]) -> int:
    target = to_precise(check_probability("eps", eps))
    return find_min_sample_size(lambda m: to_precise(compute_accuracy(m)) <= target)


def _compute_bernstein_slack(m: int, eta: float, best_probability: Precise) -> Precise:
    """Bound V - P of the best classifier, except with probability eta / 2."""
    cost = compute_confidence_cost(eta, 2)
    return mp.sqrt(2 * best_probability * cost / m) + cost / (3 * m)


def _compute_growth_cost(log_labellings: Real, eta: float, factor: int) -> Precise:
    return to_precise(log_labellings) + compute_confidence_cost(eta, factor)


def _is_printed(form: Form) -> bool:
    return check_choice("form", form, get_args(Form)) == "printed"
