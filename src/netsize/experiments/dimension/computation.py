"""Convergence rates on random functions of known smoothness, for nets and for the Bayes-optimal predictor.

The functions are Gaussian processes with a Matérn kernel, so the posterior mean is that predictor.
"""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, cholesky
from sklearn.gaussian_process.kernels import Matern

from netsize.experiments.config import list_trial_seeds
from netsize.experiments.dimension.config import DimensionConfig
from netsize.nn.rows import LabeledRows
from netsize.nn.tasks import REGRESSION
from netsize.nn.training_config import TrainingConfig
from netsize.preprocessing.scaling import Split
from netsize.stats.intervals import compute_mean_interval
from netsize.stats.metric_columns import Tables
from netsize.training.job import train_with_weights
from netsize.training.run_config import RunConfig
from netsize.training.run_set import RunSet
from netsize.training.run_store import RunStore

CASE_COLUMNS = ["smoothness", "inputs"]
VALIDATION_RATIO = 0.25  # additional validation rows for each training row
TEST_ROW_COUNT = 1000
JITTER = 1e-8  # keeps the matrix of a smooth kernel positive definite
HYPERPARAMETERS = [
    {"activation": activation, "weight_decay": weight_decay}
    for activation, weight_decay in product(("relu", "silu"), (0.01, 0.3))
]
LONG_TRAINING_FACTOR = 4  # multiplies the steps, to detect stalled training


def run_job(config: DimensionConfig, store: RunStore, engine: str) -> Tables:
    tables = []
    for input_count, smoothness in product(config.inputs, config.smoothness):
        case = GaussianProcessCase(config, input_count, smoothness, store, engine)
        for size in config.sizes:
            tables.append(case.run_trials(size).assign(inputs=input_count, smoothness=smoothness))
    return {"trials": pd.concat(tables)}


class GaussianProcessCase:
    """The trials of one input count and smoothness. They share their points; each has its own function and noise."""

    def __init__(
        self, config: DimensionConfig, input_count: int, smoothness: float, store: RunStore, engine: str
    ) -> None:
        self.config = config
        self.input_count = input_count
        self.store = store
        self.engine = engine
        self.seeds = list_trial_seeds(config.seed, config.trials)
        point_count = int((1 + VALIDATION_RATIO) * config.sizes[-1]) + TEST_ROW_COUNT
        self.points = np.random.default_rng([10, config.seed, input_count]).random((point_count, input_count))
        self.kernel = Matern(nu=smoothness)(self.points)
        rngs = [np.random.default_rng([11, seed, input_count]) for seed in self.seeds]
        normals = np.array([rng.normal(size=(2, point_count)) for rng in rngs])
        self.true_targets = normals[:, 0] @ cholesky(self.kernel + JITTER * np.eye(point_count))  # [trial, point]
        self.noisy_targets = self.true_targets + config.noise * normals[:, 1]

    def run_trials(self, size: int) -> pd.DataFrame:
        """Train on `size` rows, and select each trial's hyperparameters by validation error."""
        trial_count = len(self.seeds)
        records = np.array([self._train_nets(size, options, range(trial_count)) for options in HYPERPARAMETERS])
        best_indices = np.nan_to_num(records["validation_rmse"], nan=np.inf).argmin(axis=0)
        best_records = records[best_indices, np.arange(trial_count)]
        longer_rmse = np.full(trial_count, np.nan)
        if size == self.config.sizes[-1]:
            for index in np.unique(best_indices):
                trial_indices = np.flatnonzero(best_indices == index)
                longer_records = self._train_nets(size, HYPERPARAMETERS[index], trial_indices, LONG_TRAINING_FACTOR)
                longer_rmse[trial_indices] = longer_records["test_rmse"]
        return pd.DataFrame(
            {
                "size": size,
                "seed": self.seeds,
                "rmse": best_records["test_rmse"],
                "train_rmse": best_records["train_rmse"],
                "longer_rmse": longer_rmse,
                "best_rmse": self.compute_posterior_rmse(size),
            }
        )

    def _train_nets(
        self, size: int, hyperparameters: dict[str, Any], trial_indices: Iterable[int], step_factor: int = 1
    ) -> np.ndarray:
        """Return the run record of each trial in `trial_indices`."""
        training = TrainingConfig.model_validate(hyperparameters | {"steps": step_factor * self.config.steps})
        run_config = RunConfig.from_training_config(training, self.engine)
        architecture = REGRESSION.build_architecture(self.input_count, self.config.width, self.config.depth, training)
        run_sets = [
            RunSet.from_split(run_config, architecture, self._split_rows(size, index), [self.seeds[index]])
            for index in trial_indices
        ]
        return np.array([result.record for result in train_with_weights(run_sets, self.store)])

    def _split_rows(self, size: int, trial_index: int) -> Split[LabeledRows]:
        noisy_rows = LabeledRows(self.points, self.noisy_targets[trial_index, :, None])
        true_rows = LabeledRows(self.points, self.true_targets[trial_index, :, None])
        validation_start = self.config.sizes[-1]
        validation_end = validation_start + int(VALIDATION_RATIO * size)
        return Split(noisy_rows[:size], noisy_rows[validation_start:validation_end], true_rows[-TEST_ROW_COUNT:])

    def compute_posterior_rmse(self, size: int) -> np.ndarray:
        """Return each trial's test RMSE for the posterior mean given `size` rows."""
        factor = cholesky(self.kernel[:size, :size] + self.config.noise**2 * np.eye(size))
        coefficients = cho_solve((factor, False), self.noisy_targets[:, :size].T)
        predictions = self.kernel[-TEST_ROW_COUNT:, :size] @ coefficients
        return np.sqrt(np.square(predictions.T - self.true_targets[:, -TEST_ROW_COUNT:]).mean(axis=1))


def summarize_trials(config: DimensionConfig, raw_tables: Tables, confidence: float) -> Tables:
    """Estimate the rate at which the error falls, and compare it with the minimax rate."""
    trials = raw_tables["trials"].set_index([*CASE_COLUMNS, "seed", "size"]).sort_index()
    centered_log_sizes = np.log(config.sizes) - np.log(config.sizes).mean()

    def average_trials(values: pd.Series, name: str) -> pd.DataFrame:
        interval = compute_mean_interval(values.unstack("seed"), 0, confidence)
        return interval[["mean", "low", "high"]].add_prefix(f"{name}_")

    def fit_rates(error_column: str) -> pd.Series:
        log_errors = np.log(trials[error_column].unstack("size"))
        return log_errors @ -centered_log_sizes / np.square(centered_log_sizes).sum()

    final_trials = trials.xs(config.sizes[-1], level="size")
    columns = [
        average_trials(fit_rates("rmse"), "rate"),
        average_trials(fit_rates("best_rmse"), "best_rate"),
        np.exp(average_trials(np.log(final_trials["rmse"] / final_trials["best_rmse"]), "over_best")),
        np.exp(average_trials(np.log(final_trials["longer_rmse"] / final_trials["rmse"]), "longer")),
        (final_trials["train_rmse"] / config.noise).groupby(CASE_COLUMNS).mean().rename("train_over_noise"),
    ]
    summary = pd.concat(columns, axis=1).reset_index()
    summary["minimax_rate"] = summary["smoothness"] / (2 * summary["smoothness"] + summary["inputs"])
    return {"summary": summary, "trials": trials.reset_index()}
