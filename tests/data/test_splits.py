import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from netsize.data.config import SplitConfig
from netsize.data.duplicates import group_identical_rows
from netsize.data.splits import compute_split_sizes, split_copied_rows, split_rows
from netsize.exceptions import UserError


def make_group_labels(group_sizes, factor, seed):
    """Return each row's group, in random order."""
    labels = np.repeat(np.arange(len(group_sizes)), np.array(group_sizes) * factor)
    return np.random.default_rng(seed).permutation(labels)


def split_into_parts(row_indices, sizes):
    return np.split(row_indices, np.cumsum(sizes)[:2])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([1, 1, 2, 3, 9]), min_size=20, max_size=120), st.integers(1, 3), st.integers(0, 99))
def test_split_rows_any_groups_stay_whole_with_fixed_sizes(group_sizes, factor, seed):
    labels = make_group_labels(group_sizes, factor, seed)
    group_ids = group_identical_rows(np.column_stack([labels, labels]).astype(float))
    try:
        sizes = compute_split_sizes(group_ids, SplitConfig())
    except UserError:
        assume(False)
    row_indices = split_rows(group_ids, sizes, seed)
    assert len(set(row_indices)) == len(row_indices) == sum(sizes)
    parts = [set(labels[part]) for part in split_into_parts(row_indices, sizes)]
    assert sum(map(len, parts)) == len(set.union(*parts))


def test_split_rows_many_seeds_test_each_row_equally_often():
    group_ids = np.arange(50)
    sizes = compute_split_sizes(group_ids, SplitConfig())
    test_indices = np.concatenate([split_rows(group_ids, sizes, seed)[-sizes.test :] for seed in range(500)])
    assert stats.chisquare(np.bincount(test_indices)).pvalue > 0.01


@pytest.mark.parametrize("same_test", [False, True])
def test_split_rows_with_classes_stratifies_each_part_and_prefix(same_test):
    class_counts = np.array([700, 250, 44, 3, 3])
    classes = make_group_labels(class_counts, factor=1, seed=0)
    group_ids = np.arange(1000)
    sizes = compute_split_sizes(group_ids, SplitConfig())
    test_sets = set()
    for seed in range(20):
        row_indices = split_rows(group_ids, sizes, seed, same_test, classes)
        train, validation, test = split_into_parts(row_indices, sizes)
        assert sorted(row_indices) == list(group_ids)
        for part in (train, validation, test, train[:100]):
            counts = np.bincount(classes[part], minlength=5)
            assert counts.min() >= 1
            assert np.abs(counts - class_counts * len(part) / 1000).max() < 3
        test_sets.add(frozenset(test))
    assert len(test_sets) == (1 if same_test else 20)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([1, 2, 3, 9]), min_size=30, max_size=90), st.integers(1, 3), st.booleans())
def test_split_copied_rows_any_groups_stay_whole_and_use_every_row(group_sizes, factor, same_test):
    labels = make_group_labels(group_sizes, factor, seed=0)
    group_ids = group_identical_rows(labels[:, None])
    sizes, splits = split_copied_rows(group_ids, SplitConfig(same_test=same_test), [0, 1, 2], labels % 2)
    test_sets = set()
    for row_indices in splits:
        assert sorted(row_indices) == list(range(len(labels)))
        parts = [frozenset(labels[part]) for part in split_into_parts(row_indices, sizes)]
        assert sum(map(len, parts)) == len(group_sizes)
        test_sets.add(parts[2])
    assert (len(test_sets) == 1) == same_test
