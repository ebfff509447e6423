"""Training of threshold networks. A step function has no gradient, so a tanh of increasing steepness replaces it."""

from typing import NamedTuple

import numpy as np

from netsize.engines import levenberg_marquardt
from netsize.engines.schedule import ADAM_BETAS, ADAM_EPSILON
from netsize.experiments.config import list_trial_seeds
from netsize.nn.architecture import Architecture
from netsize.nn.mlp import get_layers
from netsize.nn.rows import LabeledRows
from netsize.nn.training_config import TrainingConfig
from netsize.preprocessing.scaling import ScaledSplit
from netsize.training.trainer import Trainer

LEARNING_RATE = 0.05
FINAL_STEEPNESS = 30
PRETRAINING_CONFIG = TrainingConfig(optimizer="lm", epochs=30, init="fan_in", activation="tanh")
MAX_PRETRAINING_ROWS = 1500


class ThresholdNets(NamedTuple):
    """The weights of a net for each trial and restart. Each unit's last weight is its bias."""

    hidden: np.ndarray  # [trial, restart, unit, input + 1]
    output: np.ndarray  # [trial, restart, 1, unit + 1]

    def select_net(self, trial_index: int, restart_index: int) -> "ThresholdNets":
        index = (None, None, trial_index, restart_index)
        return ThresholdNets(self.hidden[index], self.output[index])

    def compute_error_rates(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return error_rates[trial, restart] on features[trial, row, input] and labels[trial, row]."""
        preactivations = self.compute_preactivations(_build_design_matrix(features))
        activations = np.where(preactivations >= 0, np.float32(1), np.float32(-1))
        predictions = self.compute_logits(activations)[:, :, 0] >= 0
        return (predictions != labels[:, None]).mean(axis=-1)

    def compute_preactivations(self, design_matrix: np.ndarray) -> np.ndarray:
        """Return preactivations[trial, restart, unit, row] for design_matrix[trial, input + 1, row]."""
        trial_count, restart_count, unit_count, weight_count = self.hidden.shape
        preactivations = self.hidden.reshape(trial_count, -1, weight_count) @ design_matrix
        return preactivations.reshape(trial_count, restart_count, unit_count, -1)

    def compute_logits(self, activations: np.ndarray) -> np.ndarray:
        return self.output[..., :-1] @ activations + self.output[..., -1:]


def initialize_random_nets(
    seeds: list[list[int]], restart_count: int, input_count: int, unit_count: int
) -> ThresholdNets:
    """Draw standard normal weights with zero biases, from one seed for each trial."""
    rngs = [np.random.default_rng(seed) for seed in seeds]
    hidden = np.array([rng.standard_normal((restart_count, unit_count, input_count), np.float32) for rng in rngs])
    output = np.array([rng.standard_normal((restart_count, 1, unit_count), np.float32) for rng in rngs])
    bias_padding = [(0, 0), (0, 0), (0, 0), (0, 1)]
    return ThresholdNets(np.pad(hidden, bias_padding), np.pad(output, bias_padding))


def initialize_fitted_nets(
    seed: int, restart_count: int, features: np.ndarray, labels: np.ndarray, unit_count: int
) -> ThresholdNets:
    """Initialize one trial with tanh nets that Levenberg-Marquardt fits to targets of -1 and 1."""
    rows = LabeledRows(features, np.where(labels, 1, -1)[:, None])
    split = ScaledSplit.from_scaled_rows(rows[:MAX_PRETRAINING_ROWS].astype(np.float32))
    architecture = Architecture(features.shape[1], unit_count, 1, activation="tanh")
    restart_seeds = list_trial_seeds(seed, restart_count)
    trainer = Trainer.initialize_state(architecture, PRETRAINING_CONFIG, [split] * restart_count, restart_seeds)
    trainer = trainer.run_training(levenberg_marquardt)
    hidden, output = get_layers(trainer.state.weights, architecture)
    return ThresholdNets(hidden.mT[None].copy(), output.mT[None].copy())


def train_nets(nets: ThresholdNets, features: np.ndarray, labels: np.ndarray, step_count: int) -> None:
    """Run full-batch Adam on the logistic loss, in place, for features[trial, row, input] and labels[trial, row]."""
    design_matrix = _build_design_matrix(features)
    targets = labels[:, None, None].astype(np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in nets]
    beta1, beta2 = ADAM_BETAS
    for step, steepness in enumerate(np.geomspace(1, FINAL_STEEPNESS, step_count).tolist(), 1):
        gradients = compute_gradients(nets, design_matrix, targets, steepness)
        step_size = LEARNING_RATE / (1 - beta1**step)
        for layer, gradient, (first_moment, second_moment) in zip(nets, gradients, moments, strict=True):
            first_moment += (1 - beta1) * (gradient - first_moment)
            second_moment += (1 - beta2) * (gradient**2 - second_moment)
            layer -= step_size * first_moment / (np.sqrt(second_moment / (1 - beta2**step)) + ADAM_EPSILON)


def compute_gradients(
    nets: ThresholdNets, design_matrix: np.ndarray, targets: np.ndarray, steepness: float
) -> ThresholdNets:
    """Return the gradients of the mean logistic loss. One buffer is reused for all [unit, row] arrays."""
    trial_count, _, row_count = design_matrix.shape
    preactivations = nets._replace(hidden=steepness * nets.hidden).compute_preactivations(design_matrix)
    activations = np.tanh(preactivations, out=preactivations)
    logit_gradients = (np.tanh(nets.compute_logits(activations) / 2) / 2 + (0.5 - targets)) / row_count
    bias_gradients = logit_gradients.sum(axis=-1, keepdims=True)
    output_gradients = np.concatenate([logit_gradients @ activations.mT, bias_gradients], axis=-1)

    squared_activations = np.square(activations, out=activations)
    deltas = np.subtract(1, squared_activations, out=squared_activations)
    deltas *= logit_gradients
    input_products = (deltas.reshape(trial_count, -1, row_count) @ design_matrix.mT).reshape(nets.hidden.shape)
    return ThresholdNets(steepness * nets.output[..., :-1].mT * input_products, output_gradients)


def _build_design_matrix(features: np.ndarray) -> np.ndarray:
    """Append a constant input to features[trial, row, input], and transpose to [trial, input + 1, row]."""
    padded_features = np.pad(features, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return np.ascontiguousarray(padded_features.mT, np.float32)
