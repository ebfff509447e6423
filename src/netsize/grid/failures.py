"""Failed nets and failed seeds. The store records only a run's training status, so baselines are applied here."""

from collections.abc import Mapping

import pandas as pd

from netsize.config.schema import Study
from netsize.data.dataset import DatasetInfo
from netsize.grid.collect import SPLIT_PARTS, list_secondary_metrics

WORSE_THAN_CONSTANT = "worse_than_constant"
FAILED_STATUSES = ["collapsed", "diverged", WORSE_THAN_CONSTANT]
MAX_RATIO_TO_CONSTANT = 2  # of a net's error to that of the constant baseline
SPLIT_KEY = ["dataset", "size", "seed"]


def mark_worse_than_constant(
    study: Study, infos: Mapping[str, DatasetInfo], runs: pd.DataFrame, baseline_runs: pd.DataFrame
) -> pd.Series:
    """Return the status of `runs`, with `worse_than_constant` for nets far worse than the constant on their split.

    The limit is a multiple of the constant's largest error on the training, validation and test rows, since a few
    rows can have a small error by chance. Test errors count too: a net with exploded weights may look constant on all
    but one row. Nets that overfit under `select: last` are exempt, because that setting exists to show overfitting.
    """
    constant = _join_constant_baseline(infos, baseline_runs, runs[SPLIT_KEY])
    limits = MAX_RATIO_TO_CONSTANT * constant[["train_error", "validation_error", "test_error"]].max(axis=1)
    held_out_columns = ["validation_error", "test_error"] if study.selection == "validation" else ["oracle_error"]
    is_worse = (runs[held_out_columns].max(axis=1) > limits) & (limits > 0)
    has_fitted = (runs["status"] == "ok") & (runs["train_error"] < constant["train_error"])
    is_exempt = (runs["status"] == "diverged") | (has_fitted & runs["recipe"].isin(study.last_epoch_recipes))
    return runs["status"].cat.add_categories(WORSE_THAN_CONSTANT).mask(is_worse & ~is_exempt, WORSE_THAN_CONSTANT)


def mask_early_divergence(
    study: Study, infos: Mapping[str, DatasetInfo], runs: pd.DataFrame, baselines: pd.DataFrame
) -> pd.DataFrame:
    """Return `runs` with NaN errors for nets that diverged before any epoch came near the constant baseline."""
    diverged = runs[runs["status"] == "diverged"]
    constant = _join_constant_baseline(infos, baselines, diverged[["dataset", "size"]])
    constant_errors = constant["validation_error_mean" if study.selection == "validation" else "error_mean"]
    has_no_result = diverged[f"{study.selection}_error"] > MAX_RATIO_TO_CONSTANT * constant_errors
    is_masked = runs.index.isin(diverged.index[has_no_result])
    metrics = ["error", *list_secondary_metrics(infos, runs)]
    columns = ["oracle_error", *(f"{part}_{metric}" for part in SPLIT_PARTS for metric in metrics)]
    runs = runs.copy(deep=False)
    for column in columns:
        runs[column] = runs[column].mask(is_masked)
    return runs


def count_failed_nets(table: pd.DataFrame) -> pd.Series:
    """Return the number of failed nets in each row of the summary or the grid table."""
    return table[FAILED_STATUSES].sum(axis=1)


def _join_constant_baseline(
    infos: Mapping[str, DatasetInfo], baselines: pd.DataFrame, keys: pd.DataFrame
) -> pd.DataFrame:
    """Return the constant model's row of `baselines` for each row of `keys`, with the index of `keys`."""
    constant = baselines[baselines["model"].isin([info.task.constant_baseline for info in infos.values()])]
    return constant.set_index(list(keys)).reindex(pd.MultiIndex.from_frame(keys)).set_axis(keys.index)
