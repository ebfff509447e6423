"""Nets of width d + 1 that approximate a function on the unit cube, or memorise a sample, without training."""

# ruff: noqa: E402
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from netsize.utils.optional import require_torch

require_torch(__name__)

import torch
from torch import Tensor

from netsize.exceptions import UserError
from netsize.theory.arithmetic import LimitError
from netsize.theory.networks import MaxMinString, NarrowNet, check_size
from netsize.theory.validation import check_real, check_unit_count

Target: TypeAlias = Callable[[Tensor], Tensor]  # from rows (J, d) to values (J,)

MAX_GRID_POINTS = 10**6


class MeasuredError(NamedTuple):
    sup: float
    rmse: float


def convex_network(f: Target, d: int, q: int) -> NarrowNet:
    """Build the max of a convex f's tangent planes at the centres of the q^d grid cells. f must support autograd."""
    d = check_unit_count("d", d)
    q = check_unit_count("q", q)
    centres = (_build_lattice(d, q) + 0.5) / q
    check_size(d, len(centres))
    values, slopes = _compute_tangents(f, centres)
    return NarrowNet(MaxMinString(slopes, values - (slopes * centres).sum(dim=1), torch.ones(len(centres) - 1)))


def lipschitz_network(f: Target, d: int, q: int, lipschitz: float) -> NarrowNet:
    """Build a net of depth 2 (q + 1)^d - 1 that is within `lipschitz_error_bound` of a `lipschitz`-continuous f."""
    constant = float(check_real("lipschitz", lipschitz, at_least=0))
    points = cube_grid(d, q)
    check_size(d, 2 * len(points) - 1)
    return NarrowNet(_build_outward_string(points, _check_values(f(points), points), constant * math.sqrt(q / (2 * d))))


def interpolating_network(points: Tensor, values: Tensor) -> NarrowNet:
    """Build a net of depth 2J - 1 through J distinct `points`. Rounding error grows as 1 / (minimum distance)^2."""
    points = _check_points(points)
    values = _check_values(values, points)
    check_size(points.shape[1], 2 * len(points) - 1)
    if len(points.unique(dim=0)) < len(points):
        raise UserError("Some points are repeated. Keep one value for each distinct point.")
    string = _build_outward_string(points, values, _compute_interpolation_steepness(points, values))
    return NarrowNet(string, lower=min(0.0, float(points.min())))


def measure_error(net: Target, f: Target, points: Tensor) -> MeasuredError:
    """Return the maximum and the root-mean-square difference between `net` and f on `points`."""
    points = _check_points(points)
    with torch.no_grad():
        errors = _check_values(net(points), points) - _check_values(f(points), points)
    return MeasuredError(sup=float(errors.abs().max()), rmse=float(errors.square().mean().sqrt()))


def cube_grid(d: int, q: int) -> Tensor:
    """Return the points {0, 1/q, ..., 1}^d, with shape ((q + 1)^d, d)."""
    return _build_lattice(check_unit_count("d", d), check_unit_count("q", q) + 1) / q


def _build_outward_string(points: Tensor, values: Tensor, steepness: float) -> MaxMinString:
    """Build a string that interpolates `values`, in order of the points' distance from the origin.

    Each point adds an upper and a lower plane, which meet there and diverge towards all points nearer the origin.
    """
    order = points.square().sum(dim=1).argsort(stable=True)
    points = points[order]
    values = values[order]
    # Each point gives an upper plane (-1) and then a lower plane (+1). The first point gives only a constant piece.
    signs = points.new_tensor([-1, 1]).repeat(len(points))[1:]
    points = points.repeat_interleave(2, dim=0)[1:]
    values = values.repeat_interleave(2)[1:]
    slopes = steepness * signs[:, None] * points
    slopes[0] = 0
    return MaxMinString(slopes, values - (slopes * points).sum(dim=1), signs[1:])


def _compute_interpolation_steepness(points: Tensor, values: Tensor) -> float:
    def compute_max_steepness(j: int) -> float:
        return float(((values[:j] - values[j]).abs() / (points[:j] - points[j]).square().sum(dim=1)).max())

    return 2 * max(map(compute_max_steepness, range(1, len(points))), default=0.0)


def _compute_tangents(f: Target, points: Tensor) -> tuple[Tensor, Tensor]:
    points = points.clone().requires_grad_()
    with torch.enable_grad():
        values = _check_values(f(points), points)
        if not values.requires_grad:
            raise UserError("The target has no gradient. Write it with torch operations, or use lipschitz_network.")
        (slopes,) = torch.autograd.grad(values.sum(), points)
    return values.detach(), slopes


def _build_lattice(d: int, side_length: int) -> Tensor:
    if d * math.log(max(side_length, 2)) > math.log(MAX_GRID_POINTS + 0.5):
        raise LimitError(f"A grid is limited to {MAX_GRID_POINTS:,} points and 19 inputs. Lower q or d.")
    return torch.cartesian_prod(*[torch.arange(side_length, dtype=torch.float64)] * d).reshape(-1, d)


def _check_points(points: Tensor) -> Tensor:
    points = torch.as_tensor(points, dtype=torch.float64)
    if points.ndim != 2 or points.numel() == 0 or not points.isfinite().all():
        raise UserError("The points must be finite and of shape (J, d), with at least one row.")
    return points


def _check_values(values: Tensor, points: Tensor) -> Tensor:
    values = torch.as_tensor(values, dtype=torch.float64)
    if values.shape not in {(len(points),), (len(points), 1)}:
        raise UserError(f"Give one value for each of the {len(points)} points, not shape {tuple(values.shape)}.")
    return values.reshape(-1)
