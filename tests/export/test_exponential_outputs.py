"""Models with a log link or a log transform: their predictions, derivatives, file and exports."""

import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers.c_export import build_source, compile_source
from helpers.random_models import add_unusual_values, generate_exponential_model

from netsize import Model, UserError
from netsize.export.c.integer_exp import EXPONENT_BITS, MAX_EXPONENT, compute_exp2
from netsize.export.c.integer_simulator import IntegerSimulator
from netsize.export.c.tables import count_bytes
from netsize.nn.mlp import predict

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
each_model = pytest.mark.parametrize(
    ("seed", "kind", "is_sparse", "has_bounds"),
    [(0, "link", False, False), (1, "link", True, True), (4, "transform", True, True), (5, "transform", False, False)],
)


def predict_values(model, values):
    return model.predict_with_range(values).values.reshape(len(values), -1)


@pytest.mark.parametrize("kind", ["link", "transform"])
def test_model_reloaded_predicts_exponential_of_outputs(tmp_path, kind):
    model, values = generate_exponential_model(0, kind, has_bounds=False)
    model.save(tmp_path / "model.json")
    loaded = Model.load(tmp_path)
    assert loaded.task == model.task
    outputs = predict(model.weights, model.shape, model.preprocessor.transform(values))
    scale = model.preprocessor.target_scale
    offset = model.preprocessor.target_offset
    expected = scale * np.exp(outputs) if kind == "link" else np.exp(outputs * scale + offset)
    np.testing.assert_allclose(loaded.predict_with_range(values).values, expected)


@each_model
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torch_onnx_and_derivatives_match_model(tmp_path, seed, kind, is_sparse, has_bounds):
    model, values = generate_exponential_model(seed, kind, is_sparse, has_bounds)
    expected = predict_values(model, values)
    model.to_onnx(tmp_path / "net.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    np.testing.assert_allclose(session.run(None, {"inputs": model.preprocessor.transform(values)})[0], expected, 2e-5)
    tensor = torch.tensor(values, requires_grad=True)
    outputs = model.to_torch(raw=True)(tensor)
    np.testing.assert_allclose(outputs.detach(), expected, 2e-5)
    [gradients] = torch.autograd.grad(outputs[:, 0].sum(), tensor)
    derivatives = model.derivatives(values).reshape(*expected.shape, -1)[:, 0]
    np.testing.assert_allclose(derivatives, gradients, rtol=1e-3, atol=1e-5 * abs(derivatives).max())


@needs_gcc
@each_model
def test_float_source_matches_model(tmp_path, seed, kind, is_sparse, has_bounds):
    model, values = generate_exponential_model(seed, kind, is_sparse, has_bounds)
    source = build_source(model, values, None)
    compiled = compile_source(source, tmp_path)
    rows = add_unusual_values(values, seed).astype(np.float32).astype(float)
    np.testing.assert_allclose(compiled.predict(rows), predict_values(model, rows), rtol=5e-5)
    np.testing.assert_allclose(compiled.predict_batch(rows), predict_values(model, rows), rtol=5e-5)
    assert compiled.library.net_self_check() == 0
    assert model.bytes == count_bytes(source.tables)


@needs_gcc
@each_model
def test_integer_source_matches_simulator_exactly_and_model_closely(tmp_path, seed, kind, is_sparse, has_bounds):
    model, values = generate_exponential_model(seed, kind, is_sparse, has_bounds)
    source = build_source(model, values, 1)
    compiled = compile_source(source, tmp_path)
    simulator = IntegerSimulator(source.integer_net)
    extremes = np.random.default_rng(seed).choice([1 - 2**31, 0, 2**31 - 1], (50, values.shape[1]))
    columns = np.concatenate([simulator.quantize_columns(values), extremes])
    np.testing.assert_array_equal(compiled.predict(columns, "_integer"), simulator.predict_integers(columns))
    np.testing.assert_array_equal(compiled.check_range(columns, "_integer"), simulator.check_range(columns))
    assert compiled.predict(columns, "_integer").min() > 0
    assert compiled.library.net_self_check() == 0
    np.testing.assert_allclose(compiled.predict(values), predict_values(model, values), rtol=5e-3)


def test_integer_check_flags_output_beyond_int32():
    model, values = generate_exponential_model(0, "link", has_bounds=False)
    weights = model.weights.copy()
    weights[-1] += 20
    simulator = IntegerSimulator(build_source(replace(model, weights=weights), values, 1).integer_net)
    assert simulator.check_range(simulator.quantize_columns(values)).all()


def test_compute_exp2_whole_range_is_accurate_and_fits_int32():
    exponents = np.linspace(0, MAX_EXPONENT, 10_001).astype(np.int64)
    powers = compute_exp2(exponents)
    np.testing.assert_allclose(powers, 2 ** (exponents / 2**EXPONENT_BITS), rtol=1e-7, atol=0.51)
    assert powers.max() < 2**31


def test_to_c_int8_measures_log_scale_error_and_rejects_zero_target(tmp_path):
    model, values = generate_exponential_model(0, "transform")
    frame = pd.DataFrame(values, columns=[column.name for column in model.schema.columns])
    frame["y"] = predict_values(model, values)[:, 0] * np.exp(0.25)
    summary = model.to_c(tmp_path / "net.c", int8=True, rows=frame)
    assert "log-scale RMSE" in summary
    assert "beside 0.25 in floats" in summary
    with pytest.raises(UserError, match="targets above 0"):
        model.to_c(tmp_path / "net.c", int8=True, rows=frame.assign(y=0))
