"""Saved models for every task and activation, and a table's results for classes and for several targets."""

import io
import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers.models import build_table_study, run_answer_stages
from helpers.projects import write_csv
from sklearn import metrics
from typer.testing import CliRunner

from netsize import Model, UserError
from netsize.cli.app import app
from netsize.config.loading import parse_study
from netsize.model.schema import Schema
from netsize.nn.activations import ACTIVATIONS
from netsize.nn.architecture import Architecture
from netsize.nn.mlp import count_dead_units
from netsize.nn.tasks import create_task
from netsize.preprocessing.encoding import Column, ColumnEncoder
from netsize.preprocessing.preprocessor import Preprocessor
from netsize.preprocessing.range_check import RangeCheck
from netsize.preprocessing.steps import PiecewiseLinear, SmoothClip
from netsize.reporting.search.summary_text import build_summary
from netsize.search.refit import FoldPredictions
from netsize.search.scoring import compute_test_scores

TASKS = [create_task(["y"]), create_task(["y", "z"]), create_task(["y"], ["p", "q", "r"])]
SPLINE = PiecewiseLinear([-1.0, 0.0, 2.0], [1.0, -1.0, 0.5])


def generate_model(task, activation="relu", skip=False):
    rng = np.random.default_rng(0)
    columns = [Column("a"), Column("b")]
    architecture = task.build_architecture(2, 5, 3)._replace(activation=activation, skip=skip)
    schema = Schema(columns, list(task.target_names), ["a", "b", *task.target_names], [], classes=list(task.classes))
    offset, scale = rng.uniform(1, 2, (2, 2 + task.target_count))
    if task.is_classification:
        offset[-1] = 0
        scale[-1] = 1
    weights = rng.normal(0, 0.7, architecture.parameter_count).astype(np.float32)
    encoders = [ColumnEncoder(column, 0, -9, 9) for column in columns]
    preprocessor = Preprocessor.from_encoders(encoders, task.target_count).replace_scaling(offset, scale)
    preprocessor = preprocessor.append_step(SmoothClip()).append_steps({1: SPLINE})
    model = Model(schema, preprocessor, architecture, weights, RangeCheck.from_encoders(encoders))
    if task.is_classification:
        return model
    predictions = model.predict_values(rng.normal(1, 2, (50, 2))).reshape(50, -1)
    return replace(model, prediction_bounds=np.quantile(predictions, [0.2, 0.8], axis=0))


@pytest.mark.parametrize(("activation", "skip"), list(product(ACTIVATIONS, [False, True])))
def test_exports_for_every_activation_and_task_match_model(tmp_path, activation, skip):
    rows = np.random.default_rng(1).normal(1, 2, (20, 2))
    for task in TASKS:
        generate_model(task, activation, skip).save(tmp_path / "model.json")
        model = Model.load(tmp_path)
        assert (model.shape.activation, model.shape.skip) == (activation, skip)
        expected = model.predict_values(rows).reshape(20, -1)
        inputs = model.inputs(rows)
        path = tmp_path / "net.onnx"
        model.to_onnx(path)
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        assert json.loads(session.get_modelmeta().custom_metadata_map.get("classes", "[]")) == list(task.classes)
        for outputs in (model.to_torch()(torch.from_numpy(inputs)).detach(), *session.run(None, {"inputs": inputs})):
            np.testing.assert_allclose(outputs, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [("0 1", [0, 1]), ("-1 2.5", [-1, 2.5]), ("False True", [False, True]), ("007 8", ["007", "8"])],
)
def test_classes_numeric_or_boolean_labels_keep_dtype(classes, expected):
    actual = generate_model(create_task(["y"], classes.split())).classes
    assert actual.tolist() == expected and actual.dtype == np.array(expected).dtype


def test_predict_proba_on_regressor_raises_user_error():
    with pytest.raises(UserError, match="no probabilities"):
        generate_model(TASKS[0]).predict_proba([[1, 2]])


