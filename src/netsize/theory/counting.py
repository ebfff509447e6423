"""Growth functions: the number of labellings that threshold units and networks can realize on m points."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Literal, TypeAlias

from netsize.theory.arithmetic import LimitError, Precise, Real, mp, to_real
from netsize.theory.binomial import compute_log_binomial_sum
from netsize.theory.validation import check_choice, check_point_count, check_unit_count

Growth: TypeAlias = Literal["tight", "lemma1"]
LogGrowth: TypeAlias = Callable[[int], Real]  # from m to an upper bound on ln D(m)

MAX_EXACT_DIGITS = 10_000


def phi(m: int, n: int) -> int:
    """Return the sum of C(m, i) over i = 0..n: the maximum number of cells that m hyperplanes cut R^n into."""
    m = check_point_count("m", m, minimum=0)
    n = check_point_count("n", n, minimum=0)
    if compute_log_binomial_sum(m, n) > MAX_EXACT_DIGITS * mp.ln10:
        raise LimitError(f"This count has over {MAX_EXACT_DIGITS:,} digits. Use log_phi for its logarithm.")
    total = term = 1
    for i in range(min(m, n)):
        term = term * (m - i) // (i + 1)
        total += term
    return total


def log_phi(m: int, n: int) -> Real:
    """Return ln phi(m, n), without computing phi."""
    return to_real(compute_log_binomial_sum(check_point_count("m", m, minimum=0), check_point_count("n", n, minimum=0)))


def cover(m: int, n: int) -> int:
    """Return Cover's count: the labellings of m points in general position in R^n by one affine threshold unit."""
    return 2 * phi(check_point_count("m", m) - 1, check_unit_count("n", n))


def lemma1_log_growth(m: int, n: int, h: int) -> Real:
    """Return Zhang's Lemma 1 for n inputs and h hidden units: ln D(m) <= phi(h, n) ln 2 + h n ln m."""
    m = check_point_count("m", m)
    n = check_unit_count("n", n)
    h = check_unit_count("h", h)
    return to_real(_count_cells(h, n) * mp.ln2 + h * n * mp.log(m))


def tight_log_growth(m: int, n: int, h: int) -> Real:
    """Return a bound on ln D(m) of at most Lemma 1's: the hidden units' splits times the output unit's labellings."""
    m = check_point_count("m", m)
    n = check_unit_count("n", n)
    h = check_unit_count("h", h)
    code_count = m if _count_cells(h, n) > 2 * m else min(m, phi(h, n))  # phi(h, n) is formed only when it is small
    log_splits = h * compute_log_binomial_sum(m - 1, n)
    log_outputs = mp.ln2 + compute_log_binomial_sum(code_count - 1, h)
    return to_real(min(m * mp.ln2, log_splits + log_outputs))


def network_growth(n: int, h: int, growth: Growth = "tight") -> LogGrowth:
    """Return the bound on ln D(m) named by `growth` for a threshold network, as a function of m."""
    bounds = {"tight": tight_log_growth, "lemma1": lemma1_log_growth}
    return partial(
        bounds[check_choice("growth", growth, bounds)], n=check_unit_count("n", n), h=check_unit_count("h", h)
    )


@lru_cache(maxsize=128)
def _count_cells(h: int, n: int) -> Precise:
    return mp.exp(compute_log_binomial_sum(h, n))
