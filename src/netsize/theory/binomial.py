"""Partial binomial sums in log space, for the growth functions and the exact tail."""

from fractions import Fraction

from netsize.theory.arithmetic import LimitError, Precise, mp, to_precise

MAX_TERMS = 10**6
_MIN_RELATIVE_TERM = 1e-20


def compute_log_binomial_sum(m: int, k: int, odds: Fraction = Fraction(1)) -> Precise:
    """Return ln of the sum of C(m, i) odds^i over i = 0..k."""
    if k >= m:
        return m * mp.log1p(to_precise(odds))
    log_odds = mp.log(to_precise(odds))
    if k <= (m - k + 1) * odds:
        return _compute_log_binomial(m, k) + k * log_odds + mp.log(_sum_relative_terms(m, k, odds))
    # Past the largest term, the series of the omitted terms converges, so subtract it from the total.
    log_total = compute_log_binomial_sum(m, m, odds)
    log_omitted = m * log_odds + compute_log_binomial_sum(m, m - k - 1, 1 / odds)
    return log_total + mp.log1p(-mp.exp(log_omitted - log_total))


def _compute_log_binomial(m: int, k: int) -> Precise:
    if k * 10**20 < m:  # the log-gammas below would cancel, and m (m-1) ... (m-k+1) is m^k to 20 digits of its log
        return k * mp.log(m) - mp.loggamma(k + 1)
    return mp.loggamma(m + 1) - mp.loggamma(k + 1) - mp.loggamma(m - k + 1)


def _sum_relative_terms(m: int, k: int, odds: Fraction) -> float:
    """Return the sum of C(m, i) odds^i over i = 0..k, divided by its last term."""
    if k == 0:
        return 1.0
    first_ratio = float(k / ((m - k + 1) * odds))
    numerator_step = 1 / k
    denominator_step = 1 / (m - k + 1)
    total = term = 1.0
    for step in range(MAX_TERMS):
        term *= first_ratio * (1 - step * numerator_step) / (1 + step * denominator_step)
        if term < _MIN_RELATIVE_TERM:
            return total
        total += term
    raise LimitError(f"A binomial sum cut this near its middle needs over {MAX_TERMS:,} terms. Try a smaller m.")
