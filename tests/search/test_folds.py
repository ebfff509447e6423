"""The validation folds and test folds of a search."""

import numpy as np
import pandas as pd
import pytest
from helpers.models import build_table_study
from helpers.projects import write_csv

from netsize.config.loading import parse_study
from netsize.data.prepare import prepare_dataset
from netsize.search.folds import FoldSplitter

pytestmark = pytest.mark.usefixtures("project")


def create_splitter(table, **dataset_options):
    table.to_csv("t.csv", index=False)
    study = parse_study(build_table_study("t.csv", "y", **dataset_options))
    return FoldSplitter(prepare_dataset(study.datasets[0], ["all"], [0], study.split), study.split)


@pytest.mark.parametrize("seed", range(6))
def test_folds_with_groups_keep_groups_whole_and_hide_test_rows(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(150, 400))
    table = write_csv("t.csv", row_count)
    table["site"] = (rng.random(row_count) ** 1.3 * rng.integers(25, 90)).astype(int)
    splitter = create_splitter(table.assign(y=table["y"] > 0.3) if seed % 2 else table, group="site")
    validation_folds = splitter.get_validation_folds()
    test_folds = splitter.get_test_folds()
    for train, held_out in validation_folds + test_folds:
        assert not set(table["site"][train]) & set(table["site"][held_out])
    assert len(validation_folds) == len(test_folds) == 5
    assert sorted(splitter.get_final_fold().train) == list(range(row_count))
    for fold in validation_folds:
        assert not set(test_folds[0].held_out) & {*fold.train, *fold.held_out}
    tested_indices = np.concatenate([fold.held_out for fold in test_folds])
    assert len(set(tested_indices)) == len(tested_indices) > 0.85 * row_count


def test_folds_in_time_order_hold_out_later_rows():
    table = write_csv("t.csv", 300)
    days = table["c"] // 0.02
    splitter = create_splitter(table.assign(day=days), time="day")
    [validation_fold] = splitter.get_validation_folds()
    test_folds = splitter.get_test_folds()
    for train, held_out in [validation_fold, *test_folds]:
        assert days[train].max() < days[held_out].min()
    assert days[validation_fold.held_out].max() < days[test_folds[0].held_out].min()


def test_folds_large_table_has_one_of_each_kind():
    splitter = create_splitter(write_csv("t.csv", 8000))
    assert len(splitter.get_validation_folds()) == len(splitter.get_test_folds()) == 1


@pytest.mark.parametrize(("rare_fraction", "fold_count"), [(0.5, 1), (0.03, 3), (0.005, 4)])
def test_validation_folds_rare_class_increases_fold_count(rare_fraction, fold_count):
    table = pd.DataFrame({"x": np.random.default_rng(0).random(10_000)})
    splitter = create_splitter(table.assign(y=table["x"] < rare_fraction))
    assert len(splitter.get_validation_folds()) == fold_count
