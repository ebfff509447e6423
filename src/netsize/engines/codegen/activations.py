"""The forward and backward code of each activation. NaN propagates, so that divergence is detected."""

from collections.abc import Callable
from typing import NamedTuple

from netsize.engines.codegen.ir_builder import Value
from netsize.engines.codegen.math_functions import sigmoid, tanh
from netsize.nn.activations import GELU_CUBIC, GELU_SCALE, LEAKY_RELU_SLOPE
from netsize.nn.architecture import Architecture


class ActivationEmitter(NamedTuple):
    """`forward` saves the activation if that determines the derivative, or else the derivative itself."""

    forward: Callable[[Value], tuple[Value, Value]]  # preactivation -> (activation, saved value)
    backward: Callable[[Value, Value], Value]  # (activation gradient, saved value) -> preactivation gradient
    saves_derivative: bool = False


def needs_saved_buffer(architecture: Architecture) -> bool:
    """Return whether the values saved for the backward pass differ from the inputs of the next layer."""
    return architecture.skip or ACTIVATION_EMITTERS[architecture.activation].saves_derivative


def _create_emitter(activate: Callable[[Value], Value], backward: Callable[[Value, Value], Value]) -> ActivationEmitter:
    """Create an emitter that saves the activation itself."""

    def forward(preactivation: Value) -> tuple[Value, Value]:
        activation = activate(preactivation)
        return activation, activation

    return ActivationEmitter(forward, backward)


def _create_gated_emitter(compute_logit: Callable[[Value], tuple[Value, Value | None]]) -> ActivationEmitter:
    """Create the emitter of x sigmoid(g(x)). `compute_logit` returns g(x) and g'(x), with None for a g'(x) of 1."""

    def forward(preactivation: Value) -> tuple[Value, Value]:
        logit, logit_derivative = compute_logit(preactivation)
        gate = sigmoid(logit)
        activation = preactivation * gate
        log_gate_derivative = (1.0 - gate) * logit_derivative if logit_derivative else 1.0 - gate
        return activation, activation.fma(log_gate_derivative, gate)

    return ActivationEmitter(forward, lambda gradient, derivative: gradient * derivative, saves_derivative=True)


def _compute_gelu_logit(x: Value) -> tuple[Value, Value]:
    linear = 2 * GELU_SCALE
    cubic = 2 * GELU_SCALE * GELU_CUBIC
    square = x * x
    return x * square.fma(cubic, linear), square.fma(3 * cubic, linear)


ACTIVATION_EMITTERS = {
    "relu": _create_emitter(
        lambda x: x.clamp_min(0.0), lambda gradient, activation: (activation > 0.0).select(gradient, 0.0)
    ),
    "leaky_relu": _create_emitter(
        lambda x: (x < 0.0).select(x * LEAKY_RELU_SLOPE, x),
        lambda gradient, activation: (activation > 0.0).select(gradient, gradient * LEAKY_RELU_SLOPE),
    ),
    "tanh": _create_emitter(tanh, lambda gradient, activation: gradient * (0.0 - activation).fma(activation, 1.0)),
    "silu": _create_gated_emitter(lambda x: (x, None)),
    "gelu": _create_gated_emitter(_compute_gelu_logit),
}
