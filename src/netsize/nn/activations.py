"""Activation functions in NumPy, with their names in torch and ONNX. The engines have their own implementations."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LEAKY_RELU_SLOPE = 0.01
# The tanh approximation of GELU (Hendrycks and Gimpel, 2016).
GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715
GELU_GATE_COEFFICIENTS = 2 * GELU_SCALE, 2 * GELU_SCALE * GELU_CUBIC
# In generated code, tanh(x) = x P(x²) / Q(x²), a minimax fit of the relative error.
# At TANH_LIMIT it is exactly 1 in float32.
TANH_P = (1.0, 0.13428353, 0.0035520834, 2.155528e-05, 1.471139e-08)
TANH_Q = (1.0, 0.4676168, 0.026091123, 0.00033786628, 8.3212745e-07)
TANH_LIMIT = 8.25


class Activation(NamedTuple):
    apply: Callable[[np.ndarray], np.ndarray]
    compute_derivative: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of (preactivations, activations)
    torch_module: str
    onnx_operator: str
    is_smooth: bool = False  # it is nonlinear at a scale of about 1, whereas a kink is scale-invariant
    gain: float = 2.0  # the weight variance times the fan-in that preserves the scale of the activations
    torch_arguments: tuple[str, ...] = ()
    gate_coefficients: tuple[float, float] = (0, 0)  # (a, b) of x sigmoid(a x + b x³), for which ONNX has no operator


def _create_gated_activation(linear: float, cubic: float, torch_module: str, *torch_arguments: str) -> Activation:
    """Return the activation x sigmoid(linear x + cubic x³)."""

    def compute_gate(preactivations: np.ndarray) -> np.ndarray:
        half_factor = linear / 2 + cubic / 2 * preactivations * preactivations if cubic else linear / 2
        gate = np.tanh(preactivations * half_factor)
        gate += 1
        gate *= 0.5
        return gate

    def compute_derivative(preactivations: np.ndarray, activations: np.ndarray) -> np.ndarray:
        gate = compute_gate(preactivations)
        inner_derivative = linear + 3 * cubic * preactivations * preactivations if cubic else linear
        return gate + activations * (1 - gate) * inner_derivative

    return Activation(
        apply=lambda preactivations: preactivations * compute_gate(preactivations),
        compute_derivative=compute_derivative,
        torch_module=torch_module,
        onnx_operator="",
        is_smooth=True,
        torch_arguments=torch_arguments,
        gate_coefficients=(linear, cubic),
    )


ACTIVATIONS = {
    "relu": Activation(
        apply=lambda preactivations: np.maximum(preactivations, 0),
        compute_derivative=lambda preactivations, _: preactivations > 0,
        torch_module="ReLU",
        onnx_operator="Relu",
    ),
    "leaky_relu": Activation(
        apply=lambda preactivations: np.maximum(preactivations, LEAKY_RELU_SLOPE * preactivations),
        compute_derivative=lambda preactivations, _: np.where(preactivations > 0, 1, LEAKY_RELU_SLOPE),
        torch_module="LeakyReLU",
        onnx_operator="LeakyRelu",
    ),
    "tanh": Activation(
        apply=np.tanh,
        compute_derivative=lambda _, activations: 1 - activations**2,
        torch_module="Tanh",
        onnx_operator="Tanh",
        is_smooth=True,
        gain=1.0,
    ),
    "silu": _create_gated_activation(1, 0, "SiLU"),
    "gelu": _create_gated_activation(*GELU_GATE_COEFFICIENTS, "GELU", "tanh"),
}
RELU = ACTIVATIONS["relu"]
