"""Zhang's theorems for a threshold network of n inputs, h hidden units and one output unit."""

from netsize.theory import infinite
from netsize.theory.arithmetic import Real
from netsize.theory.counting import Growth, network_growth
from netsize.theory.infinite import Form


def thm1_m_net(n: int, h: int, eps: float, eta: float, form: Form = "valid", growth: Growth = "tight") -> int:
    """Return the smallest m for which Theorem 1 guarantees that every network has |P - V| <= eps."""
    return infinite.thm1_m_growth(network_growth(n, h, growth), eps, eta, form)


def thm1_eps_net(n: int, h: int, m: int, eta: float, form: Form = "valid", growth: Growth = "tight") -> Real:
    """Return the smallest eps for which Theorem 1 guarantees that every network has |P - V| <= eps."""
    return infinite.thm1_eps_growth(network_growth(n, h, growth), m, eta, form)


def thm2_m_net(n: int, h: int, eps: float, eta: float, r: float, form: Form = "valid", growth: Growth = "tight") -> int:
    """Return the smallest m for which Theorem 2 guarantees that every network with V <= (1 - r) eps has P <= eps."""
    return infinite.thm2_m_growth(network_growth(n, h, growth), eps, eta, r, form)


def thm2_eps_net(n: int, h: int, m: int, eta: float, r: float, form: Form = "valid", growth: Growth = "tight") -> Real:
    """Return the smallest eps for which Theorem 2 guarantees that every network with V <= (1 - r) eps has P <= eps."""
    return infinite.thm2_eps_growth(network_growth(n, h, growth), m, eta, r, form)


def thm3_m_net(
    n: int, h: int, eps: float, eta: float, p0: float, form: Form = "valid", growth: Growth = "tight"
) -> int:
    """Return the smallest m for which Theorem 3 guarantees that a minimiser of V has P <= p0 + eps."""
    return infinite.thm3_m_growth(network_growth(n, h, growth), eps, eta, p0, form)


def thm3_eps_net(n: int, h: int, m: int, eta: float, p0: float, form: Form = "valid", growth: Growth = "tight") -> Real:
    """Return the smallest eps for which Theorem 3 guarantees that a minimiser of V has P <= p0 + eps."""
    return infinite.thm3_eps_growth(network_growth(n, h, growth), m, eta, p0, form)
