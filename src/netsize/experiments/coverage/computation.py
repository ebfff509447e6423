"""Simulated failure rates of each guarantee, on classes whose true errors are known exactly.

The input is uniform on [0, 1], and the label 1[x >= 1/2] is flipped with the Bayes error's probability.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pandas as pd

from netsize.experiments.coverage.config import CoverageCase, CoverageConfig
from netsize.stats.intervals import compute_proportion_interval
from netsize.stats.metric_columns import Tables
from netsize.training.run_store import RunStore

CASE_COLUMNS = list(CoverageCase.model_fields)
SIZES_PER_HALVING = 3
VALUES_PER_BATCH = 200_000


class ClassifierErrors(NamedTuple):
    """Errors of each group of classifiers that label a sample identically. The arrays broadcast to [trial, group]."""

    mistake_counts: np.ndarray  # on the sample
    min_true_errors: np.ndarray
    max_true_errors: np.ndarray


def run_job(config: CoverageConfig, store: RunStore, engine: str) -> Tables:
    records = []
    for case in config.cases:
        guaranteed_size = config.compute_guaranteed_size(case)
        fractions = 0.5 ** np.arange(0, math.log2(guaranteed_size) + 1e-9, 1 / SIZES_PER_HALVING)
        for size in sorted({round(guaranteed_size * fraction) for fraction in fractions}):
            records.append({**case.model_dump(), "guaranteed": guaranteed_size, **simulate_case(config, case, size)})
    return {"failures": pd.DataFrame(records)}


def simulate_case(config: CoverageConfig, case: CoverageCase, size: int) -> dict[str, float]:
    """Count the trials in which the guarantee fails, and find the accuracy that a fraction 1 - eta of them reach."""
    rng = np.random.default_rng([config.seed, size])
    values_per_trial = size if case.classifiers == "network" else config.functions
    batch_size = max(1, VALUES_PER_BATCH // values_per_trial)
    batches = []
    for first_trial in range(0, config.trials, batch_size):
        trial_count = min(batch_size, config.trials - first_trial)
        errors = _sample_errors(rng, case, config.functions, size, trial_count)
        batches.append(compute_worst_case(errors, case, size, config.r))
    worst_cases = np.concatenate(batches)
    return {
        "size": size,
        "trials": len(worst_cases),
        "failures": (worst_cases > case.epsilon).sum(),
        "accuracy": np.quantile(worst_cases, 1 - config.eta, method="higher"),
    }


def compute_worst_case(errors: ClassifierErrors, case: CoverageCase, size: int, r: float) -> np.ndarray:
    """Return, for each trial, the quantity that the theorem bounds by epsilon."""
    mistake_counts, min_true_errors, max_true_errors = errors
    if case.theorem == "1":
        train_errors = mistake_counts / size
        return np.maximum(max_true_errors - train_errors, train_errors - min_true_errors).max(axis=1)
    if case.theorem == "3":  # the theorem covers every minimiser, so take the worst
        is_minimizer = mistake_counts == mistake_counts.min(axis=1, keepdims=True)
        return np.where(is_minimizer, max_true_errors, 0).max(axis=1) - case.bayes_error
    max_mistake_count = math.floor((1 - Fraction(str(r))) * Fraction(str(case.epsilon)) * size)
    return np.where(mistake_counts <= max_mistake_count, max_true_errors, 0).max(axis=1)


def _sample_errors(
    rng: np.random.Generator, case: CoverageCase, classifier_count: int, size: int, trial_count: int
) -> ClassifierErrors:
    if case.classifiers == "grid":
        return sample_grid_errors(rng, classifier_count, case.bayes_error, size, trial_count)
    if case.classifiers == "network":
        return sample_network_errors(rng, case.bayes_error, size, trial_count)
    # The union bound's worst case: each classifier's error is just above epsilon, independently of the others.
    true_errors = np.nextafter(np.full(classifier_count, case.epsilon), 1)
    mistake_counts = rng.binomial(size, case.epsilon, (trial_count, classifier_count))
    return ClassifierErrors(mistake_counts, true_errors, true_errors)


def sample_grid_errors(
    rng: np.random.Generator, classifier_count: int, bayes_error: float, size: int, trial_count: int
) -> ClassifierErrors:
    """Simulate equally spaced thresholds. Only the counts between them matter, so the cost is independent of `size`."""
    thresholds = np.linspace(0, 1, classifier_count)
    bin_counts = rng.multinomial(size, np.diff(thresholds), trial_count)
    is_upper_half = thresholds[1:] + thresholds[:-1] > 1
    positive_counts = rng.binomial(bin_counts, np.where(is_upper_half, 1 - bayes_error, bayes_error))
    true_errors = _compute_true_errors(thresholds, bayes_error)
    return ClassifierErrors(_count_mistakes(positive_counts, bin_counts - positive_counts), true_errors, true_errors)


def sample_network_errors(
    rng: np.random.Generator, bayes_error: float, size: int, trial_count: int
) -> ClassifierErrors:
    """Simulate every network with one input and one hidden unit: any threshold, with either sign."""
    points = np.sort(rng.random((trial_count, size)))
    is_flipped = rng.random(points.shape) < bayes_error
    labels = ((points >= 0.5) ^ is_flipped).astype(np.int32)
    mistake_counts = _count_mistakes(labels, 1 - labels)
    edges = np.pad(points, ((0, 0), (1, 1)), constant_values=(0, 1))
    edge_errors = _compute_true_errors(edges, bayes_error)
    min_errors = _compute_true_errors(np.clip(0.5, edges[:, :-1], edges[:, 1:]), bayes_error)
    max_errors = np.maximum(edge_errors[:, :-1], edge_errors[:, 1:])
    return ClassifierErrors(
        mistake_counts=np.hstack([mistake_counts, size - mistake_counts]),
        min_true_errors=np.hstack([min_errors, 1 - max_errors]),
        max_true_errors=np.hstack([max_errors, 1 - min_errors]),
    )


def _count_mistakes(positive_counts: np.ndarray, negative_counts: np.ndarray) -> np.ndarray:
    """For a threshold at each bin edge, count the positives below it and the negatives above it."""
    changes = (positive_counts - negative_counts).cumsum(axis=1)
    return negative_counts.sum(axis=1, keepdims=True) + np.pad(changes, ((0, 0), (1, 0)))


def _compute_true_errors(thresholds: np.ndarray, bayes_error: float) -> np.ndarray:
    return bayes_error + (1 - 2 * bayes_error) * np.abs(thresholds - 0.5)


def summarize_trials(config: CoverageConfig, raw_tables: Tables, confidence: float) -> Tables:
    """Judge each guarantee at its sample size, and find the smallest size that would have sufficed."""
    curves = raw_tables["failures"].astype({"theorem": str})
    intervals = compute_proportion_interval(curves["failures"], curves["trials"], confidence)
    curves = curves.join(intervals.add_prefix("failure_"))
    cases = [_summarize_case(curve, config.eta) for _, curve in curves.groupby(CASE_COLUMNS, sort=False)]
    return {"summary": pd.concat(cases), "curves": curves}


def _summarize_case(curve: pd.DataFrame, eta: float) -> pd.DataFrame:
    """Return the row of the guaranteed size, with the least size from which every failure rate is at most `eta`."""
    last_failing_size = max(curve.loc[curve["failure_share"] > eta, "size"], default=0)
    sufficient_size = curve.loc[curve["size"] > last_failing_size, "size"].min()
    row = curve.tail(1).drop(columns="size")
    if row["failure_high"].item() <= eta:
        verdict = "holds"
    elif row["failure_low"].item() > eta:
        verdict = "broken"
    else:
        verdict = "too close to call"
    return row.assign(verdict=verdict, enough=sufficient_size, slack=row["guaranteed"] / sufficient_size)
