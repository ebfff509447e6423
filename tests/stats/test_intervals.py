"""Confidence intervals, against SciPy and against simulations with a known mean."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from netsize.data.config import SplitConfig
from netsize.data.splits import compute_split_sizes, split_rows
from netsize.stats.intervals import compute_mean_interval, compute_median_interval, compute_proportion_interval


def compute_coverage(errors, overlap_correction):
    intervals = compute_mean_interval(pd.DataFrame(errors), overlap_correction, 0.9)
    return ((intervals["low"] < errors.mean()) & (errors.mean() < intervals["high"])).mean()


def compute_linear_rmse(train, test):
    """Return the test RMSE of least squares for each table of the arrays [table, row, column]."""
    features = train[..., :-1]
    coefficients = np.linalg.solve(features.mT @ features, features.mT @ train[..., -1:])
    return np.sqrt(np.square(test[..., :-1] @ coefficients - test[..., -1:]).mean(axis=(1, 2)))


def generate_tables(rng, row_count):
    values = rng.normal(size=(1000, row_count, 5))
    values[..., -1] += values[..., 0] + np.sin(2 * values[..., 1])
    return values


def test_mean_interval_independent_seeds_covers_without_correction():
    rng = np.random.default_rng(0)
    errors = [compute_linear_rmse(generate_tables(rng, 60), generate_tables(rng, 60)) for _ in range(16)]
    assert 0.87 < compute_coverage(np.column_stack(errors), 0) < 0.93


@pytest.mark.parametrize("size", [50, 192])
def test_mean_interval_overlapping_splits_covers_only_with_correction(size):
    values = generate_tables(np.random.default_rng(0), 300)
    groups = np.arange(300)
    counts = compute_split_sizes(groups, SplitConfig())
    orders = [split_rows(groups, counts, seed) for seed in range(16)]
    errors = np.column_stack(
        [compute_linear_rmse(values[:, order[:size]], values[:, order[-counts.test :]]) for order in orders]
    )
    assert compute_coverage(errors, 0) < 0.7
    assert 0.87 < compute_coverage(errors, counts.test / counts.train) < 0.97


def test_mean_interval_missing_seed_matches_scipy():
    values = np.random.default_rng(1).normal(0.3, 1, 12)
    [row] = compute_mean_interval(pd.DataFrame([[*values, np.nan]]), 0, 0.95).itertuples()
    expected = stats.ttest_1samp(values, 0)
    assert row.seeds == 12
    assert (row.low, row.high, row.p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


@pytest.mark.parametrize("success_count", [0, 7, 20])
def test_proportion_interval_matches_exact_binomial(success_count):
    interval = compute_proportion_interval(pd.Series([success_count]), pd.Series([20]), 0.9).iloc[0]
    expected = stats.binomtest(success_count, 20).proportion_ci(0.9)
    assert (interval["low"], interval["high"]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("count", [5, 6, 20, 201])
def test_median_interval_matches_sign_test(count):
    values = np.random.default_rng(count).normal(size=count)
    expected = (np.median(values), *stats.quantile_test(values).confidence_interval(0.95))
    assert compute_median_interval(pd.Series(values), 0.95) == pytest.approx(expected, nan_ok=True)
