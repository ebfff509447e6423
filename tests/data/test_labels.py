"""Task inference from a table's target, and the handling of class labels."""

import numpy as np
import pandas as pd
import pytest

from netsize import UserError
from netsize.data.config import DatasetConfig, SplitConfig
from netsize.data.dataset import compute_fingerprint
from netsize.data.prepare import prepare_dataset
from netsize.nn.tasks import create_task

ROW_COUNT = 120


def make_frame(labels, **columns):
    inputs = np.random.default_rng(0).random((ROW_COUNT, 2)).round(4)
    return pd.DataFrame(inputs, columns=["a", "b"]).assign(**columns, y=np.resize(np.array(labels, object), ROW_COUNT))


@pytest.mark.parametrize(
    ("labels", "options", "classes", "possible_class_count"),
    [
        (["cat", "dog", "None"], {}, ["cat", "dog", "None"], 0),
        ([True, False], {}, ["False", "True"], 0),
        (["yes", "no", "unknown"], {}, ["no", "yes", "unknown"], 0),
        ([0, 1] * 10 + ["other"], {}, ["0", "1", "other"], 0),
        ([-1, 2.5], {}, ["-1", "2.5"], 0),
        (["+", "-"], {}, ["+", "-"], 0),
        ([0, 1, "-9.0"], {"missing": -9}, ["0", "1"], 0),
        ([0, 1], {"task": "regression"}, [], 0),
        ([10, 9, 2], {}, [], 3),
        ([10, 9, 2], {"task": "classification"}, ["2", "9", "10"], 0),
        ([0.5, 1, 2], {}, [], 0),
    ],
)
def test_prepare_target_values_determine_task(prepare_csv, labels, options, classes, possible_class_count):
    info = prepare_csv(make_frame(labels), **options).info
    assert (info.classes, info.possible_class_count) == (classes, possible_class_count)
    assert info.row_count == (80 if "missing" in options else ROW_COUNT)


def test_prepare_nominal_arff_target_keeps_its_labels(project):
    rows = "".join(f"{row},{['1.1', '1.10', '3'][row % 3]}\n" for row in range(40))
    (project.directory / "t.arff").write_text(
        f"@relation t\n@attribute a real\n@attribute y {{1.1,1.10,3}}\n@data\n{rows}"
    )
    for task, classes in ((None, ["1.1", "1.10", "3"]), ("regression", [])):
        dataset = DatasetConfig(name="t", path="t.arff", target="y", task=task)
        assert prepare_dataset(dataset, ["all"], [0], SplitConfig()).info.classes == classes


@pytest.mark.parametrize(
    ("canonical", "variants"),
    [
        (["red", "green", "blue"] * 2, ["Red", " green", "blue ", "red", "GREEN", "blue"]),
        ([1, 2, 10] * 2, ["1.0", "2", "10", "1", "02", "10.00"]),
        (["yes", "no", "maybe"] * 2, ["Yes", "No", "maybe", "yes", "no", "Maybe"]),
        (["Y", "N"] * 2, ["Y", "n", "y", "N"]),
        ([1, 0] * 2, ["TRUE", "no", "1", "0.0"]),
    ],
)
def test_prepare_label_variants_give_same_fingerprints(prepare_csv, canonical, variants):
    expected = prepare_csv(make_frame(canonical), task="classification").info
    actual = prepare_csv(make_frame(variants), task="classification").info
    assert actual.fingerprints == expected.fingerprints
    assert "labels merged" in str(actual.findings)
    assert "labels merged" not in str(expected.findings)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["cat", "dog"] * 59 + ["dgo"] * 2, "'dgo' of 'y' has only 2 row.s., on lines 120-121, and a split needs 3"),
        ([0, 1] * 59 + [0, "maybe"], "'maybe' of 'y' has only 1 row"),
        (["cat", "CAT"], "nothing to learn"),
        ([f"name {row}" for row in range(ROW_COUNT)], "the limit is 100 classes"),
        ([*range(90), *["low", "high"] * 15], "has numbers, but also cells such as 'high'"),
    ],
)
def test_prepare_invalid_classes_raise(prepare_csv, labels, message):
    with pytest.raises(UserError, match=message):
        prepare_csv(make_frame(labels))


def test_audit_case_variants_and_missing_labels_are_reported(prepare_csv):
    info = prepare_csv(make_frame(["AA", "Aa", "aa", "", "b", "c"])).info
    assert len(info.classes) == 5
    assert "'AA' and 'aa' count as two classes" in str(info.findings)
    assert "20 rows have no value here: lines 5, 11" in str(info.findings)


def test_audit_class_absent_from_training_rows_is_reported(prepare_csv):
    frame = make_frame(["old", "older"] * 55 + ["new"] * 10, day=np.arange(ROW_COUNT) * 1.5)
    assert "no training row of 'new'" in str(prepare_csv(frame, time="day").info.findings)


def test_audit_column_that_determines_class_is_reported_as_leak(prepare_csv):
    info = prepare_csv(make_frame(["p", "q", "r"], code=np.resize([7, 1, 4], ROW_COUNT))).info
    assert [column for topic, column, _ in info.findings if topic == "possible leak"] == ["code"]


def test_fingerprint_same_values_differs_by_task(prepare_csv):
    frame = make_frame([0, 1, 2])
    option_sets = [{}, {"task": "classification"}, {"target": None, "targets": ["b", "y"]}]
    datasets = [prepare_csv(frame, **options) for options in option_sets]
    assert all(np.array_equal(data.values, datasets[0].values) for data in datasets)
    split = datasets[0].get_split(50, 0)
    tasks = [*(data.info.task for data in datasets), create_task(["y"], "abcd")]
    assert len({compute_fingerprint(split, task) for task in tasks}) == 4


def test_target_encoding_many_categories_gives_class_proportions(prepare_csv):
    towns = np.resize([f"town {index}" for index in range(18)], ROW_COUNT)
    data = prepare_csv(make_frame(["p", "q", "r"], town=towns))
    test = data.get_split(data.info.train_row_count, 0).test
    assert data.info.feature_count == 2 + 3
    assert (test.features[:, 2:5].argmax(axis=1) == test.targets[:, 0]).all()
