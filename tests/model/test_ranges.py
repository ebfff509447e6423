"""Extreme inputs, the bounds on predictions, and rows that are unlike the training rows."""

import warnings
from dataclasses import replace
from io import StringIO
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from helpers.models import fit_quick_model
from helpers.table_generators import (
    compute_efficiency,
    make_correlated,
    make_efficiency,
    make_sales,
    make_weak_signal,
    make_zero_inflated,
)
from typer.testing import CliRunner

from netsize import Model, NetsizeRegressor
from netsize.cli.app import app
from netsize.model.intervals import ConformalIntervals
from netsize.model.prediction_bounds import fit_prediction_bounds
from netsize.preprocessing.outliers import find_entry_errors, find_supported_range
from netsize.preprocessing.preprocessor import Preprocessor
from netsize.search.long_tails import find_long_tails

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fit_model(table, **options):
    return NetsizeRegressor(8, 1, epochs=5, **options).fit(table.drop(columns="y"), table["y"]).model_


def add_constant_intervals(model, half_width):
    weights = [0.0] * (2 * model.shape.input_count + 2)
    return replace(model, intervals=[ConformalIntervals([0.0, 1.0], weights, [0.0, 0.0], [half_width] * 99)])


def shuffle_columns(table):
    return table.apply(np.random.default_rng(0).permutation)


def test_predict_beyond_limits_is_continuous_and_constant():
    table = make_weak_signal(300, 0).eval("y = x0")
    model = fit_model(table)
    rows = pd.DataFrame(0.0, range(200_001), table.columns).assign(x0=np.linspace(-200, 200, 200_001))
    predictions = model.predict(rows)
    assert abs(np.diff(predictions)).max() < 0.01 * table["y"].std()
    np.testing.assert_allclose(model.predict(rows[:2].assign(x0=[-1e300, 1e300])), predictions[[0, -1]])
    assert abs(predictions[-1] - predictions[0]) > table["y"].std()


@pytest.mark.parametrize(("target", "is_entry_error"), [(0.5, True), (30, False)])
def test_find_supported_range_includes_outlier_only_with_extreme_target(target, is_entry_error):
    values = np.linspace(0, 1, 500)[:, None]
    targets = values.copy()
    values[7] = 30
    targets[7] = target
    low, high = find_supported_range(values, targets)
    assert high == (1 if is_entry_error else 30)
    assert find_entry_errors(values, targets, low, high).sum() == is_entry_error


@pytest.mark.parametrize("seed", range(5))
def test_find_long_tails_selects_only_predictive_tail(seed):
    rng = np.random.default_rng(seed)
    inputs = np.exp(1.3 * rng.normal(size=(2000, 3))) / 2
    noise = rng.normal(size=(2000, 1))
    assert find_long_tails(inputs, inputs[:, 1:2] + noise) == [1]
    assert find_long_tails(-inputs, inputs[:, 1:2] + noise) == [1]
    assert find_long_tails(inputs, np.log(inputs[:, 1:2]) + noise) == []


def test_fold_data_scales_rows_like_model(project):
    make_sales(200, 0).to_csv("t.csv", index=False)
    model, fold_data = fit_quick_model("t.csv", "y")
    np.testing.assert_array_equal(
        model.preprocessor.scale_encoded(fold_data.data.values[fold_data.fold.train, :-1]), fold_data.features
    )


def test_fit_prediction_bounds_keeps_margin_and_sign():
    uniform = np.linspace(0, 1, 1001)
    targets = np.column_stack([uniform + 10, uniform, -uniform, np.where(uniform < 1, uniform, 100)])
    expected = [[9.75, 0, -1.25, 0], [11.25, 1.25, 0, 199.01]]
    np.testing.assert_allclose(fit_prediction_bounds(targets), expected)


