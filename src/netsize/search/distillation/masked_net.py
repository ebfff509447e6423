"""A net whose pruned weights stay at 0 while the fused kernels train it with AdamW.

AdamW divides each step by the gradient's root mean square. A pruned weight gets a mean square so large that its steps
are far below the rounding error of any sum that it enters. So the kernels need no mask, and lose no speed.
"""

import numpy as np

from netsize.engines.stack import Engine, NetStack, TrainState
from netsize.nn.architecture import Architecture
from netsize.nn.mlp import get_layers
from netsize.nn.rows import LabeledRows
from netsize.nn.training_config import TrainingConfig
from netsize.preprocessing.scaling import ScaledSplit

FROZEN_MEAN_SQUARE = 2.0**100
MIN_INPUT_MULTIPLE = 32
MIN_WIDTH = 16
OUTPUT_GAIN = 0.3


class MaskedNet:
    """The net shrinks to its live inputs and units, padded to one of few sizes, since each size needs a kernel.

    Attributes:
        masks: For each layer, [fan_in, fan_out], True for a weight that is not pruned.
        input_indices: The original index of each input that is not padding.
    """

    def __init__(self, architecture: Architecture, output_biases: np.ndarray, rng: np.random.Generator) -> None:
        self.architecture = architecture
        self.masks = [np.ones(shape, bool) for shape in architecture.layer_shapes]
        self.input_indices = np.arange(architecture.input_count)
        self._state = TrainState.from_weights(np.zeros((1, architecture.parameter_count), np.float32))
        self._epoch = 0
        for layer in self.layers:
            layer[:-1] = rng.normal(0, (len(layer) - 1) ** -0.5, layer[:-1].shape)
        self.layers[-1][:-1] *= OUTPUT_GAIN
        self.layers[-1][-1] = output_biases
        self.shrink()

    @property
    def layers(self) -> list[np.ndarray]:
        """Views [fan_in + 1, fan_out] of the weights."""
        return get_layers(self._state.weights[0], self.architecture)

    @property
    def mean_square_gradients(self) -> list[np.ndarray]:
        return get_layers(self._state.moments[0, 1], self.architecture)

    def train_epoch(self, rows: LabeledRows, config: TrainingConfig, learning_rate: float, engine: Engine) -> None:
        """Take one pass over `rows`, whose features are padded to the architecture's input count."""
        self._freeze_pruned_weights()
        stack = NetStack(self.architecture, config, [ScaledSplit.from_scaled_rows(rows)], [learning_rate])
        engine.train_epochs(stack, self._state, range(self._epoch, self._epoch + 1))
        self._epoch += 1

    def _freeze_pruned_weights(self) -> None:
        for layer, mean_squares, mask in zip(self.layers, self.mean_square_gradients, self.masks, strict=True):
            is_pruned = ~mask
            np.copyto(layer[:-1], 0, where=is_pruned)
            np.copyto(mean_squares[:-1], FROZEN_MEAN_SQUARE, where=is_pruned)

    def list_live_indices(self) -> list[np.ndarray]:
        """Return the indices of the live inputs, of each hidden layer's live units, and of all outputs."""
        live_indices = [np.flatnonzero(mask.any(axis=1)) for mask in self.masks]
        return [*live_indices, np.arange(self.architecture.output_count)]

    def shrink(self) -> bool:
        """Drop the dead inputs and units if the rest fits a smaller kernel, and return whether it does."""
        live_indices = self.list_live_indices()
        input_count = len(live_indices[0])
        multiple = max(MIN_INPUT_MULTIPLE, 1 << max(input_count.bit_length() - 2, 0))
        unit_count = max(map(len, live_indices[1:-1]))
        width = max(MIN_WIDTH, 1 << (unit_count - 1).bit_length())
        architecture = self.architecture._replace(input_count=input_count + -input_count % multiple, width=width)
        if architecture == self.architecture:
            return False
        state = TrainState.from_weights(copy_weights(self.layers, live_indices, architecture)[None])
        for index, moment in enumerate(self._state.moments[0]):
            state.moments[0, index] = copy_weights(get_layers(moment, self.architecture), live_indices, architecture)
        masks = [np.zeros(shape, bool) for shape in architecture.layer_shapes]
        for mask, old_mask, rows, columns in zip(masks, self.masks, live_indices, live_indices[1:], strict=False):
            mask[: len(rows), : len(columns)] = old_mask[np.ix_(rows, columns)]
        self.architecture = architecture
        self.masks = masks
        self.input_indices = self.input_indices[live_indices[0]]
        self._state = state
        return True

    def get_masked_layers(self) -> list[np.ndarray]:
        """Return `layers`, with every pruned weight exactly 0."""
        self._freeze_pruned_weights()
        return self.layers


def copy_weights(layers: list[np.ndarray], indices: list[np.ndarray], architecture: Architecture) -> np.ndarray:
    """Return flat weights of `architecture`: the inputs and units `indices` of `layers`, padded with zeros."""
    weights = np.zeros(architecture.parameter_count, np.float32)
    for target, source, rows, columns in zip(
        get_layers(weights, architecture), layers, indices, indices[1:], strict=False
    ):
        target[: len(rows), : len(columns)] = source[np.ix_(rows, columns)]
        target[-1, : len(columns)] = source[-1, columns]
    return weights
