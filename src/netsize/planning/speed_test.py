"""Measure this machine's CPU against the cost models, by training on random rows for a fraction of a second."""

import math
from dataclasses import replace
from functools import partial
from itertools import accumulate
from timeit import repeat, timeit

import numpy as np

from netsize.baselines import BoostedTrees
from netsize.nn.architecture import Architecture
from netsize.nn.losses import Link
from netsize.nn.rows import LabeledRows
from netsize.nn.tasks import REGRESSION
from netsize.nn.training_config import TrainingConfig
from netsize.preprocessing.scaling import ScaledSplit, Split, scale_split
from netsize.training import cost_model
from netsize.training.device_selection import select_cpu_engine
from netsize.training.run_config import RunConfig
from netsize.training.run_set import RunSet
from netsize.training.trainer import Trainer

TRIAL_COUNT = 3
TRIAL_SECONDS = 0.05
MAX_TRIAL_ROWS = 4000
MAX_TRIAL_RUNS = 16
# The results of `measure_search_slowdown` on the core that `estimate_search_seconds` is fitted to.
REFERENCE_NET_SLOWDOWN = 2.0
REFERENCE_TREE_SECONDS = 0.105


def measure_slowdown(run_sets: list[RunSet]) -> float:
    """Return the measured time over the cost model's time, for a sample of `run_sets` weighted by cost."""
    cumulative_costs = list(accumulate(map(cost_model.estimate_total_seconds, run_sets)))
    quantiles = (np.arange(TRIAL_COUNT) + 0.5) / TRIAL_COUNT
    indices = np.searchsorted(cumulative_costs, quantiles * cumulative_costs[-1])
    return float(np.mean([_measure_run_set_slowdown(run_sets[index]) for index in indices]))


def measure_search_slowdown() -> float:
    """Return the same ratio for a search, which spends about half its time on nets and half on trees and Python."""
    from threadpoolctl import threadpool_limits

    architecture = Architecture(input_count=16, width=16, depth=3, activation="silu")
    rows = LabeledRows.from_matrix(np.random.default_rng(0).random((MAX_TRIAL_ROWS, 17)), target_count=1)
    split = Split(rows, rows[:0], rows[:0])
    fit_trees = partial(BoostedTrees, scale_split(split, "standard"), REGRESSION, 0, max_iter=30, early_stopping=False)
    fit_trees(max_iter=1)  # imports scikit-learn
    with threadpool_limits(1):
        tree_seconds = timeit(fit_trees, number=TRIAL_COUNT) / TRIAL_COUNT
    run_config = RunConfig.from_training_config(TrainingConfig(batch_size=128, activation="silu"), "cpu")
    net_slowdown = _measure_run_set_slowdown(RunSet.from_split(run_config, architecture, split, [0]))
    return (net_slowdown / REFERENCE_NET_SLOWDOWN + tree_seconds / REFERENCE_TREE_SECONDS) / 2


def _measure_run_set_slowdown(full_run_set: RunSet) -> float:
    row_fraction = min(MAX_TRIAL_ROWS / max(full_run_set.row_counts), 1)
    train_count, validation_count, test_count = (math.ceil(count * row_fraction) for count in full_run_set.row_counts)
    run_set = replace(full_run_set, row_counts=(train_count, validation_count, test_count))
    run_config = run_set.run_config
    run_count = 1
    if run_config.cpu_engine == "cpu":  # the other engines train one net at a time
        run_count = min(len(run_set.runs), cost_model.get_max_stack_runs(full_run_set), MAX_TRIAL_RUNS)
    splits = [_create_random_split(run_set)] * run_count
    trainer = Trainer.initialize_state(run_set.architecture, run_config.training_config, splits, [0] * run_count)
    _, engine = select_cpu_engine(run_config)
    expected_epoch_seconds = cost_model.estimate_epoch_seconds(run_set, run_count)
    epoch_count = max(int(TRIAL_SECONDS / expected_epoch_seconds), 1)
    train_epochs = partial(engine.train_epochs, trainer.stack, trainer.state)
    train_epochs(range(1))  # compiles the kernel
    seconds = min(repeat(lambda: train_epochs(range(epoch_count)), repeat=2, number=1))
    return seconds / (epoch_count * expected_epoch_seconds)


def _create_random_split(run_set: RunSet) -> ScaledSplit:
    architecture = run_set.architecture
    rng = np.random.default_rng(0)
    parts = []
    for row_count in run_set.row_counts:
        features = rng.random((row_count, architecture.input_count), np.float32)
        targets = rng.random((row_count, architecture.target_count), np.float32)
        if architecture.link is Link.SOFTMAX:  # class indices
            targets[:, 0] = rng.integers(architecture.output_count, size=row_count)
        parts.append(LabeledRows(features, targets))
    return ScaledSplit.from_scaled_rows(*parts)
