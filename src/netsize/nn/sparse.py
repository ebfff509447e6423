"""Sparse nets, in which each weight is an int8 and each bias an int16, times the float32 scale of its layer.

A dense layer is a [fan_in + 1, fan_out] matrix whose last row is its biases, as `get_layers` returns it.
A hidden unit is live if it has a nonzero weight to a live unit. Every output is live. Skip connections are unsupported.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netsize.nn.architecture import Architecture
from netsize.nn.mlp import get_layers

MAX_WEIGHT_CODE = 127
MAX_BIAS_CODE = 32_767
MIN_SCALE = float(np.finfo(np.float32).tiny)


class SparseLayer(NamedTuple):
    """The stored form of a layer. Its `input_indices` are the `unit_indices` of the previous layer."""

    scale: float
    input_indices: np.ndarray  # of the live inputs in the dense layer, ascending
    unit_indices: np.ndarray  # of the live units
    mask: np.ndarray  # bool [live input, live unit], True for a nonzero weight
    values: np.ndarray  # int8 [nonzero weight], in the row-major order of `mask`
    biases: np.ndarray  # int16 [live unit]


def quantize_layers(layers: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[float]]:
    """Return the dense `layers` rounded to float32 multiples of a scale each, and those scales.

    A unit that is not live after rounding loses its incoming weights and its bias.
    """
    quantized_layers: list[np.ndarray] = []
    scales: list[float] = []
    is_live = np.ones(layers[-1].shape[1], bool)
    for layer in reversed(layers):
        layer = np.where(is_live, layer, 0).astype(np.float64)
        min_scale = max(abs(layer[:-1]).max(initial=0) / MAX_WEIGHT_CODE, abs(layer[-1]).max() / MAX_BIAS_CODE)
        scale = float(np.float32(max(min_scale, MIN_SCALE))) if min_scale else 1.0
        codes = np.rint(layer / scale).astype(np.int16)
        quantized_layers.insert(0, _dequantize(codes, scale))
        scales.insert(0, scale)
        is_live = codes[:-1].any(axis=1)
    return quantized_layers, scales


def compress_layers(layers: Sequence[np.ndarray], scales: Sequence[float]) -> list[SparseLayer]:
    """Return the stored form of the dense `layers`. Raise ValueError unless they are quantized with `scales`."""
    sparse_layers: list[SparseLayer] = []
    unit_indices = np.arange(layers[-1].shape[1])
    for layer, scale in zip(reversed(layers), reversed(scales), strict=True):
        codes = _recover_codes(layer[:, unit_indices], scale)
        input_indices = np.flatnonzero(codes[:-1].any(axis=1))
        weight_codes = codes[input_indices]
        mask = weight_codes != 0
        values = weight_codes[mask].astype(np.int8)
        sparse_layers.insert(0, SparseLayer(scale, input_indices, unit_indices, mask, values, codes[-1]))
        unit_indices = input_indices
    return sparse_layers


def expand_layers(sparse_layers: Sequence[SparseLayer], architecture: Architecture) -> np.ndarray:
    """Return the flat float32 weights of `architecture` that `sparse_layers` store."""
    weights = np.zeros(architecture.parameter_count, np.float32)
    for layer, sparse in zip(get_layers(weights, architecture), sparse_layers, strict=True):
        rows, columns = np.nonzero(sparse.mask)
        layer[sparse.input_indices[rows], sparse.unit_indices[columns]] = _dequantize(sparse.values, sparse.scale)
        layer[-1, sparse.unit_indices] = _dequantize(sparse.biases, sparse.scale)
    return weights


def _dequantize(codes: np.ndarray, scale: float) -> np.ndarray:
    return codes.astype(np.float32) * np.float32(scale)


def _recover_codes(layer: np.ndarray, scale: float) -> np.ndarray:
    """Return the int16 codes that `_dequantize` maps to `layer`."""
    if not scale >= MIN_SCALE or not np.isfinite(layer).all():
        raise ValueError(f"A sparse layer needs finite weights and a positive scale, got scale={scale}.")
    codes = np.rint(layer.astype(np.float64) / scale)
    is_in_range = (abs(codes[:-1]) <= MAX_WEIGHT_CODE).all() and (abs(codes[-1]) <= MAX_BIAS_CODE).all()
    if not is_in_range or not np.array_equal(_dequantize(codes, scale), layer):
        raise ValueError(f"The layer does not consist of int8 weights and int16 biases times scale={scale}.")
    return codes.astype(np.int16)
