"""Max-min strings of affine functions, and the ReLU nets of width d + 1 that compute them exactly."""

# ruff: noqa: E402
from dataclasses import dataclass

from netsize.utils.optional import require_torch

require_torch(__name__)

import torch
from torch import Tensor, nn
from torch.nn import functional

from netsize.exceptions import UserError
from netsize.theory.arithmetic import LimitError
from netsize.theory.consistency import lw_params
from netsize.theory.validation import check_real

MAX_DEPTH = 20_000
MAX_PARAMETERS = 10**7


@dataclass(frozen=True)
class MaxMinString:
    """A function that starts as the first affine piece, and takes the max (sign +1) or min (-1) with each next one."""

    slopes: Tensor  # (K, d)
    offsets: Tensor  # (K,)
    signs: Tensor  # (K - 1,)

    def __post_init__(self) -> None:
        piece_count = len(self.slopes) if self.slopes.ndim == 2 else 0
        if (
            self.offsets.shape != (piece_count,)
            or self.signs.shape != (piece_count - 1,)
            or (self.signs.abs() != 1).any()
        ):
            raise UserError("A string takes slopes of shape (K, d), K offsets, and K - 1 signs of +1 or -1.")
        if not (self.slopes.isfinite().all() and self.offsets.isfinite().all()):
            raise UserError("The pieces are not all finite. Check the target's values and gradients for NaN or inf.")

    def clipped(self, M: float) -> "MaxMinString":
        """Return the string truncated to [-M, M], which has two more pieces."""
        level = float(check_real("M", M, above=0))
        return MaxMinString(
            functional.pad(self.slopes, (0, 0, 0, 2)),
            torch.cat([self.offsets, self.offsets.new_tensor([level, -level])]),
            torch.cat([self.signs, self.signs.new_tensor([-1, 1])]),
        )


class NarrowNet(nn.Module):
    """The member of H_K that equals a string of K pieces wherever every input is at least `lower`. It is float64."""

    def __init__(self, string: MaxMinString, lower: float = 0) -> None:
        super().__init__()
        self.depth, self.inputs = string.slopes.shape
        check_size(self.inputs, self.depth)
        shift = float(check_real("lower", lower))
        weights, biases = _build_layers(string, shift)
        first_weight = weights[0, :, :-1]
        biases[0] -= shift * first_weight.sum(dim=1)  # later layers see x - lower, which the ReLU does not change
        self.first_weight = nn.Parameter(first_weight.clone())  # (d + 1, d)
        self.weights = nn.Parameter(weights[1:].clone())  # (K - 1, d + 1, d + 1)
        self.biases = nn.Parameter(biases)  # (K, d + 1)
        self.readout = nn.Parameter(functional.pad(biases.new_tensor([1, -1]), (0, self.inputs - 1)))

    def forward(self, x: Tensor) -> Tensor:
        """Map inputs of shape (..., d) to outputs of shape (...)."""
        if x.shape[-1:] != (self.inputs,):
            raise UserError(f"The net takes rows of {self.inputs} inputs, not a tensor of shape {tuple(x.shape)}.")
        hidden = x.to(self.readout.dtype)
        for weight, bias in zip((self.first_weight, *self.weights), self.biases, strict=True):
            hidden = functional.relu(functional.linear(hidden, weight, bias))
        return hidden @ self.readout


def check_size(d: int, depth: int) -> None:
    if depth > MAX_DEPTH or lw_params(d, depth) > MAX_PARAMETERS:
        raise LimitError(
            f"The net would be over the limit of {MAX_DEPTH:,} layers or {MAX_PARAMETERS:,} parameters. "
            "Use a coarser grid, fewer points or fewer inputs."
        )


def _build_layers(string: MaxMinString, shift: float) -> tuple[Tensor, Tensor]:
    """Return the weights and biases that compute `string`.

    Layer j carries x and u_j = relu(e_j (s_j - l_(j+1))), so that s_(j+1) = l_(j+1) + e_j u_j is affine in it.
    """
    slopes = string.slopes.double()
    signs = string.signs.double()
    offsets = string.offsets.double() + shift * slopes.sum(dim=1)
    depth, d = slopes.shape
    running_weights = torch.column_stack([slopes, functional.pad(signs, (1, 0))])  # s_j as weights on the layer before
    weights = slopes.new_zeros(depth, d + 1, d + 1)
    biases = slopes.new_zeros(depth, d + 1)
    weights[:-1, :d, :d] = torch.eye(d)
    weights[:-1, d] = signs[:, None] * (running_weights[:-1] - functional.pad(slopes[1:], (0, 1)))
    biases[:-1, d] = signs * (offsets[:-1] - offsets[1:])
    # With no output bias, the last layer holds the positive and negative parts of the result.
    weights[-1, :2] = torch.stack([running_weights[-1], -running_weights[-1]])
    biases[-1, :2] = torch.stack([offsets[-1], -offsets[-1]])
    return weights, biases
