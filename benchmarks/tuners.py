"""How soon the search reaches the held-out error that FLAML and Optuna reach in a minute, on two cores.

The search was never tuned on these tables. NETSIZE_BENCH_TABLES names the directory with the public files.
"""

import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.contenders import Case
from benchmarks.accuracy.problems import HELD_OUT_PROBLEMS, PROBLEMS, split_rows
from benchmarks.commands import enter_empty_directory
from benchmarks.problem import print_table
from netsize.estimators import NetsizeClassifier, NetsizeRegressor

TIMEOUT_SECONDS = 60
CORE_COUNT = 2
BUDGETS = (0.3, 1)
MAX_CROSS_VALIDATION_ROWS = 5000


def run_flaml(case: Case) -> np.ndarray:
    from flaml import AutoML

    task, metric = ("classification", "log_loss") if case.is_classification else ("regression", "rmse")
    tuner = AutoML(task=task, metric=metric, time_budget=TIMEOUT_SECONDS, n_jobs=CORE_COUNT, seed=0, verbose=0)
    return case.fit_predict(tuner)


def run_optuna(case: Case) -> np.ndarray:
    """Use the default sampler with a trial on each core, and refit the best trial on all rows."""
    import optuna

    features, _ = case.encode_features()
    targets = case.train[case.problem.target]
    folds = 3 if len(features) < MAX_CROSS_VALIDATION_ROWS else ShuffleSplit(1, test_size=0.2, random_state=0)
    scoring = "neg_log_loss" if case.is_classification else "neg_root_mean_squared_error"

    def score_trial(trial: optuna.Trial) -> float:
        model = _suggest_model(trial, case.is_classification)
        return cross_val_score(model, features, targets, cv=folds, scoring=scoring).mean()

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    with threadpool_limits(1):
        study.optimize(score_trial, timeout=TIMEOUT_SECONDS, n_jobs=CORE_COUNT)
        return case.fit_predict(_suggest_model(study.best_trial, case.is_classification))


def _suggest_model(trial: Any, is_classification: bool) -> Any:
    if trial.suggest_categorical("model", ["trees", "net"]) == "trees":
        return _suggest_trees(trial, is_classification)
    return _suggest_mlp(trial, is_classification)


def _suggest_trees(trial: Any, is_classification: bool) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model_class = LGBMClassifier if is_classification else LGBMRegressor
    return model_class(
        n_estimators=trial.suggest_int("trees", 30, 1000, log=True),
        learning_rate=trial.suggest_float("shrinkage", 0.01, 0.3, log=True),
        num_leaves=trial.suggest_int("leaves", 3, 128, log=True),
        min_child_samples=trial.suggest_int("leaf rows", 2, 100, log=True),
        colsample_bytree=trial.suggest_float("columns", 0.2, 1, log=True),
        subsample=trial.suggest_float("rows", 0.5, 1, log=True),
        subsample_freq=1,
        reg_lambda=trial.suggest_float("ridge", 1e-3, 30, log=True),
        verbose=-1,
        n_jobs=1,
        random_state=0,
    )


def _suggest_mlp(trial: Any, is_classification: bool) -> Any:
    width = trial.suggest_int("width", 8, 128, log=True)
    depth = trial.suggest_int("depth", 1, 3, log=True)
    options = {
        "hidden_layer_sizes": [width] * depth,
        "alpha": trial.suggest_float("decay", 1e-5, 10, log=True),
        "learning_rate_init": trial.suggest_float("rate", 3e-4, 3e-2, log=True),
        "random_state": 0,
    }
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    if is_classification:  # its early stopping uses accuracy, which gives poor probabilities
        return make_pipeline(encoder, MLPClassifier(**options))
    regressor = make_pipeline(encoder, MLPRegressor(early_stopping=True, **options))
    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


def run_search(case: Case, budget: float) -> np.ndarray:
    estimator_class = NetsizeClassifier if case.is_classification else NetsizeRegressor
    return case.fit_predict(estimator_class(budget=budget, tolerance=0, n_jobs=CORE_COUNT))


def measure_contender(contender: Callable[[Case], np.ndarray], case: Case) -> tuple[float, float]:
    """Return the held-out error and the wall seconds."""
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        error = case.compute_error(contender(case))
    return error, time.perf_counter() - start_time


def compare_tuners(name: str, frame: pd.DataFrame) -> dict[str, str]:
    case = Case(PROBLEMS[name], *split_rows(frame, 0))
    flaml_error, _ = measure_contender(run_flaml, case)
    optuna_error, _ = measure_contender(run_optuna, case)
    row = {"table": name, "flaml": f"{flaml_error:.4g}", "optuna": f"{optuna_error:.4g}"}
    for budget in BUDGETS:
        contender = partial(run_search, budget=budget)
        _, first_seconds = measure_contender(contender, case)
        error, seconds = measure_contender(contender, case)
        error_ratio = error / min(flaml_error, optuna_error)
        row[f"budget {budget}"] = f"{error_ratio:.3f} in {seconds:.0f} s ({first_seconds:.0f})"
    return row


def benchmark_tuners() -> None:
    table_directory = Path(os.environ.get("NETSIZE_BENCH_TABLES", ".")).resolve()
    names = [name for name, problem in PROBLEMS.items() if name in HELD_OUT_PROBLEMS and problem.kind != "simulator"]
    with enter_empty_directory():
        rows = [compare_tuners(name, PROBLEMS[name].load_table(table_directory)) for name in names]
    title = f"The tuners' errors after {TIMEOUT_SECONDS} s, and netsize's over the lower one (target: 1 in 12 s)"
    print_table(f"{title}. In brackets, the seconds of a first fit, which compiles", rows)
