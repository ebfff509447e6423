"""The default budget, elimination, the tolerance, and selection from the Pareto frontier."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers.models import fit_quick_model
from helpers.projects import write_csv

from netsize.nn.tasks import REGRESSION, create_task
from netsize.search.candidates import NET, Candidate
from netsize.search.fit_config import get_default_search_options
from netsize.search.pareto import REFIT_EXTRA_BYTES, select_candidate
from netsize.search.racing import RacingEvaluator
from netsize.search.refit import FoldPredictions, RefitResult, select_final_fit
from netsize.search.thread_pool import ThreadPool
from netsize.search.tolerance import ErrorScale


def build_candidate_table(constant_error, is_pruned=False):
    errors_by_width = {2: 1.5, 4: 1.05, 8: 1.01, 16: 1.0, 32: 1.2}
    rows = [
        Candidate(width, 1, 3, is_pruned=is_pruned).to_row()
        | {"bytes": 10 * width, "validation_error": error, "on_frontier": width < 32}
        for width, error in errors_by_width.items()
    ]
    return pd.DataFrame([*rows, {"model": "mean", "validation_error": constant_error, "on_frontier": True}])


def test_default_search_options_grow_with_budget():
    default = get_default_search_options(20_000)
    small = get_default_search_options(20_000, budget=0.01)
    large = get_default_search_options(20_000, budget=16)
    assert default["training"] == {"steps": 64_000}
    assert large["training"]["steps"] > 3 * 64_000
    assert max(small["widths"]) < max(default["widths"]) < max(large["widths"])


def test_candidate_row_uses_stored_column_names_and_round_trips():
    candidate = Candidate(8, 2, 5, "lm", "tanh", 0.03, 0.0, has_bins=True, epochs=40, is_pruned=True, step_factor=2.5)
    row = candidate.to_row()
    assert (row["model"], row["inputs"], row["has_curves"]) == ("net", 5, True)
    assert Candidate.from_row(row) == candidate


@pytest.mark.parametrize("cores", [1, 16])
def test_racing_eliminates_only_candidates_that_smaller_net_clearly_beats(cores):
    errors_by_width = {2: 0.5, 4: 1.5, 8: 1.0, 16: 1.01, 32: 1.2, 64: np.nan}

    def evaluate_fold(candidate, fold_index):
        return np.full(5, errors_by_width[candidate.width]), candidate.width

    with ThreadPool(cores) as pool:
        evaluator = RacingEvaluator(evaluate_fold, 3, REGRESSION, pool)
        evaluator.run([Candidate(2, 1, 1)], fold_count=1)  # it never finishes, so it must eliminate no other
        evaluator.run(Candidate(width, 1, 1) for width in errors_by_width if width > 2)
    assert [len(results.residuals) for results in evaluator.results.values()] == [1, 3, 3, 3, 1, 1]
    assert evaluator.compute_best_error() == 1


@pytest.mark.parametrize(
    ("tolerance", "max_bytes", "expected_width"),
    [(0, None, 16), (0.02, None, 8), (0.9, None, 2), (0.9, 10**6, 16), (0, 79, 4), (0, 80, 8), (0, 5, 2)],
)
def test_select_candidate_follows_tolerance_and_max_bytes(tolerance, max_bytes, expected_width):
    candidate, row_index = select_candidate(build_candidate_table(constant_error=10), REGRESSION, tolerance, max_bytes)
    assert candidate.width == expected_width
    assert (row_index is None) == (max_bytes == 5)


@pytest.mark.parametrize(
    ("max_bytes", "expected_bytes"),
    [(None, 80 + REFIT_EXTRA_BYTES), (5, 5), (79, 79), (80, 80), (200, 200), (10**6, 160 + REFIT_EXTRA_BYTES)],
)
def test_select_candidate_pruned_net_fills_max_bytes_up_to_best_size(max_bytes, expected_bytes):
    table = build_candidate_table(constant_error=10, is_pruned=True)
    candidate, _ = select_candidate(table, REGRESSION, 0.02, max_bytes)
    assert candidate.max_bytes == expected_bytes


@pytest.mark.parametrize(("constant_error", "expected_width"), [(1.21, 8), (1.19, 16), (1.015, 16), (0.9, 8)])
def test_select_candidate_weak_signal_keeps_95_percent_of_gain(constant_error, expected_width):
    candidate, _ = select_candidate(build_candidate_table(constant_error), REGRESSION, 0.02, None)
    assert candidate.width == expected_width


def test_error_scale_log_loss_near_zero_follows_constant_error():
    scale = ErrorScale.from_task(create_task(["y"], ["ok", "failure"]), constant_error=0.143)
    assert scale.compute_threshold(0.05, 0.02) == pytest.approx(0.051)
    assert 1e-4 < scale.compute_threshold(1e-6, 0.02) < 2e-4


@pytest.mark.parametrize(("residual", "keeps_final_fit"), [(0, True), (5, False), (np.nan, False)])
def test_select_final_fit_large_residuals_returns_tested_fit(project, residual, keeps_final_fit):
    write_csv("t.csv")
    model, fold = fit_quick_model("t.csv", "y")
    row_indices = np.arange(120)
    targets = fold.data.get_targets(row_indices)
    predictions = FoldPredictions(targets, row_indices, {NET: targets + residual}, row_indices=row_indices)
    final_fit = SimpleNamespace(held_out=predictions)
    tested_fit = RefitResult(model, None, {}, 96)
    assert select_final_fit(final_fit, tested_fit, fold.data) is (final_fit if keeps_final_fit else tested_fit)
