import numpy as np
import pandas as pd
import pytest
from helpers.experiments import run_experiment
from scipy import stats

from netsize.experiments.coverage.computation import (
    compute_worst_case,
    sample_grid_errors,
    sample_network_errors,
    simulate_case,
    summarize_trials,
)
from netsize.experiments.coverage.config import CoverageCase, CoverageConfig


@pytest.mark.parametrize(
    ("classifiers", "theorem", "bayes_error", "epsilon", "size"),
    [
        ("grid", 1, 0.1, 0.05, 1661),
        ("grid", 2, 0.02, 0.1, 609),
        ("grid", "exact_tail", 0.02, 0.1, 344),
        ("grid", 3, 0.1, 0.05, 2326),
        ("network", 3, 0.1, 0.05, 6283),
    ],
)
def test_guarantee_holds_at_its_size_and_fails_at_ten_samples(classifiers, theorem, bayes_error, epsilon, size):
    case = CoverageCase(classifiers=classifiers, theorem=theorem, bayes_error=bayes_error, epsilon=epsilon)
    config = CoverageConfig(trials=200 if classifiers == "network" else 2000)
    assert config.compute_guaranteed_size(case) == size
    assert simulate_case(config, case, size)["failures"] <= config.eta * config.trials
    assert simulate_case(config, case, 10)["failures"] > config.eta * config.trials


def test_exact_tail_independent_classifiers_is_tight():
    case = CoverageCase(classifiers="independent", theorem="exact_tail")
    result = simulate_case(CoverageConfig(trials=20_000), case, 344)
    assert result["failures"] / 20_000 == pytest.approx(1 - stats.binom.sf(17, 344, 0.1) ** 101, abs=0.006)


def test_grid_training_errors_average_to_true_errors():
    errors = sample_grid_errors(np.random.default_rng(0), 11, 0.2, 100, 4000)
    assert errors.mistake_counts.mean(axis=0) / 100 == pytest.approx(errors.max_true_errors, abs=0.004)


def test_network_errors_match_fine_threshold_grid():
    errors = sample_network_errors(np.random.default_rng(1), 0.2, 12, 5)

    rng = np.random.default_rng(1)
    points = np.sort(rng.random((5, 12)))
    labels = (points >= 0.5) ^ (rng.random((5, 12)) < 0.2)
    thresholds = np.linspace(0, 1, 20_001)
    train_errors = ((points[:, None] >= thresholds[:, None]) != labels[:, None]).mean(axis=2)
    train_errors = np.hstack([train_errors, 1 - train_errors]).round(9)
    true_errors = 0.2 + 0.6 * np.abs(thresholds - 0.5)
    true_errors = np.hstack([true_errors, 1 - true_errors])
    is_minimizer = train_errors == train_errors.min(axis=1, keepdims=True)
    expected_by_theorem = {
        1: np.abs(train_errors - true_errors).max(axis=1),
        3: np.where(is_minimizer, true_errors, 0).max(axis=1) - 0.2,
    }
    for theorem, expected in expected_by_theorem.items():
        actual = compute_worst_case(errors, CoverageCase(theorem=theorem, bayes_error=0.2), 12, r=0.5)
        assert actual == pytest.approx(expected, abs=1e-4)


def test_summary_theorem_2_holds_with_slack():
    case = run_experiment("coverage", cases=[{"theorem": 2}], trials=200)["summary"].iloc[0]
    assert case["verdict"] == "holds"
    assert 1 < case["slack"] < case["guaranteed"]


def summarize_failures(failure_counts):
    config = CoverageConfig(cases=[{"theorem": 2}], trials=200)
    curve = pd.DataFrame({"size": [10, 20, 30, 40], "failures": failure_counts, "trials": 200, "guaranteed": 40})
    return summarize_trials(config, {"failures": curve.assign(**config.cases[0].model_dump())}, 0.95)["summary"]


def test_summary_sufficient_size_follows_last_failing_size():
    assert summarize_failures([90, 0, 11, 0])["enough"].item() == 40


@pytest.mark.parametrize(("failure_count", "verdict"), [(10, "too close to call"), (40, "broken")])
def test_summary_verdict_follows_failure_interval(failure_count, verdict):
    assert summarize_failures(failure_count)["verdict"].item() == verdict
