"""Derivatives of a net's outputs with respect to its weights and its inputs, in float64."""

import numpy as np

from netsize.nn.activations import ACTIVATIONS
from netsize.nn.architecture import Architecture
from netsize.nn.mlp import get_layers, iterate_hidden_layers


class Jacobians:
    """One forward pass on inputs[row, input], kept for any number of backward passes."""

    def __init__(self, weights: np.ndarray, architecture: Architecture, inputs: np.ndarray) -> None:
        self._architecture = architecture
        self._layers = get_layers(weights.astype(np.float64), architecture)
        self._layer_inputs = [inputs.astype(np.float64)]
        self._activation_derivatives = []
        activation = ACTIVATIONS[architecture.activation]
        for hidden in iterate_hidden_layers(self._layers, architecture, self._layer_inputs[0]):
            derivatives = activation.compute_derivative(hidden.preactivations, hidden.activations)
            self._activation_derivatives.append(derivatives)
            self._layer_inputs.append(hidden.outputs)
        self.outputs = self._layer_inputs[-1] @ self._layers[-1][:-1] + self._layers[-1][-1]  # [row, output]

    def compute_input_jacobian(self, output_index: int) -> np.ndarray:
        """Return [row, input]: the derivatives of one output with respect to the inputs."""
        return self._backpropagate(self._select_output(output_index))[0] @ self._layers[0][:-1].T

    def compute_weight_jacobian(self, output_index: int) -> np.ndarray:
        """Return [parameter, row]: the transposed Jacobian of one output with respect to the weights."""
        jacobian = np.empty((self._architecture.parameter_count, len(self.outputs)))
        deltas = self._backpropagate(self._select_output(output_index))
        start = 0
        for inputs, delta in zip(self._layer_inputs, deltas, strict=True):
            end = start + (inputs.shape[1] + 1) * delta.shape[1]
            block = jacobian[start:end].reshape(-1, *delta.T.shape)
            block[-1] = delta.T
            np.multiply(np.ascontiguousarray(inputs.T)[:, None], block[-1], out=block[:-1])
            start = end
        return jacobian

    def compute_gradient(self, output_gradients: np.ndarray) -> np.ndarray:
        """Return [parameter]: the gradient of the sum of the outputs times output_gradients[row, output]."""
        gradients = []
        for inputs, delta in zip(self._layer_inputs, self._backpropagate(output_gradients), strict=True):
            gradients += [(inputs.T @ delta).ravel(), delta.sum(axis=0)]
        return np.concatenate(gradients)

    def _select_output(self, output_index: int) -> np.ndarray:
        return np.broadcast_to(np.eye(self._architecture.output_count)[output_index], self.outputs.shape)

    def _backpropagate(self, output_gradients: np.ndarray) -> list[np.ndarray]:
        """Return the gradient with respect to each layer's preactivations, from the first layer to the last."""
        deltas = [output_gradients]
        skip_gradient = 0
        for layer, derivatives in zip(self._layers[:0:-1], self._activation_derivatives[::-1], strict=True):
            gradient = deltas[0] @ layer[:-1].T + skip_gradient
            deltas.insert(0, gradient * derivatives)
            skip_gradient = gradient if self._architecture.skip else 0
        return deltas
