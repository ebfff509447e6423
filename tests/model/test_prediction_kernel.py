"""The compiled predictions against the NumPy definitions of the preprocessing, the net and the range check."""

import copy
from dataclasses import replace

import mpmath
import numpy as np
import pytest
from helpers.random_models import KEY_KINDS, add_unusual_values, generate_export_model, generate_model

from netsize.nn.architecture import Architecture


def assert_matches_numpy(model, rows, seed):
    values = add_unusual_values(model.task.label_rows(rows).features, seed)
    predictions = model.predict_with_range(values)
    np.testing.assert_allclose(predictions.values, model.predict_values(values), rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(predictions.excess, model.measure_excess(values), rtol=1e-3, atol=1e-4)
    assert 0 < np.count_nonzero(predictions.excess) < len(values)


@pytest.mark.parametrize("seed", range(10))
def test_random_models_match_numpy(seed):
    assert_matches_numpy(*generate_export_model(seed), seed)


@pytest.mark.parametrize("seed", range(1, 4))
def test_sparse_models_with_keys_and_bins_match_numpy(seed):
    assert_matches_numpy(*generate_model(seed, ["number", "date", "many", *KEY_KINDS], is_sparse=True), seed)


def test_layers_of_unequal_widths_match_numpy():
    assert_matches_numpy(*generate_export_model(2, width=7, depth=3, layer_widths=(7, 1, 5), skip=False), 2)


def test_row_that_is_only_jointly_out_of_range_has_an_excess():
    model, rows = generate_export_model(0, ["number"] * 3)
    values = model.task.label_rows(rows).features.copy()
    values[:, 0] = values[::-1, 0]
    is_jointly_outside = (model.measure_excess(values) > 0) & ~model.range_check.measure_column_excess(values).any(1)
    assert is_jointly_outside.any()
    assert model.predict_with_range(values).excess[is_jointly_outside].all()


def test_prediction_depends_on_neither_the_batch_nor_the_memory_layout():
    model, rows = generate_export_model(3)
    values = model.task.label_rows(rows).features[:37]
    expected = model.predict_with_range(values).values
    single_rows = [model.predict_with_range(row[None]).values[0] for row in values]
    np.testing.assert_array_equal(single_rows, expected)
    np.testing.assert_array_equal(model.predict_with_range(np.asfortranarray(values)).values, expected)
    np.testing.assert_array_equal(model.predict_with_range(values[::-1]).values, expected[::-1])


def test_tanh_has_the_precision_of_float64():
    model, rows = generate_model(0, ["number"])
    values = model.task.label_rows(rows).features
    preprocessor = replace(model.preprocessor, target_offset=np.zeros(1), target_scale=np.ones(1))
    architecture = Architecture(preprocessor.input_count, 1, 1, activation="tanh")
    for slope in np.float32([1e-9, 0.3, 7, 1e4]):
        weights = np.zeros(architecture.parameter_count, np.float32)
        weights[[0, -2]] = slope, 1
        tanh_model = replace(model, preprocessor=preprocessor, shape=architecture, weights=weights)
        with mpmath.workdps(30):
            expected = [float(mpmath.tanh(float(slope) * float(x))) for x in preprocessor.transform(values)[:, 0]]
        np.testing.assert_allclose(tanh_model.predict_with_range(values).values, expected, rtol=1e-15)


def test_copy_of_a_model_that_has_predicted_compiles_its_own_kernel():
    model, rows = generate_export_model(0)
    values = model.task.label_rows(rows).features
    expected = model.predict_with_range(values).values
    duplicate = copy.deepcopy(model)
    del model
    np.testing.assert_array_equal(duplicate.predict_with_range(values).values, expected)


def test_values_with_too_few_columns_are_refused():
    model, rows = generate_model(0, ["number"] * 3)
    with pytest.raises(ValueError, match=r"float64 \[row, 3\], got float64 \(300, 2\)"):
        model.predict_with_range(rows[:, :2])


def test_predicting_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NETSIZE_CACHE", str(tmp_path))
    model, rows = generate_model(0, ["clock", "two", "rare"])
    model.predict_with_range(model.task.label_rows(rows).features)
    assert not list(tmp_path.iterdir())