def test_predict_with_nonnegative_targets_stays_nonnegative():
    model = add_constant_intervals(fit_model(make_zero_inflated(500, 0)), 3.0)
    rows = 3 * make_zero_inflated(2000, 1)
    assert replace(model, prediction_bounds=None).predict(rows).min() < 0
    assert model.predict(rows).min() == model.predict_interval(rows)[0].min() == 0
    assert not model.derivatives(rows)[model.predict(rows) == 0].any()


@pytest.mark.parametrize("make_table", [make_efficiency, make_sales, make_correlated, make_zero_inflated])
@pytest.mark.parametrize("row_count", [200, 2000])
def test_check_range_flags_under_one_percent_of_ordinary_rows(make_table, row_count):
    new_rows = make_table(3000, 99)
    assert np.mean([fit_model(make_table(row_count, seed)).check_range(new_rows) for seed in range(3)]) > 0.99


def test_check_range_jointly_unusual_rows_are_flagged_with_wide_intervals(tmp_path):
    add_constant_intervals(fit_model(make_efficiency(500, 0)), 0.001).save(tmp_path / "model.json")
    model = Model.load(tmp_path)
    rows = shuffle_columns(make_efficiency(2000, 1))
    is_unusual = ~(rows["load"] / rows["rating"]).between(0.4, 1.3)
    is_in_range = model.check_range(rows)
    assert is_unusual.mean() > 0.5
    assert not is_in_range[is_unusual].any()
    low, high = model.predict_interval(rows)
    assert compute_efficiency(rows).between(low, high)[is_unusual].mean() > 0.75
    np.testing.assert_allclose((high - low)[is_in_range], 0.002)
    with pytest.warns(UserWarning, match=f"{(~is_in_range).sum():,} row.s. are out of range"):
        model.predict(rows)


def test_check_range_flags_outliers_new_categories_and_new_missing_values():
    table = make_correlated(300, 0)[["x0", "y"]].assign(shop=["north", "south"] * 150)
    table.loc[5, "x0"] = 1e9
    rows = pd.DataFrame({"x0": [0, 30, 1e9, np.nan, 0], "shop": ["north"] * 4 + ["west"]})
    assert fit_model(table).check_range(rows).tolist() == [True, False, False, False, False]


def test_predict_command_out_of_range_rows_adds_column_or_note(project):
    table = make_efficiency(500, 0)
    fit_model(table).save("model.json")
    table[:3].assign(rating=[5, 10, 5], load=[4, 2, 4]).to_csv("new.csv", index=False)
    checked = CliRunner().invoke(app, ["predict", "model.json", "new.csv", "--check-range"])
    assert pd.read_csv(StringIO(checked.stdout))["in_range"].tolist() == [True, False, True]
    plain = CliRunner().invoke(app, ["predict", "model.json", "new.csv"])
    assert "out of range" in plain.stderr and "line 3" in plain.stderr
    assert "in_range" not in plain.stdout


def test_estimator_predict_warns_only_for_out_of_range_rows():
    inputs = make_efficiency(500, 0)
    targets = inputs.pop("y")
    estimator = NetsizeRegressor(8, 1, epochs=5).fit(inputs, targets)
    with warnings.catch_warnings(action="error"):
        estimator.predict(inputs)
    with pytest.warns(UserWarning, match="out of range"):
        estimator.predict(shuffle_columns(inputs))
    assert estimator.check_range(inputs).all()
    assert estimator.check_range(shuffle_columns(inputs)).mean() < 0.5


@pytest.mark.parametrize("method_name", ["predict", "predict_interval"])
def test_predict_with_joint_range_check_preprocesses_once(method_name):
    table = make_efficiency(500, 0)
    model = add_constant_intervals(fit_model(table), 1.0)
    assert len(model.range_check.box_weights)
    with (
        patch.object(Preprocessor, "transform", autospec=True, side_effect=Preprocessor.transform) as transform,
        pytest.warns(UserWarning, match="out of range") as records,
    ):
        getattr(model, method_name)(shuffle_columns(table))
    assert transform.call_count == 1
    assert {record.filename for record in records} == {__file__}
