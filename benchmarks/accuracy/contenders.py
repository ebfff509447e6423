"""The compared models. Each fits the training rows, and predicts test values or the sorted classes' probabilities."""

import os
import resource
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.problems import Problem
from netsize import NetsizeClassifier, NetsizeRegressor
from netsize.baselines import count_tree_bytes

MAX_REALMLP_ROWS = 5000
KERNEL_TUNING_ROWS = 500


class Case(NamedTuple):
    problem: Problem
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def is_classification(self) -> bool:
        return self.problem.kind == "labels"

    @property
    def classes(self) -> np.ndarray:
        return np.unique(self.train[self.problem.target])

    def encode_features(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the training and test features, with shared categories and plain column names."""
        features = pd.concat([self.train, self.test]).drop(columns=self.problem.target)
        has_values = features[: len(self.train)].notna().any()  # scikit-learn's trees fail on an empty column
        features = features.loc[:, has_values]
        features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
        features.columns = [f"x{index}" for index in range(features.shape[1])]
        return features[: len(self.train)], features[len(self.train) :]

    def fit_predict(self, model: Any) -> np.ndarray:
        train_features, test_features = self.encode_features()
        model.fit(train_features, self.train[self.problem.target])
        return model.predict_proba(test_features) if self.is_classification else model.predict(test_features)

    def compute_error(self, predictions: np.ndarray) -> float:
        targets = self.test[self.problem.target]
        if self.is_classification:
            return log_loss(targets, predictions, labels=self.classes)
        return root_mean_squared_error(targets, predictions)


class ContenderResult(NamedTuple):
    predictions: np.ndarray
    measurements: dict[str, float]  # such as the model's bytes


Contender = Callable[[Case], ContenderResult]


def measure_contender(contender: Contender, case: Case) -> dict[str, float]:
    start_time = time.process_time()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        predictions, measurements = contender(case)
    seconds = time.process_time() - start_time
    return {"error": case.compute_error(predictions), "seconds": seconds} | measurements


def run_lightgbm(case: Case) -> ContenderResult:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model_class = LGBMClassifier if case.is_classification else LGBMRegressor
    model = model_class(verbose=-1, n_jobs=1)
    predictions = case.fit_predict(model)
    leaf_counts = [tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"]]
    return ContenderResult(predictions, {"bytes": count_tree_bytes(leaf_counts)})


def run_scikit_learn_trees(case: Case) -> ContenderResult:
    model_class = HistGradientBoostingClassifier if case.is_classification else HistGradientBoostingRegressor
    model = model_class(random_state=0)
    predictions = case.fit_predict(model)
    leaf_counts = [tree.get_n_leaf_nodes() for trees in model._predictors for tree in trees]
    return ContenderResult(predictions, {"bytes": count_tree_bytes(leaf_counts)})


def run_realmlp(case: Case) -> ContenderResult:
    from pytabkit import RealMLP_TD_Regressor

    medians = case.train.median(numeric_only=True)  # RealMLP rejects missing values
    imputed_case = Case(case.problem, case.train.fillna(medians), case.test.fillna(medians))
    model = RealMLP_TD_Regressor(device="cpu", n_threads=1, random_state=0)
    predictions = imputed_case.fit_predict(model)
    parameter_count = sum(tensor.numel() for tensor in model.alg_interface_.model.parameters())
    return ContenderResult(predictions, {"parameters": parameter_count})


def run_lbfgs_mlp(case: Case) -> ContenderResult:
    """Disable scikit-learn's and SciPy's tolerances, so that training ends at no progress or at 15,000 steps."""

    def minimize_without_tolerance(*arguments: Any, options: dict[str, Any], **keywords: Any) -> Any:
        return minimize(*arguments, options=options | {"ftol": 0}, **keywords)

    net = MLPRegressor(hidden_layer_sizes=(16, 16), activation="tanh", solver="lbfgs", random_state=0)
    net.set_params(tol=0, max_iter=15_000)
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), net), transformer=StandardScaler())
    with mock.patch("scipy.optimize.minimize", minimize_without_tolerance):
        return ContenderResult(case.fit_predict(model), {})


def run_gaussian_process(case: Case) -> ContenderResult:
    """Tune a length scale for each feature on a subset of the rows, then fit on all rows."""
    feature_count = case.train.shape[1] - 1
    kernel = kernels.ConstantKernel() * kernels.RBF([1.0] * feature_count) + kernels.WhiteKernel(1e-2, (1e-8, 1))
    regressor = GaussianProcessRegressor(kernel, normalize_y=True)
    model = make_pipeline(StandardScaler(), regressor)
    case._replace(train=case.train[:KERNEL_TUNING_ROWS]).fit_predict(model)
    regressor.set_params(kernel=regressor.kernel_, optimizer=None)
    return ContenderResult(case.fit_predict(model), {})


def run_estimator(case: Case, **options: Any) -> ContenderResult:
    """Give the estimator the columns as they are, since it reads dates and identifiers itself."""
    estimator_class = NetsizeClassifier if case.is_classification else NetsizeRegressor
    target = case.problem.target
    estimator = estimator_class(n_jobs=1, **options).fit(case.train.drop(columns=target), case.train[target])
    predict = estimator.predict_proba if case.is_classification else estimator.predict
    return ContenderResult(predict(case.test.drop(columns=target)), {"bytes": estimator.model_.bytes})


def run_command(case: Case, checkout: Path, directory: Path) -> ContenderResult:
    """Run `netsize run` from `checkout` with no option but the task. `directory` keeps the rows and the results."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}

    def run_netsize(*arguments: str) -> str:
        command = [sys.executable, "-m", "netsize", *arguments]
        return subprocess.check_output(command, cwd=directory, env=environment, text=True)

    shutil.rmtree(directory, ignore_errors=True)  # an interrupted fit would resume, and understate the time
    directory.mkdir(parents=True)
    case.train.to_csv(directory / "given.csv", index=False)
    case.test.to_csv(directory / "new.csv", index=False)
    task_options = ["--task", "classification" if case.is_classification else "regression"]
    start_seconds = _get_child_cpu_seconds()
    run_netsize("run", "given.csv", "--target", case.problem.target, "--out", "out", *task_options)
    measurements = {"seconds": _get_child_cpu_seconds() - start_seconds}
    answer = pd.read_csv(directory / "out/tables/answer.csv").iloc[0]
    measurements |= {key: float(answer[key]) for key in ("bytes", "parameters", "width", "depth") if key in answer}
    metric = "log_loss" if case.is_classification else "rmse"
    measurements |= {f"reported{suffix}": answer[metric + suffix] for suffix in ("", "_low", "_high")}
    measurements["reported_row_ratio"] = float(answer["test_rows"] / len(case.test))
    predictions = pd.read_csv(StringIO(run_netsize("predict", "out", "new.csv")))
    columns = [f"probability_{label}" for label in case.classes] if case.is_classification else "prediction"
    return ContenderResult(predictions[columns].to_numpy(), measurements)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def select_peers(case: Case) -> dict[str, Contender]:
    if case.problem.kind == "simulator":
        return {"lbfgs": run_lbfgs_mlp, "gaussian": run_gaussian_process}
    peers = {"lightgbm": run_lightgbm, "scikit_learn_trees": run_scikit_learn_trees}
    if case.problem.kind == "numbers" and len(case.train) + len(case.test) <= MAX_REALMLP_ROWS:
        peers["realmlp"] = run_realmlp
    return peers
