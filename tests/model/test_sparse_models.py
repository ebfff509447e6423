"""Models with bins, quantized tables and a sparse net."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.models import sparsify_model
from helpers.random_models import generate_model

from netsize import Model, UserError
from netsize.model.derivatives import compute_column_derivatives
from netsize.model.intervals import ConformalIntervals
from netsize.model.range_fitting import add_range_check
from netsize.preprocessing.steps import MissingIndicator, SmoothClip

KINDS = ["number", "number", "many", "few", "number"]


@pytest.fixture(scope="module")
def dense_model():
    return generate_model(0, KINDS, activation="tanh")[0]


@pytest.fixture(scope="module")
def values():
    return generate_model(0, KINDS)[1][:, : len(KINDS)]


@pytest.fixture(scope="module")
def model(dense_model):
    return sparsify_model(dense_model, 1, bin_count=30, density=0.6)


def test_transform_with_bins_appends_ramps(dense_model, values):
    preprocessor = dense_model.preprocessor
    features = preprocessor.transform(values)
    binned = preprocessor.append_bins([1], [-8192], [0]).append_bins([0], [-4096], [2048])
    ramps = [np.interp(features[:, 1], [-1, 0], [0, 1]), np.interp(features[:, 0], [-0.5, 0.25], [0, 1])]
    inputs = binned.transform(values)
    np.testing.assert_allclose(inputs, np.column_stack([features, *ramps]), atol=1e-6)
    np.testing.assert_array_equal(binned.transform_encoded(binned.encode(values)), inputs)
    np.testing.assert_array_equal(binned.select_features([2, 0]).transform(values), inputs[:, [2, 0, -1]])


@pytest.mark.parametrize("bins", [([99], [0], [1]), ([-1], [0], [1]), ([0], [5], [5]), ([0], [0], [2**15])])
def test_append_bins_invalid_bin_raises_value_error(dense_model, bins):
    with pytest.raises(ValueError, match="got"):
        dense_model.preprocessor.append_bins(*bins)


def test_quantize_tables_rounds_only_discrete_features(dense_model, values):
    preprocessor = dense_model.preprocessor.append_step(SmoothClip())
    quantized = preprocessor.quantize_tables()
    expected = preprocessor.transform(values)
    for position, feature in enumerate(preprocessor.features):
        if KINDS[feature.column_index] != "number" or feature.get_step(MissingIndicator):
            expected[:, position] = (expected[:, position] / (3 / 128)).round() * (3 / 128)
    np.testing.assert_array_equal(quantized.transform(values), expected)
    np.testing.assert_array_equal(quantized.transform_encoded(quantized.encode(values)), expected)


def test_layers_applied_to_inputs_give_predictions(model, values):
    outputs = model.preprocessor.transform(values)
    for weights, biases in model.layers[:-1]:
        outputs = np.tanh(outputs @ weights + biases)
    weights, biases = model.layers[-1]
    expected = (outputs @ weights + biases) * model.preprocessor.target_scale + model.preprocessor.target_offset
    np.testing.assert_allclose(model.predict_values(values), expected[:, 0], rtol=1e-5)


@pytest.mark.parametrize("column_index", [0, 1, 4])
def test_derivatives_with_bins_match_finite_differences(model, values, column_index):
    shift = np.zeros(len(KINDS))
    shift[column_index] = 1e-3 * np.nanstd(values[:, column_index])
    differences = (model.predict_values(values + shift) - model.predict_values(values - shift)) / 2
    actual = compute_column_derivatives(model, values)[:, 0, column_index] * shift[column_index]
    assert np.isclose(actual, differences, rtol=0.01, atol=1e-5).mean() > 0.97  # a difference may cross a bin edge
    assert actual.any()


def test_range_check_and_intervals_ignore_bins(dense_model, values):
    data = SimpleNamespace(values=values, group_ids=[np.arange(len(values))], info=SimpleNamespace(origin_count=0))
    feature_count = len(dense_model.preprocessor.features)
    intervals = ConformalIntervals([0.0], [0.1] * (2 * feature_count + 1), [-9, 9], list(range(1, 100)))
    shuffled = np.random.default_rng(0).permuted(values, axis=0)

    def predict_shuffled_rows(bin_count):
        sparse_model = replace(sparsify_model(dense_model, 1, bin_count), intervals=[intervals])
        return add_range_check(sparse_model, data, np.arange(len(values))).predict_with_range(shuffled, 0.9)

    actual = predict_shuffled_rows(30)
    expected = predict_shuffled_rows(0)
    assert expected.excess.any()
    np.testing.assert_allclose(actual.excess, expected.excess, atol=1e-4)
    np.testing.assert_allclose(actual.upper - actual.lower, expected.upper - expected.lower, rtol=1e-3)


def test_scale_outputs_keeps_integers(model):
    scaled = model.scale_outputs(0.7)
    np.testing.assert_array_equal(scaled.sparse_layers[-1].values, model.sparse_layers[-1].values)
    np.testing.assert_allclose(scaled.layers[-1][0], 0.7 * model.layers[-1][0], rtol=1e-6)


def test_save_and_load_keep_weights_and_predictions(model, values, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = Model.load(tmp_path)
    assert loaded.layer_scales == model.layer_scales
    np.testing.assert_array_equal(loaded.weights, model.weights)
    np.testing.assert_array_equal(loaded.predict_values(values), model.predict_values(values))


@pytest.mark.parametrize(
    "change",
    [
        {"scale": 0},
        {"scale": 1e300},
        {"inputs": [0]},
        {"units": [7]},
        {"mask": ""},
        {"values": "AQ=="},
        {"biases": [70_000]},
        {"biases": [0.5]},
        {"biases": []},
    ],
)
def test_load_damaged_sparse_layer_raises_user_error(model, tmp_path, change):
    path = tmp_path / "model.json"
    model.save(path)
    document = json.loads(path.read_bytes())
    document["sparse_layers"][-1] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(UserError, match="is damaged"):
        Model.load(path)
