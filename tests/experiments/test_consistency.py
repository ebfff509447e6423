import numpy as np
import pytest
from helpers.experiments import run_experiment

from netsize.data.config import DatasetConfig
from netsize.data.synthetic import generate_rows
from netsize.experiments.consistency.computation import compute_tent_risk
from netsize.experiments.consistency.config import ConsistencyConfig
from netsize.experiments.consistency.report import build_summary
from netsize.experiments.least_squares import fit_least_squares
from netsize.nn.architecture import Architecture

KINK = {"name": "normal", "function": "kink", "inputs": 1, "noise": 0.5}
HEAVY_TAILED_INPUTS = {
    "function": "netsize.experiments.targets:ramp",
    "sampler": "netsize.experiments.targets:heavy_tailed",
}
PROBLEMS = [
    KINK,
    KINK | {"name": "student", "student_t": 2.5},
    KINK | HEAVY_TAILED_INPUTS | {"name": "heavy", "student_t": 2.5},
]


@pytest.fixture(scope="module")
def summary(store):
    options = {"problems": PROBLEMS, "sizes": [32, 512, 8192], "training": {"steps": 1500}, "outlier_trials": 2}
    return run_experiment("consistency", store, **options)["summary"].set_index(["problem", "size"])


@pytest.mark.parametrize("problem", ["normal", "student", "heavy"])
def test_truncated_risk_decreases_along_schedule(summary, problem):
    first, second, last = summary.loc[problem, "truncated_risk_median"]
    assert first > second > last
    assert last < 0.01
    assert summary.loc[problem, "depth"].tolist() == [2, 3, 4]
    assert summary.loc[problem, "level"].tolist() == pytest.approx(np.array([32, 512, 8192]) ** 0.05)


def test_truncation_target_within_level_never_raises_risk(summary):
    assert summary["hurt"].sum() == 0
    assert summary["helped"].sum() > 0


def test_truncation_heavy_tailed_inputs_lowers_risk(summary):
    case = summary.loc[("heavy", 32)]
    assert case["raw_risk_mean"] > 1.5 * case["truncated_risk_mean"]


def test_truncation_heavy_tailed_outlier_lowers_tent_risk(store):
    options = {"problems": PROBLEMS[:2], "sizes": 2048, "trials": 2, "restarts": 1, "training": {"epochs": 1}}
    ratios = run_experiment("consistency", store, **options)["outliers"].set_index("noise")["ratio_median"]
    assert ratios["Student t(2.5)"] > 50
    assert 1 < ratios["Gaussian"] < 5


@pytest.mark.parametrize("level", [2, np.inf])
def test_tent_risk_matches_numerical_integral(level):
    tent = np.interp(np.linspace(0, 1, 100_001), [0.2, 0.3, 0.6], [0, 5, 0])
    expected = np.square(np.minimum(tent, level)).mean()
    assert compute_tent_risk(0.4, 5, level) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("initializer", "scaling"), [("near_identity", "none"), ("recipe", "minmax")])
def test_fit_least_squares_returns_best_restart_without_output_bias(initializer, scaling, store):
    problem = DatasetConfig(**KINK, box=(0, 2))
    training = {"steps": 300, "scaling": scaling, "learning_rate": [0.01, 0.03]}

    def fit_nets(restart_count):
        config = ConsistencyConfig(trials=4, restarts=restart_count, start=initializer, training=training)
        return fit_least_squares(config, problem, 100, Architecture(1, 2, 3), store, "cpu")

    first_restarts = fit_nets(1)
    best_restarts = fit_nets(8)
    for net in best_restarts:
        rows = generate_rows(problem, net.seed, "train", 100)
        assert net.weights[-1] == 0
        assert net.train_error == pytest.approx(np.square(net.predict(rows[:, :1]) - rows[:, 1]).mean(), rel=1e-4)
    gains = [first.train_error - best.train_error for first, best in zip(first_restarts, best_restarts, strict=True)]
    assert min(gains) > -1e-6
    assert max(gains) > 1e-3


def test_summary_infinite_noise_variance_adds_caution(store):
    problems = [KINK, KINK | {"name": "heavy", "student_t": 1.5}]
    options = {"problems": problems, "sizes": 32, "trials": 2, "restarts": 1, "test_rows": 100}
    options["training"] = {"epochs": 1}
    summary = build_summary(ConsistencyConfig(**options), run_experiment("consistency", store, **options))
    [caution] = [text for text in summary.cautions if "infinite variance" in text]
    assert "does not cover heavy" in caution
