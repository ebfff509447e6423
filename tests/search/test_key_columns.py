"""Numeric columns that act as keys, and target encodings with an estimated shrinkage."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers.models import sparsify_model

from netsize import Model, UserError
from netsize.data.config import DatasetConfig, SplitConfig
from netsize.data.prepare import prepare_dataset
from netsize.model.derivatives import compute_column_derivatives
from netsize.preprocessing.scaling import Split, scale_split
from netsize.preprocessing.target_encoding import EncodingFolds, fit_target_encoding
from netsize.search.key_columns import MAX_KEY_COUNT, add_key_encodings


def generate_visits(person_count=200, noise=0.0, seed=0):
    """Return four visits for each person. The target is the person's level, plus noise."""
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(person_count), 4))
    y = rng.normal(size=person_count)[person] + noise * rng.normal(size=len(person))
    return pd.DataFrame({"person": person, "age": rng.integers(18, 80, len(person)), "y": y})


@pytest.fixture
def prepare_search_data(tmp_path):
    """Return a function from a frame to its search's dataset and its main split."""

    def prepare(frame, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        config = DatasetConfig(name="t", path=str(tmp_path / "t.csv"), target="y", **options)
        data = prepare_dataset(config, ["all"], [0], SplitConfig())
        indices = data.get_split_indices(data.info.train_row_count, 0)
        indices = Split(np.concatenate(indices[:2]), indices.train[:0], indices.test)
        return add_key_encodings(data, indices.train), indices

    return prepare


def list_key_names(data):
    return [column.name for column in data.info.input_columns if column.is_key]


def test_add_key_encodings_constant_target_within_key_is_recovered(prepare_search_data):
    data, indices = prepare_search_data(generate_visits())
    assert list_key_names(data) == ["person"]
    encoded, _ = data.fit_transform(indices)
    assert encoded.test.features.shape[1] == data.info.feature_count == 3
    np.testing.assert_array_equal(encoded.test.features[:, 0], data.values[indices.test, 0])
    is_seen = np.isin(data.values[indices.test, 0], data.values[indices.train, 0])
    expected = is_seen * (encoded.test.targets[:, 0] - encoded.train.targets.mean())
    np.testing.assert_allclose(encoded.test.features[:, 1], expected, atol=0.01)


def test_add_key_encodings_finds_key_of_classes_once(prepare_search_data):
    frame = generate_visits()
    frame = frame.assign(y=np.array(["a", "b", "c"])[np.digitize(frame["y"], [-0.5, 0.5])], alias=frame["person"] / 7)
    data, _ = prepare_search_data(frame)
    assert list_key_names(data) in (["person"], ["alias"])
    assert data.info.feature_count == 3 + 3


@pytest.mark.parametrize("seed", range(3))
def test_add_key_encodings_smooth_effects_give_no_key(prepare_search_data, seed):
    frame = generate_visits(seed=seed)
    noise = np.random.default_rng(seed).normal(0, 0.3, len(frame))
    assert not list_key_names(prepare_search_data(frame.assign(y=np.sin(frame["age"] / 10) + noise))[0])


def test_add_key_encodings_effect_explained_by_other_column_gives_no_key(prepare_search_data):
    frame = generate_visits()
    rng = np.random.default_rng(1)
    frame["level"] = frame["y"] + rng.normal(0, 0.01, len(frame))
    frame["y"] += rng.normal(0, 0.3, len(frame))
    assert not list_key_names(prepare_search_data(frame)[0])


def test_add_key_encodings_float32_collision_gives_no_key(prepare_search_data):
    frame = generate_visits()
    assert not list_key_names(prepare_search_data(frame.assign(person=frame["person"] + 2**24))[0])


def test_add_key_encodings_too_many_values_give_no_key(prepare_search_data):
    assert not list_key_names(prepare_search_data(generate_visits(MAX_KEY_COUNT + 1))[0])


def test_add_key_encodings_key_within_groups_gives_no_key(prepare_search_data):
    frame = generate_visits()
    assert not list_key_names(prepare_search_data(frame.assign(family=frame["person"] // 2), group="family")[0])


def test_add_key_encodings_under_time_split_uses_only_earlier_rows(prepare_search_data):
    frame = generate_visits(50, noise=0.1)
    frame = pd.concat([frame] * 4).assign(day=np.arange(800) // 10)
    frame["y"] += np.random.default_rng(0).normal(size=80)[frame["day"]] / 2 + frame["day"] / 20
    data, indices = prepare_search_data(frame, time="day")
    assert list_key_names(data) == ["person"]
    before = data.fit_transform(indices)[0].train.features[:, 1]
    days = data.group_ids[1][indices.train]
    late_rows = indices.train[days >= 30]
    data.values[late_rows, -1] = data.values[late_rows[::-1], -1]
    after = data.fit_transform(indices)[0].train.features[:, 1]
    is_same_sign = np.sign(before) == np.sign(after)  # the shrinkage may change
    assert is_same_sign[days < 30].all()
    assert not is_same_sign.all()
    assert not before[days == days.min()].any()


@pytest.mark.parametrize("noise", [0.3, 1, 3])
def test_fit_target_encoding_prior_row_count_follows_variance_ratio(noise):
    frame = generate_visits(5000, noise)
    folds = EncodingFolds(np.arange(len(frame)) % 10, estimates_shrinkage=True)
    table = fit_target_encoding(frame["person"].to_numpy(), 5000, frame[["y"]].to_numpy(), folds).table
    sums = (frame["y"] - frame["y"].mean()).groupby(frame["person"]).sum()
    assert 0.5 < np.median(sums / table[:-1, 0] - 4) / noise**2 < 2


def test_fit_target_encoding_out_of_fold_values_do_not_leak_target():
    frame = generate_visits(2000)
    noise = np.random.default_rng(1).normal(size=(len(frame), 1))
    folds = EncodingFolds(np.arange(len(frame)) % 10, estimates_shrinkage=True)
    encoding = fit_target_encoding(frame["person"].to_numpy(), 2000, noise, folds)
    assert abs(np.corrcoef(encoding.out_of_fold[:, 0], noise[:, 0])[0, 1]) < 0.05


@pytest.fixture
def key_model(prepare_search_data):
    """A sparse model whose keys are the multiples of 0.1 from 0 to 19.9."""
    frame = generate_visits()
    data, indices = prepare_search_data(frame.assign(person=frame["person"] / 10))
    encoded, preprocessor = data.fit_transform(indices._replace(train=np.arange(len(frame))))
    scaled = scale_split(encoded, "standard")
    model = Model.from_preprocessor(data.info, preprocessor.replace_scaling(scaled.offset, scaled.scale), None)
    return sparsify_model(model, 0, density=1)


def test_key_matches_in_float32_in_numpy_onnx_and_torch(key_model, tmp_path):
    seen = [0, -0.0, 0.1, float(np.float32(0.1)), 19.9]
    unseen = [0.1000001, -1, 20, 1e300, np.nan]
    values = np.column_stack([seen + unseen, np.full(10, 40)])
    key_model.save(tmp_path / "model.json")
    model = Model.load(tmp_path)
    table = np.ravel(model.preprocessor.encoders[0].lookup_table)
    np.testing.assert_array_equal(model.preprocessor.encode(values)[:, 1], [*table[[0, 0, 1, 1, 199]], *[0] * 5])
    values[8, 0] = 1e30  # the scaled number must fit in float32
    expected = key_model.predict_values(values)
    model.to_onnx(tmp_path / "net.onnx", raw=True)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    [onnx_outputs] = session.run(None, {"person": values[:, 0].copy(), "age": values[:, 1].copy()})
    tensor = torch.tensor(values, requires_grad=True)
    torch_outputs = model.to_torch(raw=True)(tensor)
    for outputs in (onnx_outputs, torch_outputs.detach().numpy()):
        np.testing.assert_allclose(outputs[:, 0], expected, rtol=1e-5, atol=1e-5)
    torch_outputs.sum().backward()
    np.testing.assert_allclose(compute_column_derivatives(model, values)[:, 0], tensor.grad, atol=1e-5)


def test_load_unsorted_keys_raises_user_error(key_model, tmp_path):
    encoder, *others = key_model.preprocessor.encoders
    preprocessor = replace(key_model.preprocessor, encoders=[replace(encoder, keys=encoder.keys[::-1]), *others])
    replace(key_model, preprocessor=preprocessor).save(tmp_path / "model.json")
    with pytest.raises(UserError, match="is damaged"):
        Model.load(tmp_path)
