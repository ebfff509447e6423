"""Compare Levenberg-Marquardt with the torch-levenberg-marquardt package and scikit-learn's L-BFGS, on one core."""

import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch_levenberg_marquardt
from sklearn.metrics import root_mean_squared_error

from benchmarks.accuracy.contenders import Case, run_lbfgs_mlp
from benchmarks.accuracy.problems import PROBLEMS, split_rows
from benchmarks.problem import measure_min_seconds, print_table
from netsize.estimators import NetsizeRegressor

INPUT_COUNT = 6
WIDTH = 16
DEPTH = 2
ROW_COUNT = 2000
ITERATION_COUNT = 30
EPOCH_COUNTS = (10, 15, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640)


def _create_regressor(epoch_count: int) -> NetsizeRegressor:
    return NetsizeRegressor(WIDTH, DEPTH, optimizer="lm", activation="tanh", epochs=epoch_count)


def _fit_netsize(features: np.ndarray, targets: np.ndarray) -> float:
    """Return the training RMSE after ITERATION_COUNT iterations."""
    return root_mean_squared_error(targets, _create_regressor(ITERATION_COUNT).fit(features, targets).predict(features))


def _fit_peer(features: np.ndarray, targets: np.ndarray, dtype: torch.dtype) -> float:
    """Return the training RMSE after ITERATION_COUNT iterations of the package's fastest solver."""
    torch.manual_seed(0)
    hidden = [torch.nn.Linear(INPUT_COUNT, WIDTH), torch.nn.Tanh(), torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()]
    net = torch.nn.Sequential(*hidden, torch.nn.Linear(WIDTH, 1)).to(dtype)
    trainer = torch_levenberg_marquardt.training.LevenbergMarquardtModule(net, solve_method="cholesky")
    feature_tensor = torch.tensor(features, dtype=dtype)
    target_tensor = torch.tensor(targets[:, None], dtype=dtype)
    for _ in range(ITERATION_COUNT):
        trainer.training_step(feature_tensor, target_tensor)
    return root_mean_squared_error(targets, net(feature_tensor).detach())


def benchmark_iterations() -> None:
    features = np.random.default_rng(0).normal(size=(ROW_COUNT, INPUT_COUNT))
    targets = np.sin(features[:, 0] * features[:, 1]) + np.cos(features[:, 2:].sum(axis=1) / 2)
    fits = {"netsize": partial(_fit_netsize, features, targets)}
    for dtype in (torch.float32, torch.float64):
        fits[f"the package, {dtype}"] = partial(_fit_peer, features, targets, dtype)
    rows = []
    for name, fit in fits.items():
        milliseconds = measure_min_seconds(fit, 2) / ITERATION_COUNT * 1000
        rows.append({"implementation": name, "ms": f"{milliseconds:.1f}", "training RMSE": f"{fit():.3g}"})
    title = f"The mean of {ITERATION_COUNT} iterations on {ROW_COUNT:,} rows, with 401 parameters"
    print_table(f"{title} (target: twice as fast as float64)", rows)


def measure_time_to_lbfgs_error(problem_name: str) -> dict[str, str]:
    """Return a table row with the time that netsize takes to reach the final test error of L-BFGS."""
    problem = PROBLEMS[problem_name]
    case = Case(problem, *split_rows(problem.load_table(Path()), 0))
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        lbfgs_error = case.compute_error(run_lbfgs_mlp(case).predictions)
    lbfgs_seconds = time.perf_counter() - start_time
    row = {"simulator": problem_name, "L-BFGS's seconds": f"{lbfgs_seconds:.1f}"}
    for epoch_count in EPOCH_COUNTS:
        start_time = time.perf_counter()
        if case.compute_error(case.fit_predict(_create_regressor(epoch_count))) <= lbfgs_error:
            seconds = time.perf_counter() - start_time
            ratio = seconds / lbfgs_seconds
            return row | {"iterations": str(epoch_count), "seconds": f"{seconds:.2f}", "ratio": f"{ratio:.2f}"}
    return row | {"iterations": f"over {EPOCH_COUNTS[-1]}"}


if __name__ == "__main__":
    benchmark_iterations()
    rows = [measure_time_to_lbfgs_error(name) for name, problem in PROBLEMS.items() if problem.kind == "simulator"]
    print_table("Time to the held-out error at which L-BFGS ends (target: a ratio of 0.1)", rows)
