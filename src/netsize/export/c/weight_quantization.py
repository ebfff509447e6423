"""Quantize a net's weights so that its outputs on calibration rows change little.

The weights that are not yet rounded compensate for each rounding error, as in GPTQ (Frantar et al., 2023).
"""

from typing import NamedTuple

import numpy as np

from netsize.nn.activations import ACTIVATIONS
from netsize.nn.architecture import Architecture

DAMPING = 0.001  # relative to the inputs' mean square. It prevents overfitting to the calibration rows
MAX_BIAS_RATIO = 256  # to a unit's largest weight. The bias initializes the unit's sum, and must not overflow it


class QuantizedLayer(NamedTuple):
    weights: np.ndarray  # int64 [fan_in, unit]
    shifts: np.ndarray  # [unit]: a real weight is the integer divided by 2 ** shift
    biases: np.ndarray  # float64 [unit], not yet rounded
    max_magnitude: float  # that its inputs and preactivations must represent on the calibration rows


def quantize_layers(
    layers: list[np.ndarray], architecture: Architecture, inputs: np.ndarray, weight_bits: int, max_shift: int
) -> list[QuantizedLayer]:
    """Quantize each of `layers`, of shape [fan_in + 1, unit], on the calibration rows inputs[row, input]."""
    max_weight = 2 ** (weight_bits - 1) - 1
    quantized_layers = []
    activations = np.array([inputs, inputs], np.float64)  # of the float net, and of the quantized net
    for index, layer in enumerate(layers):
        float_inputs, quantized_inputs = np.pad(activations, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        expected = float_inputs @ layer
        weights, shifts, biases = _quantize_layer(layer, quantized_inputs, expected, max_weight, max_shift)
        actual = quantized_inputs[:, :-1] @ (weights / 2.0**shifts) + biases
        preactivations = np.array([expected, actual])

        max_magnitude = measure_max_magnitude(quantized_inputs, preactivations, architecture, index)
        quantized_layers.append(QuantizedLayer(weights, shifts, biases, max_magnitude))

        skip_inputs = activations if architecture.skip and 0 < index < architecture.depth else 0
        activations = ACTIVATIONS[architecture.activation].apply(preactivations) + skip_inputs
    return quantized_layers


def measure_max_magnitude(
    inputs: np.ndarray, preactivations: np.ndarray, architecture: Architecture, layer_index: int
) -> float:
    """Return the largest magnitude among a layer's `inputs` and those `preactivations` that must not saturate."""
    max_magnitude = max(abs(inputs).max(), preactivations.max())
    if layer_index == architecture.depth or architecture.activation == "leaky_relu":  # the others saturate below 0
        max_magnitude = max(max_magnitude, -preactivations.min())
    return float(max_magnitude)


def _quantize_layer(
    layer: np.ndarray, inputs: np.ndarray, expected: np.ndarray, max_weight: int, max_shift: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (weights, shifts, biases) whose preactivations on `inputs`, which end in a 1, approximate `expected`."""
    hessian = inputs.T @ inputs
    inverse_hessian = np.linalg.inv(hessian + DAMPING * hessian.diagonal().mean() * np.eye(len(hessian)))
    layer = layer + inverse_hessian @ (inputs.T @ (expected - inputs @ layer))  # corrects the earlier layers' errors
    magnitudes = np.maximum(abs(layer[:-1]).max(axis=0), abs(layer[-1]) / MAX_BIAS_RATIO)
    magnitudes = magnitudes.clip(max_weight / 2.0**max_shift)
    shifts = np.floor(np.log2(max_weight / magnitudes)).clip(0).astype(int)
    cholesky = np.linalg.cholesky(inverse_hessian)
    weights = np.empty(layer[:-1].shape, np.int64)
    for row in range(len(weights)):
        weights[row] = np.round(layer[row] * 2.0**shifts).clip(-max_weight, max_weight)
        rounding_errors = layer[row] - weights[row] / 2.0**shifts
        layer[row:] -= np.outer(cholesky[row:, row] / cholesky[row, row], rounding_errors)
    return weights, shifts, layer[-1]
