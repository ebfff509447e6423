"""Comparison bounds from the literature: Sauer, Baum & Haussler, and Bartlett, Harvey, Liaw & Mehrabian."""

import math

from netsize.exceptions import UserError
from netsize.theory.arithmetic import Real, ceil_sample_size, mp, to_real
from netsize.theory.counting import LogGrowth
from netsize.theory.validation import check_integer, check_point_count, check_real, check_unit_count

BH_MAX_EPS = 0.5


def sauer_log_growth(m: int, v: int) -> Real:
    """Return Sauer's bound on ln D(m) for a class of VC dimension at most v."""
    m = check_point_count("m", m)
    v = check_integer("v", v)
    return to_real(m * mp.ln2 if m <= v else v * mp.log(mp.e * m / v))


def vc_growth(v: int) -> LogGrowth:
    """Return Sauer's bound for VC dimension v as a function of m, for the `_growth` theorems."""
    return _cap_growth(lambda m: sauer_log_growth(m, v), min_m=check_integer("v", v))


def bh_size(n: int, h: int) -> tuple[int, int]:
    """Return (W, U): the counts of parameters, thresholds included, and of computing units in Zhang's network."""
    n = check_unit_count("n", n)
    h = check_unit_count("h", h)
    return h * (n + 2) + 1, h + 1


def bh_log_growth(m: int, W: int, U: int) -> Real:
    """Return Baum & Haussler's bound on ln D(m) for any feed-forward threshold network, for m >= W."""
    W, U = _check_network_size(W, U)
    return to_real(W * mp.log(U * mp.e * check_point_count("m", m, minimum=W) / W))


def bh_growth(W: int, U: int) -> LogGrowth:
    """Return Baum & Haussler's bound as a function of any m, for the `_growth` theorems."""
    W, U = _check_network_size(W, U)
    return _cap_growth(lambda m: bh_log_growth(m, W, U), min_m=W)


def bh_vc(W: int, U: int) -> Real:
    """Return Baum & Haussler's bound on the VC dimension of a network with W parameters and U units."""
    W, U = _check_network_size(W, U)
    return to_real(2 * W * mp.log(mp.e * U, 2))


def bh_m(W: int, U: int, eps: float) -> int:
    """Return the sample size at which V <= eps / 2 implies P <= eps, except with probability exp(bh_log_failure(W))."""
    W, U = _check_network_size(W, U)
    accuracy = check_real("eps", eps, above=0, at_most=BH_MAX_EPS)
    return ceil_sample_size(32 * W / accuracy * mp.log(32 * U / accuracy))


def bh_eps(W: int, U: int, m: int) -> Real:
    """Return `bh_m` solved for eps, or infinity if eps would exceed 1/2, where the result does not apply."""
    W, U = _check_network_size(W, U)
    m = check_integer("m", m)
    accuracy = 32 * W * mp.lambertw(mp.mpf(m) * U / W) / m
    return to_real(accuracy) if accuracy <= BH_MAX_EPS else math.inf


def bh_log_failure(W: int) -> Real:
    """Return ln of the probability that the guarantee of `bh_m` fails, which depends only on W."""
    return to_real(mp.log(8) - mp.mpf(1.5) * check_integer("W", W))


def relu_pdim(d: int, width: int, L: int) -> float:
    """Bound the pseudo-dimension of a ReLU net with L hidden layers, and the VC dimension of its sign."""
    d = check_unit_count("d", d)
    width = check_integer("width", width, maximum=10**18)
    L = check_unit_count("L", L)
    if L * width < 2:
        raise UserError("The ReLU bound needs at least two hidden units. Raise the width or the depth.")
    # A layer's parameters count once for it and once for each later layer.
    weighted_parameters = (L + 1) * width * (d + 1) + (L * (L + 1) // 2 - 1) * width * (width + 1) + width + 1
    weighted_units = width * L * (L + 1) // 2 + L + 1
    scale = 2 * math.e * weighted_units
    return L + 1 + weighted_parameters * math.log2(2 * scale * math.log2(scale))


def relu_growth(d: int, width: int, L: int, classes: int = 2) -> LogGrowth:
    """Return a growth bound for a ReLU net that predicts the argmax of `classes` outputs.

    The signs of all pairwise differences of the outputs determine the argmax.
    """
    sign_growth = vc_growth(math.floor(relu_pdim(d, width, L)))
    pair_count = math.comb(check_integer("classes", classes, minimum=2), 2)
    return lambda m: pair_count * sign_growth(m)


def _cap_growth(log_growth: LogGrowth, min_m: int) -> LogGrowth:
    """Return `log_growth` capped at ln 2^m, which also replaces it below `min_m`.

    No class has more than 2^m labellings. The cap also keeps G(m) / m non-increasing, which the search requires.
    """

    def compute_capped_growth(m: int) -> Real:
        log_labelling_count = to_real(check_point_count("m", m) * mp.ln2)
        return log_labelling_count if m < min_m else min(log_labelling_count, log_growth(m))

    return compute_capped_growth


def _check_network_size(W: int, U: int) -> tuple[int, int]:
    return check_integer("W", W), check_integer("U", U, minimum=2)
