"""Report sentences that the least-squares experiments share."""

import pandas as pd

from netsize.experiments.least_squares_config import LeastSquaresConfig
from netsize.reporting.formatting import format_count


def describe_failed_fits(summary: pd.DataFrame) -> list[str]:
    failed_count = summary["failed"].sum()
    if not failed_count:
        return []
    return [f"In {format_count(failed_count, 'trial')} even the best restart collapsed or diverged. They are counted."]


def describe_theory_mismatch(config: LeastSquaresConfig) -> list[str]:
    if config.is_plain_relu:
        return []
    units = f"{config.training.activation} units"
    if config.training.skip:
        units += " and skip connections"
    return [f"These nets have {units}. The theory is about plain ReLU nets, so its bounds need not hold for them."]


def describe_fitting(config: LeastSquaresConfig) -> str:
    training = config.training
    duration = f"{training.epochs:,} epochs" if training.epochs else f"at least {training.steps:,} steps"
    batch = "full batch" if training.batch_size == "all" else f"batch size {training.batch_size}"
    initialization = "near the identity" if config.start == "near_identity" else f"by `init: {training.init}`"
    learning_rates = " or ".join(map(str, training.learning_rate))
    return (
        f"Each of {config.trials} trials draws its own sample and keeps the weights with the least training error "
        f"over {format_count(config.restarts, 'restart')} and all epochs. Nets have no output bias, are initialized "
        f"{initialization}, and train by {training.optimizer} for {duration}, {batch}, {training.schedule} "
        f"schedule from a learning rate of {learning_rates}, weight decay {training.weight_decay:g}. "
        "Medians have exact intervals from order statistics."
    )
