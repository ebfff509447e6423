"""Synthetic rows, column screening, scaling and fingerprints."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers.projects import write_csv
from scipy import stats

from netsize.data import table as table_module
from netsize.data.audit import find_useless_columns
from netsize.data.config import DatasetConfig, SplitConfig
from netsize.data.dataset import DatasetInfo
from netsize.data.prepare import prepare_dataset
from netsize.data.synthetic import generate_rows
from netsize.data.table import build_screened_table, build_table
from netsize.data.target_functions import wendland
from netsize.nn.tasks import REGRESSION
from netsize.preprocessing.scaling import Split, scale_split


def test_scale_split_shifted_held_out_rows_use_training_statistics():
    values = np.random.default_rng(0).normal(5, 3, (100, 3))
    values[:, 1] = 0.1
    split = Split(*map(REGRESSION.label_rows, (values, values[:5] + 100, values[:5] - 100)))
    standard = scale_split(split, "standard")
    train = standard.train.pack()
    np.testing.assert_allclose([train.mean(axis=0), train.std(axis=0)], [[0, 0, 0], [1, 0, 1]], atol=1e-6)
    assert not standard.test.features[:, 1].any()
    minmax = scale_split(split._replace(validation=split.train[:0]), "minmax").train
    assert (minmax.features[:, 0].min(), minmax.features[:, 0].max()) == (0, 1)
    np.testing.assert_allclose(minmax.targets, split.train.targets, rtol=1e-6)


@pytest.mark.parametrize(("options", "distribution"), [({}, stats.norm()), ({"student_t": 2.5}, stats.t(2.5))])
def test_generate_rows_noise_has_its_distribution_and_skips_test_rows(options, distribution):
    dataset = DatasetConfig(name="bump", function="wendland", noise=0.5, **options)
    train = generate_rows(dataset, 0, "train", 5000)
    test = generate_rows(dataset, 0, "test", 100)
    assert stats.kstest((train[:, -1] - wendland(train[:, :-1])) / 0.5, distribution.cdf).pvalue > 0.01
    assert np.array_equal(test[:, -1], wendland(test[:, :-1]))
    assert not np.isin(test[:, 0], train[:, 0]).any()


def test_generate_rows_user_function_follows_parameters_box_and_sampler(project):
    (project.directory / "user_plane.py").write_text(
        "def f(inputs, slope): return slope * inputs[:, 0]\n"
        "def normal(rng, row_count, input_count): return rng.normal(size=(input_count, row_count)).T\n"
    )
    options = {"name": "plane", "function": "user_plane:f", "inputs": 2, "parameters": {"slope": 3}}
    rows = generate_rows(DatasetConfig(**options, box=[[2, 3], [-1, 0]]), 0, "train", 800)
    np.testing.assert_allclose([rows.min(axis=0), rows.max(axis=0)], [[2, -1, 6], [3, 0, 9]], atol=0.05)
    dataset = DatasetConfig(**options, sampler="user_plane:normal")
    prefix = generate_rows(dataset, 0, "train", 70)
    assert np.array_equal(generate_rows(dataset, 0, "train", 1200)[:70], prefix)
    assert prefix.min() < -1


def test_fingerprint_other_sizes_seeds_and_file_format_have_no_effect(project):
    write_csv("table.csv").rename(columns=str.upper).to_parquet("table.parquet")
    synthetic = DatasetConfig(name="a", function="wendland")
    from_csv = DatasetConfig(name="a", path="table.csv", target="y")
    from_parquet = DatasetConfig(name="b", path="table.parquet", target="Y")
    for first, second in ((synthetic, synthetic), (from_csv, from_parquet)):
        small = prepare_dataset(first, [30], [2], SplitConfig()).info
        large = prepare_dataset(second, [30, 70], [0, 1, 2], SplitConfig()).info
        assert small.get_fingerprint(30, 2) == large.get_fingerprint(30, 2) != large.get_fingerprint(30, 1)


def test_dataset_info_json_round_trip_keeps_format_1_keys(prepare_csv, tmp_path):
    frame = pd.DataFrame({"x": np.arange(60) / 7, "color": ["red", "green", None] * 20, "y": np.arange(60) % 11 / 3})
    data = prepare_csv(frame)
    data.save(tmp_path / "info.json")
    assert DatasetInfo.read(tmp_path / "info.json") == data.info
    document = json.loads((tmp_path / "info.json").read_text())
    assert {"inputs", "rows", "train_rows", "columns", "repeated_rows", "limits_outliers"} <= set(document)
    assert document["input_kinds"][1]["labels"] == ["green", "red"]


@pytest.mark.parametrize(("missing_target_count", "expected_scans"), [(0, [40]), (2, [40, 38])])
def test_build_screened_table_drops_identifier_and_rescans_only_changed_rows(
    monkeypatch, missing_target_count, expected_scans
):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"n": np.arange(40.0), "x": rng.random(40), "z": rng.random(40), "y": rng.random(40)})
    frame.loc[5 : 4 + missing_target_count, "y"] = np.nan
    dataset = DatasetConfig(name="table", path="unused.csv", target="y", drop="z")
    scanned_row_counts = []

    def record_scan(scanned_frame):
        scanned_row_counts.append(len(scanned_frame))
        return find_useless_columns(scanned_frame)

    monkeypatch.setattr(table_module, "find_useless_columns", record_scan)
    table, drop = build_screened_table(frame, dataset)
    assert scanned_row_counts == expected_scans
    assert drop == ["z", "n"]
    assert table.column_names == ["x", "y"]
    assert table.findings == build_table(frame, dataset.model_copy(update={"drop": drop})).findings
