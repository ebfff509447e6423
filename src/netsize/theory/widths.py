"""Width results: the orders in Liu & Wang's Table 1, the error of width d + 1, and the error floors for width d."""

from typing import Literal, TypeAlias, get_args

from netsize.exceptions import UserError
from netsize.theory.arithmetic import Precise, Real, mp, to_real
from netsize.theory.validation import check_choice, check_integer, check_real, check_unit_count

Feature: TypeAlias = Literal["smooth", "sparse", "radial", "manifold", "piecewise"]

MONOTONE_ACTIVATIONS = ("relu", "leaky_relu", "tanh")
NARROW_SUP_FLOOR = 1 / 8  # half of what |x - centre|^2 rises from the centre to the cube's inscribed sphere


def table1_width(
    feature: Feature, m: int, d: int, r: float, s: int | None = None, N: int | None = None, *, constant: float
) -> Real:
    """Return the order of width that earlier, task-specific nets use for smoothness r, times `constant`.

    `sparse` also takes s, the number of active cells among N^d.
    """
    check_choice("feature", feature, get_args(Feature))
    m = check_integer("m", m)
    d = check_unit_count("d", d)
    smoothness = check_real("r", r, above=0)
    if feature != "sparse" and (s, N) != (None, None):
        raise UserError(f"Only the sparse feature takes s and N. Leave them out for {feature}.")
    samples = m * _compute_active_fraction(s, N, d) if feature == "sparse" else m
    exponents = {"radial": 1 / (2 * smoothness + 1), "manifold": 1 / (2 * smoothness + d)}
    exponent = exponents.get(feature, d / (2 * smoothness + d))
    return to_real(check_real("constant", constant, above=0) * mp.power(samples, exponent))


def convex_error_bound(curvature: float, d: int, q: int) -> Real:
    """Return the maximum error of `convex_network` on the cube, if no eigenvalue of the Hessian exceeds `curvature`."""
    return to_real(
        check_real("curvature", curvature, at_least=0) * check_unit_count("d", d) / (8 * check_unit_count("q", q) ** 2)
    )


def lipschitz_error_bound(lipschitz: float, d: int, q: int) -> Real:
    """Return the maximum error of `lipschitz_network` on the cube."""
    d = check_unit_count("d", d)
    q = check_unit_count("q", q)
    return to_real(check_real("lipschitz", lipschitz, at_least=0) * (mp.sqrt(d / (2 * q)) + mp.sqrt(d) / q))


def narrow_rmse_floor(d: int) -> float:
    """Return a lower bound on the RMSE of any net of width d against |x - centre|^2. It is positive only for d = 1."""
    return float(mp.sqrt(9 / 2560)) if check_unit_count("d", d) == 1 else 0.0


def least_width(activation: str, d: int, outputs: int, norm: str) -> tuple[int, int]:
    """Return the known bounds on the minimum width at which deep nets approximate any continuous function on the cube.

    `norm` is `mean` for the RMSE, or `worst`. docs/theory.md gives the source of each bound.
    """
    is_monotone = (
        check_choice("activation", activation, (*MONOTONE_ACTIVATIONS, "silu", "gelu")) in MONOTONE_ACTIVATIONS
    )
    d = check_unit_count("d", d)
    outputs = check_unit_count("outputs", outputs)
    if check_choice("norm", norm, ("mean", "worst")) == "mean":
        return max(d, outputs, 1 + is_monotone), max(d, outputs, 2)
    lower_bound = max(d + 1, outputs + (d < outputs <= 2 * d)) if is_monotone else max(d, outputs)
    if is_monotone and d == 2 and outputs >= 2:  # Hwang (2025). Further outputs cannot lower the width
        lower_bound = max(lower_bound, 4)
    return lower_bound, d + outputs + 2 * (activation != "relu")


def _compute_active_fraction(s: int | None, N: int | None, d: int) -> Precise:
    if s is None or N is None:
        raise UserError("The sparse feature needs s and N: s of the N^d cells are active.")
    fraction = check_integer("s", s) / mp.power(check_unit_count("N", N), d)
    if fraction > 1:
        raise UserError("s counts active cells, so it must be at most N^d.")
    return fraction
