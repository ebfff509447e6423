"""The learning rates and Adam's bias corrections of each epoch."""

import math

import numpy as np

from netsize.engines.stack import NetStack
from netsize.nn.training_config import TrainingConfig

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8


def compute_learning_rates(stack: NetStack, epochs: range) -> np.ndarray:
    """Return float32 learning rates [epoch, net]."""
    epoch_count = stack.epoch_count
    factors = [_compute_schedule_factor(stack.training_config, epoch, epoch_count) for epoch in epochs]
    return np.outer(factors, stack.learning_rates).astype(np.float32)


def _compute_schedule_factor(config: TrainingConfig, epoch: int, epoch_count: int) -> float:
    if config.schedule == "step":
        return config.step_factor ** (epoch // config.step_every)
    if config.schedule == "cosine":
        return (1 + math.cos(math.pi * epoch / epoch_count)) / 2
    return 1.0


def compute_beta_powers(steps_per_epoch: int, epochs: range) -> np.ndarray:
    """Return each beta to the power of the step count before each epoch, [epoch, 2], so any epoch can be the first."""
    return np.array([[beta ** (epoch * steps_per_epoch) for beta in ADAM_BETAS] for epoch in epochs])


def compute_bias_corrections(steps_per_epoch: int, epochs: range) -> np.ndarray:
    """Return float32 factors [epoch, step, 2] for Adam's mean and root mean square.

    They are bitwise those of `OptimizerEmitter.update_bias_corrections`, which multiplies by the betas in each step.
    """
    factors = np.empty((2, len(epochs), 1 + steps_per_epoch))
    factors[..., 0] = compute_beta_powers(steps_per_epoch, epochs).T
    factors[..., 1:] = np.reshape(ADAM_BETAS, (2, 1, 1))
    mean_powers, square_powers = np.cumprod(factors, axis=-1)[..., 1:]
    return np.stack([1 / (1 - mean_powers), 1 / np.sqrt(1 - square_powers)], axis=-1, dtype=np.float32)
