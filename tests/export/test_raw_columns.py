"""ONNX and torch exports that take raw columns, and the derivatives with respect to those columns."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers.models import sparsify_model
from helpers.random_models import COLUMN_KINDS, generate_export_model
from typer.testing import CliRunner

from netsize.cli.app import app
from netsize.export.torch_module import TorchOps
from netsize.preprocessing.features import VectorizedSteps
from netsize.preprocessing.steps import PiecewiseLinear

CASES = [(seed, list(COLUMN_KINDS) if seed < 4 else None) for seed in range(14)] + [(0, ["few"]), (1, ["clock"])]


def generate_model_and_inputs(seed, kinds):
    """Return a random model and its raw values[row, column], without the targets."""
    model, values = generate_export_model(seed, kinds)
    return model, values[:, : len(model.schema.columns)]


def build_onnx_inputs(model, values):
    """Return each column of `values` under its name, with categories as strings."""
    inputs = {}
    for column, column_values in zip(model.schema.columns, values.T, strict=True):
        if column.categories:
            strings = np.array([*column.categories, "new", ""], object)
            inputs[column.name] = strings[np.nan_to_num(column_values, nan=-1).astype(int)]
        else:
            inputs[column.name] = column_values.copy()
    return inputs


def run_raw_exports(model, values, directory):
    """Return the outputs of ONNX and of torch. The graph is written to net.onnx in `directory`."""
    model.to_onnx(directory / "net.onnx", raw=True)
    [onnx_outputs] = onnxruntime.InferenceSession(directory / "net.onnx").run(None, build_onnx_inputs(model, values))
    return onnx_outputs, model.to_torch(raw=True)(torch.from_numpy(values)).detach().numpy()


@pytest.mark.parametrize("seed", range(4))
def test_exports_of_sparse_model_match_model(tmp_path, seed):
    model, values = generate_model_and_inputs(seed, list(COLUMN_KINDS))
    model = sparsify_model(model, seed)
    inputs = model.preprocessor.transform(values)
    model.to_onnx(tmp_path / "plain.onnx")
    [plain_onnx_outputs] = onnxruntime.InferenceSession(tmp_path / "plain.onnx").run(None, {"inputs": inputs})
    plain_torch_outputs = model.to_torch()(torch.from_numpy(inputs)).detach().numpy()
    expected = model.predict_values(values).reshape(len(values), -1)
    assert expected.std(axis=0).all()
    for outputs in (plain_onnx_outputs, plain_torch_outputs, *run_raw_exports(model, values, tmp_path)):
        np.testing.assert_allclose(outputs, expected, rtol=2e-5, atol=2e-5 * model.preprocessor.target_scale[-1])


@pytest.mark.parametrize(("seed", "kinds"), CASES)
def test_raw_exports_with_unusual_values_match_model(tmp_path, seed, kinds):
    model, values = generate_model_and_inputs(seed, kinds)
    for row, range_lengths in enumerate([np.nan, 0.5, 3, -4, 50]):
        for index, encoder in enumerate(model.preprocessor.encoders):
            outlier = encoder.high + range_lengths * (encoder.high - encoder.low)
            values[row, index] = len(encoder.column.categories) or outlier
    values[5] = np.nan
    expected = model.predict_values(values).reshape(len(values), -1)
    for outputs in run_raw_exports(model, values, tmp_path):
        np.testing.assert_allclose(outputs, expected, rtol=2e-5, atol=2e-5 * model.preprocessor.target_scale[-1])
    onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)


@pytest.mark.filterwarnings("ignore:Column", "ignore:.*out of range")
def test_raw_exports_with_declared_missing_codes_match_predict(tmp_path):
    model, values = generate_model_and_inputs(1, ["number", "rare", "offset"])
    model = replace(model, schema=replace(model.schema, missing_values=[0, "-9999.9", "unset"]), prediction_bounds=None)
    values = np.array([[0, 0, values[0, 2]], [-9999.9, 1, 0], [1e-9, np.nan, -9999.9]])
    inputs = build_onnx_inputs(model, values)
    inputs["rare 1"][2] = "unset"
    expected = model.predict(inputs)
    assert not np.allclose(expected, model.predict_values(values))
    for outputs in run_raw_exports(model, values, tmp_path):
        np.testing.assert_allclose(outputs, expected, rtol=1e-5)
    [outputs] = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, inputs)
    np.testing.assert_allclose(outputs, expected, rtol=1e-5)


def test_exports_with_target_near_1e9_keep_precision_and_bounds(tmp_path):
    model, values = generate_model_and_inputs(1, ["number"] * 3)
    preprocessor = replace(model.preprocessor, target_offset=model.preprocessor.target_offset + np.array([1e9, 0]))
    model = replace(model, preprocessor=preprocessor, prediction_bounds=None)
    model = replace(model, prediction_bounds=np.quantile(model.predict_values(values), [0.1, 0.9], axis=0))
    assert "The output is float64" in model.to_onnx(tmp_path / "plain.onnx")
    onnx.checker.check_model(tmp_path / "plain.onnx", full_check=True)
    inputs = preprocessor.transform(values)
    [onnx_outputs] = onnxruntime.InferenceSession(tmp_path / "plain.onnx").run(None, {"inputs": inputs})
    torch_outputs = model.to_torch()(torch.from_numpy(inputs)).detach().numpy()
    tolerance = 1e-5 * preprocessor.target_scale[-1]
    for outputs in (onnx_outputs, torch_outputs, *run_raw_exports(model, values, tmp_path)):
        np.testing.assert_allclose(outputs, model.predict_values(values), rtol=0, atol=tolerance)


def test_export_command_raw_lists_input_names_and_categories(tmp_path):
    model, _ = generate_export_model(0, ["number", "rare", "many"])
    model.save(tmp_path / "model.json")
    message = CliRunner().invoke(app, ["export", str(tmp_path), str(tmp_path / "net.onnx"), "--raw"]).stdout
    assert "'number 0': double" in message and "'rare 1': string, one of 'common', 'other', 'rare'" in message
    assert "extra spaces" in message and "another case" in message and "'label 15' and 24 more" in message
    metadata = onnxruntime.InferenceSession(tmp_path / "net.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["labels"]) == {column.name: column.categories for column in model.schema.columns[1:]}


def test_onnx_export_with_columns_named_like_nodes_matches_model(tmp_path):
    model, values = generate_model_and_inputs(0, ["number"] * 3)
    pairs = zip(model.preprocessor.encoders, ["prediction", "weight_0", "unsqueeze_0"], strict=True)
    encoders = [replace(encoder, column=replace(encoder.column, name=name)) for encoder, name in pairs]
    preprocessor = replace(model.preprocessor, encoders=encoders)
    model = replace(model, preprocessor=preprocessor, schema=replace(model.schema, columns=preprocessor.columns))
    outputs, _ = run_raw_exports(model, values, tmp_path)
    np.testing.assert_allclose(outputs[:, 0], model.predict_values(values), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Column", "ignore:.*out of range")
@pytest.mark.parametrize("seed", range(8))
def test_derivatives_match_torch_autograd(seed):
    model, values = generate_model_and_inputs(seed, ["number", "few", "number", "offset", "date"])
    values[0, 0] = 5 * np.nanmax(values[:, 0])
    frame = pd.DataFrame(build_onnx_inputs(model, values[:40]))
    frame["date 4"] = pd.to_datetime(frame["date 4"], unit="D")
    columns = torch.from_numpy(model.columns(frame))
    expected = torch.autograd.functional.jacobian(lambda rows: model.to_torch(raw=True)(rows).sum(0), columns)
    expected = expected.transpose(0, 1).numpy()
    actual = model.derivatives(frame).reshape(expected.shape)
    assert np.isnan(actual[..., 1]).all() and actual[..., 2].any()
    for column_index in (0, 2, 3, 4):
        magnitude = abs(expected[..., column_index]).max()
        np.testing.assert_allclose(actual[..., column_index], expected[..., column_index], atol=1e-4 * magnitude)


def test_torch_spline_gradient_at_knot_is_that_of_next_segment():
    knots = [-1.0, 0.0, 2.0]
    steps = VectorizedSteps([[PiecewiseLinear(knots, [1.0, -1.0, 0.5])]])
    values = torch.tensor([[knot] for knot in knots], requires_grad=True)
    steps.transform(values, TorchOps(values.device)).sum().backward()
    assert values.grad.tolist() == steps.compute_derivatives(np.c_[knots]).tolist() == [[-2], [0.75], [0]]
