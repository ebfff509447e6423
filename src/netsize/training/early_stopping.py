"""Detection of nets that need no more full steps. Each check is per net, so other nets never change a result."""

import numpy as np

from netsize.engines.stack import VALIDATION, NetStack
from netsize.nn.mlp import get_layers

# On twelve problems, nets whose RMSE stayed this far above their best did not recover as the learning rate annealed.
DEGRADATION_RATIO = 1.04
PLATEAU_PATIENCE_FACTOR = 5
MIN_PATIENCE_EPOCHS = 5
ROUNDING_MARGIN = 1.001  # covers float32 rounding in an upper bound
MAX_SAFE_ACTIVATION = 1e30  # an overflow would become NaN in a later layer


def get_check_epochs(epoch_count: int) -> list[int]:
    """Return the epochs after which nets may stop. They are fixed, so that interruptions cannot move a stop."""
    return sorted({epoch_count * eighths // 8 for eighths in range(1, 7)} - {0})


def find_stop_epochs(stack: NetStack, loss_history: np.ndarray) -> np.ndarray:
    """Return, for each net, the first check epoch at which its validation loss had stopped improving, or 0."""
    stop_epochs = np.zeros(len(loss_history), int)
    patience = stack.training_config.patience
    if not patience or not len(stack.splits[0].validation):
        return stop_epochs
    patience_epochs = max(patience * stack.epoch_count, MIN_PATIENCE_EPOCHS)
    for check_epoch in reversed(get_check_epochs(stack.epoch_count)):
        if not patience_epochs < check_epoch <= loss_history.shape[1]:
            continue
        losses = np.fmin(loss_history[:, :check_epoch, VALIDATION], np.inf)
        best_indices = losses.argmin(axis=1)
        epochs_since_best = check_epoch - 1 - best_indices
        is_recent = np.arange(check_epoch) >= (best_indices[:, None] + check_epoch) // 2
        recent_best_losses = np.where(is_recent, losses, np.inf).min(axis=1)
        has_degraded = recent_best_losses / DEGRADATION_RATIO**2 > losses.min(axis=1)
        has_plateaued = epochs_since_best >= PLATEAU_PATIENCE_FACTOR * patience_epochs
        stop_epochs[(has_degraded & (epochs_since_best >= patience_epochs)) | has_plateaued] = check_epoch
    return stop_epochs


def has_diverged(weights: np.ndarray) -> np.ndarray:
    """Return which nets have a NaN in weights[net, parameter]. It makes every output NaN, and no step removes it."""
    return np.isnan(weights).any(axis=1)


def can_prove_constant(stack: NetStack) -> bool:
    """Return whether `is_permanently_constant` applies to `stack`.

    Only under plain SGD do weights without a gradient shrink towards 0 while biases stay unchanged. Only ReLU without
    skips has layers that are exactly 0 and pass no gradient.
    """
    config = stack.training_config
    if stack.architecture.activation != "relu" or stack.architecture.skip:
        return False
    is_plain_sgd = config.optimizer == "sgd" and not config.momentum
    return is_plain_sgd and max(stack.learning_rates) * max(config.weight_decay, 1) < 1


def is_permanently_constant(stack: NetStack, weights: np.ndarray, input_bounds: np.ndarray) -> np.ndarray:
    """Return which nets' last hidden layer is 0 within input_bounds[net, 2, input], at any amount of weight decay.

    No gradient passes such a layer, so it stays 0, and only the output biases still train.
    """
    hidden_layers = get_layers(weights.astype(np.float64), stack.architecture)[:-1]
    with np.errstate(invalid="ignore", over="ignore"):
        max_terms = (input_bounds[..., None] * hidden_layers[0][:, None, :-1]).max(axis=1)
        is_bounded = np.ones(len(weights), bool)
        for index, layer in enumerate(hidden_layers):
            max_activations = np.maximum(np.maximum(max_terms, 0).sum(axis=1) * ROUNDING_MARGIN + layer[:, -1], 0)
            is_bounded &= (max_activations < MAX_SAFE_ACTIVATION).all(axis=1)
            if index + 1 < len(hidden_layers):
                max_terms = max_activations[..., None] * hidden_layers[index + 1][:, :-1]
    return is_bounded & ~max_activations.any(axis=1) & np.isfinite(weights).all(axis=1)
