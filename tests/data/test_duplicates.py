"""Copied rows stay together, and rows that repeat by chance are independent samples."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_generators import make_claims, make_copied_orders, make_integer_rule, make_orders, make_titanic

from netsize.data.duplicates import group_copies, group_identical_rows


def count_copies(frame):
    codes = np.column_stack([pd.factorize(values)[0] for _, values in frame.items()])
    return len(frame) - len(np.unique(group_copies(codes, group_identical_rows(codes))))


def make_sparse_integers(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(5, size=(3000, 6))).add_prefix("x")
    return frame.assign(y=rng.random(3000) < 0.3 + 0.1 * frame["x0"])


@pytest.mark.parametrize("seed", range(3))
def test_group_copies_chance_repeats_finds_none(seed):
    lookup = pd.DataFrame({"key": np.random.default_rng(seed).integers(40, size=2000)}).eval("y = key % 3")
    for frame in (make_titanic(), make_claims(5000, seed), make_integer_rule(3000, seed), lookup):
        assert frame.duplicated().mean() > 0.9
        assert count_copies(frame) == 0
    assert make_sparse_integers(seed).duplicated().sum() > 100
    assert count_copies(make_sparse_integers(seed)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_group_copies_resampled_or_concatenated_rows_finds_copies(seed):
    orders = make_orders(300, seed)
    resampled = orders.sample(6000, replace=True, random_state=seed)
    for frame in (make_copied_orders(900, seed), resampled, pd.concat([orders, orders[:1]])):
        assert count_copies(frame) == frame.duplicated().sum()
    integers = make_sparse_integers(seed)
    assert count_copies(pd.concat([integers, integers[:1000]])) > 950
    assert count_copies(pd.concat([make_claims(5000, seed)] * 3)) == 10_000


@pytest.mark.parametrize(
    ("frame", "expected_phrase"), [(make_titanic(), "by chance"), (make_copied_orders(900, 0), "by copying")]
)
def test_prepare_duplicates_reports_their_cause_and_omits_no_row(prepare_csv, frame, expected_phrase):
    info = prepare_csv(frame).info
    [detail] = [detail for topic, _, detail in info.findings if topic == "duplicates"]
    assert expected_phrase in detail
    assert sum(info.get_row_counts(info.train_row_count)) == len(frame)


def test_prepare_class_with_few_distinct_rows_is_accepted(prepare_csv):
    assert prepare_csv(make_integer_rule(3000, 0)[["a", "d", "y"]]).info.train_row_count == 1920


def test_prepare_identifier_in_copied_rows_is_dropped(prepare_csv):
    assert prepare_csv(make_copied_orders(900, 0)).info.column_names == ["x1", "x2", "y"]


@pytest.mark.parametrize(("duplicates", "expects_leak"), [("auto", False), ("anywhere", True)])
def test_target_encoding_grouped_copies_do_not_leak(prepare_csv, duplicates, expects_leak):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(300, size=900), "x": rng.normal(size=900), "y": rng.normal(size=900)})
    frame["shop"] = "shop " + frame["shop"].astype(str)
    data = prepare_csv(pd.concat([frame] * 3), duplicates=duplicates)
    train = data.get_split(data.info.train_row_count, 0).train
    assert (np.corrcoef(train.features[:, 0], train.targets[:, 0])[0, 1] > 0.15) == expects_leak


def test_target_encoding_periodic_stratified_order_does_not_leak_class(prepare_csv):
    shops = [f"shop {shop}" for shop in np.random.default_rng(0).integers(20, size=1000)]
    data = prepare_csv(pd.DataFrame({"shop": shops, "x": np.arange(1000) / 7, "y": ["p", *"qqqq"] * 200}))
    train = data.get_split(data.info.train_row_count, 0).train
    encodings = train.features[:, 0]
    assert encodings[train.targets[:, 0] == 0].std() > 0.5 * encodings.std()
