"""The summary table and text of small trained studies: depth selection, failed seeds and warnings."""

import numpy as np
import pytest
from helpers.projects import TINY_STUDY

from netsize.reporting.grid.error_table import build_error_caption, build_error_table, write_error_table
from netsize.reporting.grid.summary_text import build_summaries
from netsize.stats.metric_columns import strip_all_metric_names

FRIEDMAN_STUDY = {
    "datasets": [{"name": "f", "function": "friedman", "inputs": 5, "noise": 1}],
    "sizes": [200],
    "widths": [16],
    "depths": [2],
    "seeds": 4,
}


def get_summary_text(project, tables):
    summaries = build_summaries(project.study, project.dataset_infos, strip_all_metric_names(tables))
    return " ".join(" ".join(map(str, summaries)).split())


def test_summary_selects_each_seeds_depth_on_validation_rows(project):
    tables = project.compute_tables(depths=[1, 2, 3], seeds=5)
    for row in tables["summary"].itertuples():
        runs = tables["runs"][tables["runs"]["width"] == row.width]
        errors = runs.sort_values("validation_rmse", kind="stable").drop_duplicates("seed")["test_rmse"]
        assert len(errors) == 5
        assert (row.rmse_mean, row.rmse_sd) == pytest.approx((np.mean(errors), np.std(errors, ddof=1)))


def test_sweep_failed_seeds_are_counted_in_text_and_tables(project):
    sweep = {"learning_rate": [0.03, 0.5, 3]}
    tables = project.compute_tables(**FRIEDMAN_STUDY, training={"optimizer": "sgd", "epochs": 40}, sweep=sweep)
    runs = tables["runs"]
    is_failed = ~(runs["test_rmse"] < 2 * tables["baselines"]["rmse_mean"].max())
    assert is_failed.equals(runs["status"].isin(["diverged", "worse_than_constant"]))
    failed_counts = is_failed.groupby(runs["learning_rate"]).sum()
    assert tables["summary"]["seeds_failed"].tolist() == failed_counts.tolist()
    assert failed_counts[0.03] == 0 < failed_counts[0.5]

    text = get_summary_text(project, tables)
    assert f"Ruled out: learning_rate 0.5 ({failed_counts[0.5]} of 4 seeds failed), learning_rate 3 (4 of 4" in text
    tables = strip_all_metric_names(tables)
    error_table = build_error_table(project.study, project.dataset_infos, tables)
    caption = build_error_caption(project.study, project.dataset_infos, tables["summary"])
    write_error_table(error_table, caption, project.directory / "rmse")
    assert (project.directory / "rmse.tex").read_text("utf-8").count("of 4 seeds failed") == 2


def test_status_finite_error_far_above_constant_is_failure(project):
    training = {"learning_rate": 1e-6, "epochs": 1, "scaling": "none", "init": "fan_in"}
    tables = project.compute_tables(**FRIEDMAN_STUDY, training=training)
    assert set(tables["runs"]["status"]) == {"worse_than_constant"}
    assert tables["summary"]["rmse_mean"].item() == pytest.approx(tables["runs"]["test_rmse"].mean())
    text = get_summary_text(project, tables)
    assert "No answer" in text
    assert "16 (4 of 4 seeds failed)" in text
    assert "4 more had over 2 times" in text


def test_status_overfitting_with_select_last_is_ok(project):
    dataset = {"name": "board", "function": "checkerboard", "inputs": 2, "noise": 0.3}
    training = {"select": "last", "weight_decay": 0, "steps": 8000, "schedule": "constant"}
    tables = project.compute_tables(datasets=[dataset], widths=[16], depths=[2], training=training)
    assert tables["runs"]["test_log_loss"].min() > 2 * tables["baselines"]["log_loss_mean"].max()
    assert set(tables["runs"]["status"]) == {"ok"}


def test_summary_text_wide_intervals_are_not_resolved(project):
    text = get_summary_text(project, project.compute_tables(seeds=2, confidence=0.999))
    assert "The difference is not resolved" in text
    assert "Not resolved by these seeds: width" in text
    assert " tie " not in text


def test_summary_text_short_training_at_grid_boundary_warns(project):
    training = {"epochs": 6, "schedule": "constant", "learning_rate": 0.002}
    tables = project.compute_tables(widths=[2, 16], sizes=[400], training=training)
    [summary] = build_summaries(project.study, project.dataset_infos, strip_all_metric_names(tables))
    assert "still improving" in str(summary.cautions)
    assert "a wider" in str(summary.cautions)


@pytest.mark.parametrize(
    ("student_t", "noise", "expected"), [(1.5, 1, True), (2, 1, True), (2.5, 1, False), (1, 0, False)]
)
def test_summary_text_infinite_noise_variance_warns(project, student_t, noise, expected):
    tables = project.compute_tables(datasets=[TINY_STUDY["datasets"][0] | {"student_t": student_t, "noise": noise}])
    assert ("the noise has infinite variance" in get_summary_text(project, tables)) == expected
