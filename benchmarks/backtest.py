"""Backtest the learning-curve forecast: predict the error on a whole table from a quarter of it.

The forecast is that of the command on a quarter of the rows. It is scored on the change in its model's error from that
quarter to the whole table, measured on the whole table's test rows.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.backtest_problems import DEVELOPMENT_PROBLEMS, REPORTED_PROBLEMS, build_datasets
from netsize.config.fit_config import build_fit_config
from netsize.config.loading import parse_study
from netsize.data.config import DatasetConfig
from netsize.data.prepare import prepare_dataset
from netsize.data.table import load_frame
from netsize.nn.tasks import REGRESSION
from netsize.search.candidates import NET
from netsize.search.fit_config import get_default_search_options
from netsize.search.folds import Fold, FoldSplitter
from netsize.search.learning_curve import measure_learning_curves, submit_subset_refits
from netsize.search.net_training import FitContext
from netsize.search.pareto import select_best_baselines, select_candidate
from netsize.search.refit import RefitResult, Refitter
from netsize.search.search_result import run_search
from netsize.search.thread_pool import ThreadPool, create_thread_pool
from netsize.stats.scaling_law import MAX_ROW_FACTOR, LearningCurve, fit_learning_curve
from netsize.training.run_store import RunStore

STEEP_ERROR_RATIO = 0.85  # a curve is steep if the whole table's error over the quarter's is below this
NAIVE_FORECASTS = {"no change": 1.0, "always 5% better": 0.95}


def measure_dataset(dataset: DatasetConfig, directory: Path, pool: ThreadPool) -> Iterator[dict[str, Any]]:
    """Yield, for the net and the best baseline, the quarter's learning curve and the actual error ratio."""
    frame = pd.DataFrame(load_frame(dataset, None))
    quarter_file = directory / "quarter.parquet"
    frame.sample(frac=1 / MAX_ROW_FACTOR, random_state=0).to_parquet(quarter_file)
    raw_study = {"name": "t", "datasets": [dataset.model_dump(exclude_unset=True)], "seeds": 1, "answer": {}}
    study = parse_study(raw_study | get_default_search_options(len(frame) // MAX_ROW_FACTOR))
    full_data = prepare_dataset(dataset, ["all"], [0], study.split)
    quarter_data = prepare_dataset(dataset.model_copy(update={"path": str(quarter_file)}), ["all"], [0], study.split)

    config = build_fit_config(study, quarter_data.info)
    context = FitContext(config.method, RunStore(directory / "store"), pool)
    search_result = run_search(quarter_data, config, context)
    candidate, _ = select_candidate(search_result.candidates, REGRESSION, config.tolerance, None)
    baseline_errors = select_best_baselines(search_result.candidates, REGRESSION)
    baselines = [min(baseline_errors, key=baseline_errors.__getitem__)]
    refitter = Refitter(quarter_data, candidate, search_result.teacher_weights, context)
    test_folds = FoldSplitter(quarter_data, study.split).get_test_folds()
    test_futures = [refitter.submit(fold, baselines) for fold in test_folds]
    subset_futures = submit_subset_refits(refitter, test_folds, baselines)

    if candidate.input_count == quarter_data.info.feature_count:  # the quarter may lack a rare category's feature
        candidate = candidate._replace(input_count=full_data.info.feature_count)
    full_refitter = replace(refitter, data=full_data, candidate=candidate)
    full_fold = FoldSplitter(full_data, study.split).get_test_folds()[0]
    quarters = np.array_split(full_fold.train, MAX_ROW_FACTOR)[:2]
    quarter_futures = [full_refitter.submit(Fold(indices, full_fold.held_out), baselines) for indices in quarters]
    full_future = full_refitter.submit(full_fold, baselines, MAX_ROW_FACTOR)

    test_fits = [future.result() for future in test_futures]
    for name, curve in measure_learning_curves(subset_futures, test_fits, REGRESSION).items():
        quarter_rmse = np.mean([_compute_rmse(future, name) for future in quarter_futures])
        yield {
            "rows": full_data.info.row_count,
            "model": name,
            "curve": {"sizes": curve.sizes.tolist(), "rmse": curve.rmse.tolist(), "noise": curve.noise.tolist()},
            "actual": _compute_rmse(full_future, name) / quarter_rmse,
        }


def _compute_rmse(future: Future[RefitResult], model_name: str) -> float:
    return float(REGRESSION.compute_error(future.result().held_out.compute_residuals(model_name, REGRESSION)))


def compute_forecasts(cases: list[dict[str, Any]]) -> pd.DataFrame:
    """Add each case's forecast error ratio for four times the rows. A curve that is too short gets none."""
    table = pd.DataFrame(cases).drop(columns="curve")
    for index, case in enumerate(cases):
        curve = LearningCurve(**{name: np.array(values) for name, values in case["curve"].items()})
        law = fit_learning_curve(curve, is_net=case["model"] == NET)
        if law:
            table.loc[index, ["forecast", "low", "high"]] = law.forecast_rmse(MAX_ROW_FACTOR) / curve.rmse[-1]
    return table


def score_forecasts(table: pd.DataFrame) -> pd.DataFrame:
    table = table.dropna()
    subsets = {
        "all": table,
        "nets": table[table["model"] == NET],
        "baselines": table[table["model"] != NET],
        "steep": table[table["actual"] < STEEP_ERROR_RATIO],
    }
    rows = {}
    for subset_name, cases in subsets.items():
        forecasts = {"forecast": cases["forecast"]} | NAIVE_FORECASTS
        scores = {name: (forecast / cases["actual"] - 1).abs().median() for name, forecast in forecasts.items()}
        scores["covered"] = cases["actual"].between(cases["low"], cases["high"]).mean()
        scores["half-width"] = ((cases["high"] - cases["low"]) / 2 / cases["forecast"]).median()
        rows[subset_name] = {"cases": len(cases)} | {name: f"{score:.1%}" for name, score in scores.items()}
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, help="the directory with the public tables; without it they are omitted")
    parser.add_argument("--development", action="store_true", help="use the problems on which the law may be tuned")
    parser.add_argument("--curves", type=Path, help="a JSON file that caches the measured curves between runs")
    parser.add_argument("--cores", type=int, default=1)
    options = parser.parse_args()
    measurements = {}
    if options.curves and options.curves.exists():
        measurements = json.loads(options.curves.read_text())
    problems = DEVELOPMENT_PROBLEMS if options.development else REPORTED_PROBLEMS
    with tempfile.TemporaryDirectory() as directory, create_thread_pool(options.cores) as pool:
        datasets = build_datasets(problems, options.tables, Path(directory))
        for name, dataset in datasets.items():
            if name not in measurements:
                measurements[name] = list(measure_dataset(dataset, Path(directory), pool))
                if options.curves:
                    options.curves.write_text(json.dumps(measurements))
    table = compute_forecasts([{"problem": name} | case for name in datasets for case in measurements[name]])
    print(table.to_markdown(index=False, floatfmt=".3f"), score_forecasts(table).to_markdown(), sep="\n\n")


if __name__ == "__main__":
    main()
