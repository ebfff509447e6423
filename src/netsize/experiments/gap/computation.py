"""The sample size that threshold networks need, compared with the sizes that the bounds require.

The Bayes rule of each problem is itself a threshold network.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from netsize import theory
from netsize.data.config import DatasetConfig
from netsize.data.synthetic import generate_rows
from netsize.experiments.config import list_trial_seeds
from netsize.experiments.gap.config import GapConfig
from netsize.experiments.gap.threshold_nets import initialize_fitted_nets, initialize_random_nets, train_nets
from netsize.experiments.targets import polygon
from netsize.stats.intervals import compute_proportion_interval
from netsize.stats.metric_columns import Tables
from netsize.theory.guarantees import THEOREM_1, THEOREM_3
from netsize.training.run_store import RunStore

PROBLEM_COLUMNS = ["bayes_error", "inputs", "hidden"]
TARGET_FUNCTION = f"{polygon.__module__}:{polygon.__name__}"
STOP_FRACTION = 0.2  # larger sizes are skipped once the failure rate is at most this fraction of eta
RETRY_FRACTION = 0.4  # a trial is retried if its excess training error is over this fraction of epsilon
ACTIVATIONS_PER_BATCH = 150_000  # so that they fit in the processor's cache


def run_job(config: GapConfig, store: RunStore, engine: str) -> Tables:
    tables: list[pd.DataFrame] = []
    for input_count, unit_count, bayes_error in product(config.inputs, config.hidden, config.bayes_errors):
        tables.extend(_run_increasing_sizes(config, input_count, unit_count, bayes_error))
    return {"trials": pd.concat(tables)}


def _run_increasing_sizes(
    config: GapConfig, input_count: int, unit_count: int, bayes_error: float
) -> Iterator[pd.DataFrame]:
    """Yield the trials of each sample size, until failures are rare."""
    problem = DatasetConfig(
        name="polygon", function=TARGET_FUNCTION, inputs=input_count, box=(-1, 1), parameters={"sides": unit_count}
    )
    test_rows = generate_rows(problem, config.seed, "test", config.test_rows)
    seeds = list_trial_seeds(config.seed, config.trials)
    for size in config.sizes:
        batch_size = max(1, ACTIVATIONS_PER_BATCH // (size * unit_count * config.restarts))
        batches = [
            _run_trials(config, problem, unit_count, bayes_error, size, seeds[start : start + batch_size], test_rows)
            for start in range(0, len(seeds), batch_size)
        ]
        trials = pd.concat(batches)
        trials["success"] = trials["error"] <= bayes_error + config.epsilon
        yield trials
        if (~trials["success"]).mean() <= STOP_FRACTION * config.eta:
            return


def _run_trials(
    config: GapConfig,
    problem: DatasetConfig,
    unit_count: int,
    bayes_error: float,
    size: int,
    seeds: list[int],
    test_rows: np.ndarray,
) -> pd.DataFrame:
    rows = np.array([generate_rows(problem, seed, "train", size) for seed in seeds])
    is_flipped = np.array([np.random.default_rng([4, seed]).random(size) < bayes_error for seed in seeds])
    features = rows[..., :-1]
    labels = rows[..., -1].astype(bool) ^ is_flipped
    bayes_train_errors = is_flipped.mean(axis=1)
    nets = initialize_random_nets([[5, seed] for seed in seeds], config.restarts, problem.inputs, unit_count)
    train_nets(nets, features, labels, config.steps)
    train_errors = nets.compute_error_rates(features, labels)

    # A net that fits its sample clearly worse than the Bayes rule is not a minimiser, so its trial is retried.
    needs_retry = train_errors.min(axis=1) > bayes_train_errors + RETRY_FRACTION * config.epsilon
    for index in np.flatnonzero(needs_retry):
        retry_nets = initialize_fitted_nets(seeds[index], config.restarts, features[index], labels[index], unit_count)
        train_nets(retry_nets, features[[index]], labels[[index]], config.steps)
        [retry_errors] = retry_nets.compute_error_rates(features[[index]], labels[[index]])
        if retry_errors.min() < train_errors[index].min():
            nets.hidden[index] = retry_nets.hidden[0]
            nets.output[index] = retry_nets.output[0]
            train_errors[index] = retry_errors

    disagreements = np.empty(len(seeds))  # with the Bayes rule
    for trial_index, restart_index in enumerate(train_errors.argmin(axis=1)):
        net = nets.select_net(trial_index, restart_index)
        disagreements[trial_index] = net.compute_error_rates(test_rows[None, :, :-1], test_rows[None, :, -1]).item()
    return pd.DataFrame(
        {
            "inputs": problem.inputs,
            "hidden": unit_count,
            "bayes_error": bayes_error,
            "size": size,
            "seed": seeds,
            "train_error": train_errors.min(axis=1),
            "bayes_rule_train_error": bayes_train_errors,
            "error": bayes_error + (1 - 2 * bayes_error) * disagreements,
        }
    )


def summarize_trials(config: GapConfig, raw_tables: Tables, confidence: float) -> Tables:
    trials = raw_tables["trials"].sort_values([*PROBLEM_COLUMNS, "size", "seed"])
    # A minimiser fits its sample at least as well as the Bayes rule does, so a net this far behind is stuck.
    is_stuck = trials["train_error"] > trials["bayes_rule_train_error"] + config.epsilon / 2
    groups = trials.assign(stuck=is_stuck).groupby([*PROBLEM_COLUMNS, "size"], as_index=False)
    curves = groups.agg(
        trials=("seed", "size"),
        successes=("success", "sum"),
        stuck_share=("stuck", "mean"),
        error_median=("error", "median"),
    )
    intervals = compute_proportion_interval(curves["successes"], curves["trials"], confidence)
    curves = curves.join(intervals.add_prefix("success_"))

    estimates = []
    bound_records: list[dict[str, object]] = []
    for group_key, curve in curves.groupby(PROBLEM_COLUMNS):
        problem = dict(zip(PROBLEM_COLUMNS, group_key, strict=True))
        estimate = estimate_required_size(curve, config.eta)
        estimates.append(problem | estimate)
        bound_records.extend(_list_bounds(config, problem, estimate["needed"]))
    bounds = pd.DataFrame(bound_records)
    proven_bounds = bounds[bounds["status"] == "proven"]
    best_bounds = proven_bounds.sort_values("samples", kind="stable").drop_duplicates(PROBLEM_COLUMNS)
    best_bounds = best_bounds[[*PROBLEM_COLUMNS, "bound", "samples", "ratio"]]
    summary = pd.DataFrame(estimates).merge(best_bounds, on=PROBLEM_COLUMNS)
    return {"summary": summary, "bounds": bounds, "curves": curves, "trials": trials}


def estimate_required_size(curve: pd.DataFrame, eta: float) -> dict[str, float]:
    """Find the first size at which a fraction 1 - `eta` of the trials succeed, or NaN if no size does.

    Its interval runs from the last smaller size shown to be insufficient to the first shown to be sufficient.
    """
    sizes = curve["size"]
    required_rate = round(1 - eta, 12)
    required_size = sizes[curve["success_share"] >= required_rate].min()
    is_larger = sizes > required_size  # all False for NaN
    stuck_fraction = curve.loc[~is_larger, "stuck_share"].iloc[-1]
    return {
        "needed": required_size,
        "needed_low": sizes[(curve["success_high"] < required_rate) & ~is_larger].max(),
        "needed_high": sizes[curve["success_low"] >= required_rate].min(),
        "stuck_share": stuck_fraction,
        "trainer_limited": stuck_fraction > eta,
    }


def _list_bounds(config: GapConfig, problem: dict[str, Any], required_size: float) -> Iterator[dict[str, object]]:
    """Yield every bound that guarantees an error within epsilon of the Bayes error."""

    def list_guarantees(epsilon: float) -> list[theory.Guarantee]:
        question = theory.Question(epsilon=epsilon, eta=config.eta, r=config.r, p0=problem["bayes_error"])
        return theory.threshold_guarantees(problem["inputs"], problem["hidden"], question)

    # Theorem 1 must cover both the trained net and the best net, so it is solved for epsilon / 2.
    guarantees = [guarantee for guarantee in list_guarantees(config.epsilon / 2) if guarantee.bound == THEOREM_1]
    is_noiseless = not problem["bayes_error"]
    for guarantee in list_guarantees(config.epsilon):
        if guarantee.bound == THEOREM_3 or (is_noiseless and guarantee.bound != THEOREM_1):
            guarantees.append(guarantee)
    for guarantee in guarantees:
        if guarantee.samples:
            sample_count = float(guarantee.samples)  # Lemma 1's size can overflow an int64 column
            yield problem | {
                "bound": guarantee.bound,
                "method": guarantee.method,
                "status": guarantee.status,
                "default": guarantee.default,
                "samples": sample_count,
                "ratio": sample_count / required_size,
            }
