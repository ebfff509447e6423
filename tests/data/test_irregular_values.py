"""Outliers, label variants and totals do not change a result, and the audit reports them."""

import numpy as np
import pandas as pd
import pytest
from helpers.models import fit_quick_model, run_answer_stages

from netsize.exceptions import UserError
from netsize.preprocessing.outliers import find_inlier_range

CSV_DATASET = {"name": "t", "path": "t.csv", "target": "y"}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.uniform(-3, 3, (400, 3)).round(3), columns=list("abc"))
    return inputs.assign(y=inputs["a"] + 1.5 * np.sin(inputs["b"]) + 0.3 * inputs["c"] ** 2 + rng.normal(0, 0.35, 400))


def get_finding_details(info, expected_topic):
    return {column: detail for topic, column, detail in info.findings if topic == expected_topic}


@pytest.mark.parametrize("outlier", [5000, -1e12, 1e300])
@pytest.mark.slow
def test_grid_extreme_inputs_keep_net_and_baseline_errors(project, frame, outlier):
    def compute_errors():
        frame.to_csv("t.csv", index=False)
        study = {"sizes": ["all"], "widths": [16], "depths": [1], "training": {"steps": 1500}, "boosted_trees": True}
        tables = project.compute_tables(datasets=[CSV_DATASET], **study)
        return np.r_[tables["summary"]["rmse_mean"], tables["baselines"]["rmse_mean"]]

    clean_errors = compute_errors()
    frame.loc[7, "a"] = outlier
    frame.loc[200, "b"] = outlier
    np.testing.assert_allclose(compute_errors(), clean_errors, rtol=0.15)
    details = get_finding_details(project.dataset_infos["t"], "possible outlier")
    assert details["a"].startswith("line 9:")
    assert details["b"].startswith("line 202:")


def test_saved_model_extreme_test_rows_predicts_as_evaluated(project, frame):
    frame.loc[::50, "a"] = 5000
    frame.loc[1::50, "b"] = 20
    frame.to_csv("t.csv", index=False)
    model, fold_data = fit_quick_model("t.csv", "y")
    test_rows = frame.loc[fold_data.fold.held_out]
    assert ((test_rows["a"] == 5000) | (test_rows["b"] == 20)).sum() > 1
    with pytest.warns(UserWarning, match="far outside"):
        np.testing.assert_allclose(model.predict(test_rows), fold_data.predict_held_out(model), rtol=1e-9)


def test_grid_paper_protocol_keeps_outliers(project, frame):
    frame.loc[7, "a"] = 5000
    frame.to_csv("t.csv", index=False)
    project.compute_tables(datasets=[CSV_DATASET], protocol="paper")
    info = project.dataset_infos["t"]
    assert not info.clips_outliers
    assert "used as it is" in str(info.findings)


@pytest.mark.parametrize("seed", range(10))
def test_find_inlier_range_long_tails_and_sparse_columns_covers_all_values(seed):
    rng = np.random.default_rng(seed)
    sparse = np.where(np.arange(2000) < 7, rng.exponential(size=2000), 0)
    half_missing = np.where(rng.random(2000) < 0.5, np.nan, rng.normal(size=2000))
    values = np.column_stack([rng.exponential(size=2000), sparse, rng.random(2000) < 0.01, half_missing])
    np.testing.assert_array_equal(find_inlier_range(values), [np.nanmin(values, axis=0), np.nanmax(values, axis=0)])


@pytest.mark.parametrize("unit", [2.0**664, 2.0**-664])
@pytest.mark.slow
def test_search_units_near_float64_limits_give_same_scores(project, frame, unit):
    scores = []
    for factor in (1, unit):
        frame.assign(y=frame["y"] * factor, a=frame["a"] / factor).to_csv("t.csv", index=False)
        tables, _ = run_answer_stages("t.csv", "y")
        scores.append(tables["answer"][["rmse", "rmse_high", "r2"]] / [factor, factor, 1])
    np.testing.assert_allclose(*scores, rtol=1e-8)


def test_prepare_case_variants_are_merged_except_short_codes(prepare_csv, frame):
    frame = frame.assign(a=np.where(frame["a"] > 0, "north", "south"), b=np.where(frame["b"] > 0, "AA", "Aa"))
    expected = prepare_csv(frame).values
    frame.loc[frame.index[frame["a"] == "north"][:3], "a"] = ["North", "NORTH", "North"]
    data = prepare_csv(frame)
    assert np.array_equal(data.values, expected)
    assert list(get_finding_details(data.info, "labels merged")) == ["a"]


def test_prepare_missing_targets_are_reported_by_line(prepare_csv, frame):
    frame.loc[[0, 1, 9], "y"] = np.nan
    assert get_finding_details(prepare_csv(frame).info, "rows left out")["y"].endswith("lines 2-3, 11")


def test_prepare_unlabelled_total_row_raises_until_skipped(prepare_csv, frame):
    frame = pd.concat([frame.abs(), frame.abs().agg(["sum"])])
    with pytest.raises(UserError, match="--skip-line 402"):
        prepare_csv(frame)
    assert prepare_csv(frame, layout={"skip_line": 402}).info.row_count == 400


@pytest.mark.parametrize(
    "format_value", ["<{:.3f}".format, "{:.3f}?".format, lambda value: f"{30 + 99 * value:.0f}:15:00"]
)
def test_prepare_numbers_in_unknown_format_raise(prepare_csv, frame, format_value):
    with pytest.raises(UserError, match=r"'a' has cells such as .* --drop"):
        prepare_csv(frame.assign(a=frame["a"].abs().map(format_value)))


def test_prepare_compact_integer_dates_give_time_blocks(prepare_csv, frame):
    days = pd.date_range("2020-01-31", periods=400).strftime("%Y%m%d").astype(int)
    assert prepare_csv(frame.assign(a=days)).info.block_columns == {"time": ["a"]}


def test_grid_immediately_diverged_net_is_excluded_from_means(project):
    training = {"optimizer": "sgd", "learning_rate": 1.5, "epochs": 3, "schedule": "constant", "patience": None}
    tables = project.compute_tables(training=training, seeds=12, widths=[8], depths=[1])
    runs = tables["runs"]
    [summary] = tables["summary"].to_dict("records")
    has_failed = (runs["status"] == "diverged") & (runs["validation_rmse"] > 10)
    assert 0 < has_failed.sum() <= summary["seeds_lost"] <= summary["diverged"]
    assert not summary["rmse_mean"] > runs.loc[~has_failed, "test_rmse"].max()