def test_count_dead_units_with_skip_counts_only_dead_layer():
    weights = np.array([1, 0, -1, 0, 1, 0], np.float32)
    inputs = np.ones((3, 1))
    assert [count_dead_units(weights, Architecture(1, 1, 2, skip=skip), inputs) for skip in (False, True)] == [2, 1]


def run_predict_command(path):
    return pd.read_csv(io.StringIO(CliRunner().invoke(app, ["predict", ".", path]).stdout))


@pytest.mark.slow
def test_table_run_on_classes_reports_and_predicts_labels(project):
    table = write_csv("t.csv", 200)
    table = table.assign(y=pd.cut(table["y"], [-1, 0.1, 0.3, 2], labels=["007", "<b>", "=1+1"]))
    table.to_csv("t.csv", index=False)
    tables, _ = run_answer_stages("t.csv", "y", 200, report=True)
    predicted = run_predict_command("t.csv")
    test_predictions = tables["predictions"]
    net = tables["answer"].iloc[0]
    assert list(predicted) == ["prediction", "probability_007", "probability_<b>", "probability_=1+1"]
    assert set(predicted["prediction"]) == {"007", "<b>", "'=1+1"}
    assert "\n=" not in Path("tables/predictions.csv").read_text()
    assert metrics.log_loss(table["y"], predicted.iloc[:, 1:]) < net["log_loss_high"]
    assert net["error_rate"] == pytest.approx(
        metrics.zero_one_loss(test_predictions["label"], test_predictions["predicted_label"])
    )
    assert net["log_loss_low"] < net["log_loss"] < net["log_loss_high"] and net["error_rate"] < 0.3
    assert list(tables["answer"]["model"]) == ["net", "majority", "logistic"]
    measured_losses = tables["learning_curve"].query("model == 'net'")["log_loss"]
    forecast_losses = tables["forecast"].query("model == 'net'")["log_loss"]
    assert forecast_losses.iloc[-1] < measured_losses.iloc[-1] == pytest.approx(net["log_loss"])
    assert measured_losses.iloc[-1] == pytest.approx(
        tables["forecast"].query("model == 'net' and times == 1")["log_loss"].item()
    )
    page = Path("report.html").read_text()
    assert "balanced accuracy" in page and "RMSE" not in page and "<b>" not in page


@pytest.mark.slow
def test_table_run_on_several_targets_reports_each_target(project):
    table = write_csv("t.csv", 200).eval("high = 1e6 * (a - c)")
    table.to_csv("t.csv", index=False)
    tables, _ = run_answer_stages("t.csv", ["high", "y"], 200, report=True)
    predicted = run_predict_command("t.csv")
    net = tables["answer"].iloc[0]
    for name, test_predictions in tables["predictions"].groupby("column"):
        pair = test_predictions["target"], test_predictions["prediction"]
        assert net[f"test_rmse_{name}"] == pytest.approx(metrics.root_mean_squared_error(*pair), rel=1e-6)
        assert 0.8 < net[f"test_r2_{name}"] == pytest.approx(metrics.r2_score(*pair), rel=1e-6)
        assert metrics.r2_score(table[name], predicted[f"prediction_{name}"]) > 0.8
        assert f"RMSE of {name}" in Path("answer.txt").read_text()


def test_compute_test_scores_for_classes_match_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(3), 200).round(1) + 1e-3
    labels = rng.integers(3, size=200)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    net = compute_test_scores([FoldPredictions(labels, np.arange(200), {"net": probabilities})], 0.95, TASKS[2]).iloc[0]
    expected = [
        metrics.log_loss(labels, probabilities),
        metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
    ]
    expected.append(metrics.balanced_accuracy_score(labels, probabilities.argmax(axis=1)))
    assert list(net[["log_loss", "auc", "balanced_accuracy"]]) == pytest.approx(expected)


def test_build_summary_with_few_target_values_suggests_classification(project):
    write_csv("t.csv", 60).eval("y = floor(4 * a)").to_csv("t.csv", index=False)
    tables, data = run_answer_stages("t.csv", "y")
    first_line = build_summary(parse_study(build_table_study("t.csv", "y")), data.info, tables).title
    assert first_line.endswith("4 values. For classes, add --task classification")
