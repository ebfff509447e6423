"""The whole search, with few steps."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.models import run_answer_stages
from helpers.projects import write_csv
from helpers.table_generators import make_orders

from netsize import Model, UserError

pytestmark = pytest.mark.usefixtures("project")
SMALL_SEARCH_SPACE = {"widths": [8, 16], "depths": [1, 2]}


@pytest.mark.slow
def test_search_changed_test_targets_and_cores_give_same_candidates():
    """This would expose a leak through target encoding, the teacher, synthetic rows or bins."""
    table = write_csv("t.csv", 200).assign(shop=[f"shop {row % 20}" for row in range(200)])
    table.to_csv("t.csv", index=False)
    before, data = run_answer_stages("t.csv", "y", 60, study={"boosted_trees": True})
    test_indices = data.get_split_indices(data.info.train_row_count, 0).test
    table.loc[test_indices, "y"] = np.random.default_rng(0).normal(size=len(test_indices)).round(4)
    table.to_csv("t.csv", index=False)
    after, _ = run_answer_stages("t.csv", "y", 60, study={"boosted_trees": True}, cores=3)
    for name in ("candidates", "teacher"):
        assert len(before[name])
        pd.testing.assert_frame_equal(before[name], after[name], check_exact=True)
    first_fold = slice(len(test_indices))
    expected_predictions = before["predictions"]["prediction"][first_fold].tolist()
    assert after["predictions"]["prediction"][first_fold].tolist() == expected_predictions
    assert after["answer"]["rmse"][0] > 2 * before["answer"]["rmse"][0]


@pytest.mark.slow
def test_search_max_bytes_of_frontier_point_saves_net_of_that_size():
    write_csv("t.csv", 120)
    tables, _ = run_answer_stages("t.csv", "y", 60, study=SMALL_SEARCH_SPACE)
    frontier = tables["candidates"].query("model == 'net' and on_frontier")
    assert len(frontier) > 2
    assert frontier["validation_rmse"].is_monotonic_decreasing
    for point in frontier.iloc[[1, -1]].itertuples():
        tables, _ = run_answer_stages("t.csv", "y", 60, {"max_bytes": point.bytes}, SMALL_SEARCH_SPACE)
        model = Model.load(".")
        assert tables["candidates"]["chosen"][point.Index]
        assert tables["answer"]["bytes"][0] == model.bytes
        assert 0.7 * point.bytes < model.bytes <= point.bytes
    assert len(list(Path("work/search").iterdir())) == 1
    with pytest.raises(UserError, match="max_bytes: the smallest net"):
        run_answer_stages("t.csv", "y", 60, {"max_bytes": 30}, SMALL_SEARCH_SPACE)


def test_search_noise_free_target_selects_levenberg_marquardt_without_pruning_further():
    table = write_csv("t.csv", 400).eval("y = a * b + c * c")
    table.to_csv("t.csv", index=False)
    tables, _ = run_answer_stages("t.csv", "y", 1500, study={"widths": [8]})
    assert tables["candidates"].query("chosen")["optimizer"].item() == "lm"
    assert (tables["candidates"]["optimizer"] == "adamw").sum() == 1  # the student's largest size
    new_rows = write_csv("new.csv", seed=1)
    assert np.std(Model.load(".").predict(new_rows) - new_rows.eval("a * b + c * c")) < 0.01 * table["y"].std()


@pytest.mark.slow
def test_search_irrelevant_features_are_dropped():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((500, 12)).round(4)).add_prefix("x")
    table["y"] = (table["x3"] * 8).round() % 2 + table["x7"] + rng.normal(0, 0.05, 500)
    table.to_csv("t.csv", index=False)
    tables, _ = run_answer_stages("t.csv", "y", study={"training": {"steps": 1600, "activation": "relu"}})
    inputs = tables["inputs"].set_index("column")
    model = Model.load(".")
    assert inputs["inputs"][["x3", "x7"]].all()
    assert inputs["inputs"].sum() <= 6
    assert inputs["knots"].idxmax() == "x3"
    assert tables["answer"]["rmse"][0] < 0.8 * tables["answer"]["rmse"][2]
    assert model.shape.activation == "relu"
    unused_columns = dict.fromkeys(inputs.index[inputs["inputs"] == 0], 0.5)
    assert (model.predict(table.assign(**unused_columns)) == model.predict(table)).all()


@pytest.mark.parametrize(("row_count", "has_classes"), [(30, False), (31, True)])
@pytest.mark.slow
def test_search_smallest_table_reports_finite_errors(row_count, has_classes):
    table = write_csv("t.csv", row_count)[["a", "y"]]
    if has_classes:
        table = table.assign(y=["p"] * 3 + ["q"] * 28)
    table.to_csv("t.csv", index=False)
    tables, _ = run_answer_stages("t.csv", "y", study={"boosted_trees": True})
    net = tables["answer"].iloc[0]
    assert net["test_rows"] == row_count
    assert np.isfinite(net.iloc[1:4].astype(float)).all()


@pytest.mark.slow
@pytest.mark.parametrize("training", [{"optimizer": "sgd"}, {"skip": True}, {"batch_size": "all"}], ids=str)
def test_search_option_that_pruning_lacks_saves_dense_net(training):
    write_csv("t.csv", 200)
    study = {"widths": [8], "depths": [2], "training": {"steps": 1500} | training}
    tables, _ = run_answer_stages("t.csv", "y", study=study)
    model = Model.load(".")
    assert model.layer_scales is None
    assert model.shape.skip == ("skip" in training)
    assert tables["answer"]["r2"][0] > 0.7


@pytest.mark.slow
def test_search_without_teacher_saves_sparse_net_that_beats_linear_model(monkeypatch):
    monkeypatch.setattr("netsize.config.fit_config.MAX_DISTILLATION_ROWS", 0)
    monkeypatch.delattr("netsize.search.distillation.dataset.generate_synthetic_rows")
    make_orders(1000, 0).drop(columns="customer").to_csv("t.csv", index=False)
    tables, _ = run_answer_stages("t.csv", "y", study={"training": {"steps": 1500, "optimizer": "adamw"}})
    errors = tables["answer"].set_index("model")["rmse"]
    assert Model.load(".").layer_scales
    assert errors["net"] < 0.95 * errors["linear"]


@pytest.mark.slow
@pytest.mark.parametrize("learning_rate", [100, 1e20])
def test_search_excessive_learning_rate_raises(learning_rate):
    """The smaller rate leaves the weights finite."""
    write_csv("t.csv", 200)
    with pytest.raises(UserError, match="diverged"):
        run_answer_stages("t.csv", "y", study={"training": {"steps": 200, "learning_rate": learning_rate}})


@pytest.mark.slow
def test_search_noisy_target_keeps_short_student_and_skips_levenberg_marquardt():
    table = write_csv("t.csv", 400)
    table.assign(y=table["a"] ** 2 + np.random.default_rng(0).normal(0, 0.5, 400)).to_csv("t.csv", index=False)
    tables, _ = run_answer_stages("t.csv", "y", 4000, study={"boosted_trees": True})
    candidates = tables["candidates"]
    assert "lm" not in set(candidates["optimizer"])
    assert (candidates.query("pruned == True")["step_factor"] < 1).all()
    assert candidates.query("leaves == 31")["folds"].item() < candidates["folds"].max()  # smaller trees beat these
