"""The excess risk of least squares at width d + 1, with and without truncation, as the sample grows."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from netsize import theory
from netsize.data.config import DatasetConfig
from netsize.data.synthetic import generate_rows
from netsize.exceptions import UserError
from netsize.experiments.consistency.config import ConsistencyConfig
from netsize.experiments.least_squares import fit_least_squares
from netsize.nn.architecture import Architecture
from netsize.nn.tasks import REGRESSION
from netsize.stats.intervals import compute_group_medians
from netsize.stats.metric_columns import Tables
from netsize.training.run_store import RunStore

GROUP_COLUMNS = ["problem", "size"]
RELATIVE_TOLERANCE = 1e-6  # a smaller change in risk is rounding error


def run_job(config: ConsistencyConfig, store: RunStore, engine: str) -> Tables:
    trials: list[dict[str, object]] = []
    for problem in config.problems:
        for size in config.sizes:
            trials.extend(_run_trials(config, problem, size, store, engine))
    tents: list[dict[str, object]] = []
    for degrees_of_freedom in dict.fromkeys(problem.student_t for problem in config.problems):
        for size in config.sizes:
            tents.extend(_simulate_tents(config, degrees_of_freedom, size))
    return {"trials": pd.DataFrame(trials), "tents": pd.DataFrame(tents)}


def _run_trials(
    config: ConsistencyConfig, problem: DatasetConfig, size: int, store: RunStore, engine: str
) -> Iterator[dict[str, object]]:
    test_rows = REGRESSION.label_rows(generate_rows(problem, config.seed, "test", config.test_rows))
    targets = REGRESSION.squeeze_targets(test_rows.targets)
    level = config.compute_truncation_level(size)
    architecture = Architecture(problem.inputs, problem.inputs + 1, config.compute_depth(size))
    for net in fit_least_squares(config, problem, size, architecture, store, engine):
        predictions = net.predict(test_rows.features)
        yield {
            "problem": problem.name,
            "size": size,
            "level": level,
            **net.to_record(),
            "raw_risk": np.square(predictions - targets).mean(),
            "truncated_risk": np.square(theory.truncate(predictions, level) - targets).mean(),
            "constant_risk": targets.var(),
            "largest_target": np.abs(targets).max(),
        }


def _simulate_tents(
    config: ConsistencyConfig, degrees_of_freedom: float | None, size: int
) -> Iterator[dict[str, object]]:
    """Fit pure noise on [0, 1] with a tent function through its largest value, and yield each trial's risks.

    Such a tent has a lower training error than the true function, which is 0.
    """
    rng = np.random.default_rng([7, config.seed, size])
    noise_name = f"Student t({degrees_of_freedom:g})" if degrees_of_freedom else "Gaussian"
    for _ in range(config.outlier_trials):
        points = rng.random(size)
        noise = rng.standard_t(degrees_of_freedom, size) if degrees_of_freedom else rng.standard_normal(size)
        heights = np.abs(noise)
        peak = points[heights.argmax()]
        base_width = points[points > peak].min(initial=1) - points[points < peak].max(initial=0)
        yield {
            "noise": noise_name,
            "size": size,
            "raw_risk": compute_tent_risk(base_width, heights.max(), np.inf),
            "truncated_risk": compute_tent_risk(base_width, heights.max(), config.compute_truncation_level(size)),
        }


def compute_tent_risk(base_width: float, height: float, level: float) -> float:
    """Return the integral of a squared tent function, after truncation at `level`."""
    truncated_height = min(level, height)
    return base_width * truncated_height**2 * (1 - 2 * truncated_height / (3 * height))


def summarize_trials(config: ConsistencyConfig, raw_tables: Tables, confidence: float) -> Tables:
    """Tabulate the excess risk by problem and size, with Lemma 7's bound on the failure probability."""
    problem_order = {problem.name: index for index, problem in enumerate(config.problems)}
    trials = raw_tables["trials"].sort_values("problem", key=lambda names: names.map(problem_order), kind="stable")
    flagged_trials = trials.assign(
        helped=trials["truncated_risk"] < (1 - RELATIVE_TOLERANCE) * trials["raw_risk"],
        hurt=trials["truncated_risk"] > (1 + RELATIVE_TOLERANCE) * trials["raw_risk"],
        failed=trials["status"] != "ok",
    )
    groups = flagged_trials.groupby(GROUP_COLUMNS, sort=False)
    summary = groups[["inputs", "depth", "level", "largest_target", "constant_risk"]].first()
    summary["trials"] = groups.size()
    summary = summary.join(groups[["helped", "hurt", "failed"]].sum())
    for risk in ("truncated_risk", "raw_risk"):
        summary = summary.join(compute_group_medians(trials, GROUP_COLUMNS, risk, confidence))
        summary[f"{risk}_mean"] = groups[risk].mean()
    summary = summary.reset_index()
    schedule = summary[["size", "inputs", "depth", "level"]].itertuples(index=False)
    summary["lemma7_log_failure"] = [_compute_log_failure(config.theta, *row) for row in schedule]

    tents = raw_tables["tents"]
    tents = tents.assign(ratio=tents["raw_risk"] / tents["truncated_risk"])
    outliers = compute_group_medians(tents, ["noise", "size"], "ratio", confidence).reset_index()
    return {"summary": summary, "outliers": outliers, "trials": trials}


def _compute_log_failure(theta: float, size: int, input_count: int, depth: int, level: float) -> float:
    try:
        return float(theory.lw_log_failure(size, input_count, depth, level, theta))
    except UserError:  # the lemma requires size**theta >= 2
        return math.nan
