import pytest
from helpers.experiments import run_experiment

from netsize.experiments.width_threshold.computation import compute_construction_error
from netsize.theory import NARROW_SUP_FLOOR


@pytest.fixture(scope="module")
def summary(store):
    tables = run_experiment("width_threshold", store, inputs=[1, 2], depths=4, trials=5, training={"steps": 1500})
    return tables["summary"].set_index(["inputs", "width"])


@pytest.mark.parametrize("input_count", [1, 2])
def test_sup_error_one_extra_unit_is_below_floor(summary, input_count):
    narrow_case = summary.loc[(input_count, input_count)]
    assert narrow_case["sup_error_least"] >= narrow_case["sup_floor"] == NARROW_SUP_FLOOR
    assert summary.loc[(input_count, input_count + 1), "sup_error_median"] < 0.08


def test_rmse_single_unit_reaches_floor(summary):
    assert 0.059 <= summary.loc[(1, 1), "rmse_floor"] <= summary.loc[(1, 1), "rmse_least"] < 0.061


def test_construction_error_uses_finest_grid():
    assert [compute_construction_error(3, depth) for depth in (7, 8, 63, 64)] == [3 / 4, 3 / 16, 3 / 36, 3 / 64]


def test_lm_steps_lower_training_error(store):
    options = {"inputs": 2, "depths": 4, "trials": 3, "restarts": 2, "size": 200, "training": {"steps": 300}}
    before = run_experiment("width_threshold", store, **options, lm_steps=0)["trials"]
    after = run_experiment("width_threshold", store, **options, lm_steps=20)["trials"]
    ratios = after["train_error"] / before["train_error"]
    assert ratios.max() < 1.0001
    assert ratios.min() < 0.7
