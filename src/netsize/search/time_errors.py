"""The errors of a frozen model along the test period of a table in time order."""

from typing import Any

import numpy as np
import pandas as pd

from netsize.data.dataset import PreparedDataset
from netsize.data.reading.column_types import convert_from_days
from netsize.data.time_splits import assign_periods
from netsize.search.refit import FoldPredictions
from netsize.search.time_features import find_time_column

INTERVAL_PERIOD_COUNT = 5
MAX_TABLE_PERIODS = 12
MIN_TABLE_PERIODS = 3
MIN_PERIOD_ROWS = 30  # unless that gives fewer than MIN_TABLE_PERIODS


def list_interval_samples(data: PreparedDataset, folds: list[FoldPredictions]) -> list[FoldPredictions]:
    """Return the sets of test rows that count as the samples of an interval, since neighboring rows are correlated.

    These are `folds` if each has its own groups, and otherwise consecutive periods of the only fold.
    """
    if len(folds) > 1:
        return folds
    [fold] = folds
    periods = assign_periods(data.group_ids[1][fold.row_indices], INTERVAL_PERIOD_COUNT)
    return [_select_rows(fold, periods == period) for period in np.unique(periods)]


def _select_rows(fold: FoldPredictions, row_mask: np.ndarray) -> FoldPredictions:
    arrays = {name: value for name, value in fold._asdict().items() if isinstance(value, np.ndarray)}
    row_arrays: dict[str, Any] = {name: value[row_mask] for name, value in arrays.items() if name != "target_scale"}
    predictions = {name: values[row_mask] for name, values in fold.predictions.items()}
    return fold._replace(predictions=predictions, **row_arrays)


def build_time_error_table(data: PreparedDataset, folds: list[FoldPredictions]) -> pd.DataFrame:
    """Return each model's error in each period of the rows that `folds` hold out."""
    task = data.info.task
    row_indices = np.concatenate([fold.row_indices for fold in folds])
    time_ranks = data.group_ids[1][row_indices]
    period_count = int(np.clip(len(row_indices) // MIN_PERIOD_ROWS, MIN_TABLE_PERIODS, MAX_TABLE_PERIODS))
    periods = assign_periods(time_ranks, period_count)
    rows = []
    for name in folds[0].predictions:
        residuals = np.concatenate([fold.compute_residuals(name, task) for fold in folds])
        for period in np.unique(periods):
            is_in_period = periods == period
            start, end = _format_time_range(data, row_indices[is_in_period])
            sample_weight = data.get_sample_weight(row_indices[is_in_period])
            error = task.compute_error(residuals[is_in_period], sample_weight=sample_weight)
            rows.append((name, start, end, is_in_period.sum(), error))
    return pd.DataFrame(rows, columns=["model", "start", "end", "rows", "error"])


def _format_time_range(data: PreparedDataset, row_indices: np.ndarray) -> list[str]:
    """Return the first and the last time of these rows. A time column that was dropped has only its ranks."""
    index = find_time_column(data.info)
    times = data.group_ids[1][row_indices] if index is None else data.values[row_indices, index]
    bounds = times.min(), times.max()
    if index is not None and data.info.input_columns[index].kind == "date":
        return [str(convert_from_days(days, "s")) for days in bounds]
    return [f"{time:.15g}" for time in bounds]
