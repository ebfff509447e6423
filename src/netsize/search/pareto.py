"""The Pareto frontier of validation error against bytes, and the selection of models from the candidate table."""

import numpy as np
import pandas as pd

from netsize.nn.tasks import Task
from netsize.search.candidates import BOOSTED_TREES, NET, BaselineConfig, Candidate
from netsize.search.tolerance import ErrorScale

# The error rises steeply just below the least size that suffices, and that size varies between fits.
REFIT_EXTRA_BYTES = 100


def find_frontier(table: pd.DataFrame, task: Task, best_net_error: float) -> pd.Series:
    """Return a mask of the rows that beat every smaller model of their kind. `table` is sorted by bytes."""
    errors = table["validation_error"].fillna(np.inf)
    smaller_model_errors = errors.groupby(table["model"]).transform(
        lambda group: group.cummin().shift(fill_value=np.inf)
    )
    # Under a tight `max_bytes`, a net with fewer features is preferred to a constant that some net beats.
    is_beaten_constant = (table["optimizer"] == task.constant_baseline) & (errors > best_net_error)
    return (errors < smaller_model_errors) & ~is_beaten_constant


def compute_error_threshold(table: pd.DataFrame, task: Task, tolerance: float) -> float:
    """Return the largest validation error that is within `tolerance` of the best net's."""
    errors = table.groupby("model")["validation_error"].min()
    return ErrorScale.from_task(task, errors[task.constant_baseline]).compute_threshold(errors[NET], tolerance)


def select_candidate(
    table: pd.DataFrame, task: Task, tolerance: float, max_bytes: int | None
) -> tuple[Candidate, int | None]:
    """Return the smallest net within `tolerance` of the best or, given `max_bytes`, the best net that fits.

    The second value is its row index in `table`, or None if no evaluated net fits.
    """
    frontier = table[(table["model"] == NET) & table["on_frontier"]]
    if max_bytes:
        eligible_indices = frontier.index[frontier["bytes"] <= max_bytes][::-1]
    else:
        threshold = compute_error_threshold(table, task, tolerance)
        eligible_indices = frontier.index[frontier["validation_error"] <= threshold]
    row_index = None if eligible_indices.empty else int(eligible_indices[0])
    if max_bytes and (row_index is None or frontier.at[row_index, "pruned"]):
        # A net between two points of the frontier is likely better than the smaller one.
        pruned = table[table["pruned"].eq(True) & (table["bytes"] > max_bytes)]
        larger = pruned if row_index is None else pruned[pruned["on_frontier"]]
        if not larger.empty:
            return _read_candidate(larger.iloc[0])._replace(max_bytes=max_bytes), row_index
    candidate = _read_candidate(frontier.loc[frontier.index[0] if row_index is None else row_index])
    if candidate.is_pruned:
        refit_bytes = candidate.max_bytes + REFIT_EXTRA_BYTES
        candidate = candidate._replace(max_bytes=min(refit_bytes, max_bytes or refit_bytes))
    return candidate, row_index


def _read_candidate(row: pd.Series) -> Candidate:
    return Candidate.from_row(row.to_dict())._replace(max_bytes=int(row["bytes"]))


def select_best_baselines(table: pd.DataFrame, task: Task) -> dict[BaselineConfig, float]:
    """Return the best configuration of each kind of baseline, with its validation error."""
    sorted_table = table.fillna({"validation_error": np.inf}).sort_values("validation_error", kind="stable")
    errors = {}
    for name in (*task.baseline_names, BOOSTED_TREES):
        rows = sorted_table[sorted_table["model"] == name]
        if not rows.empty:
            best_row = rows.iloc[0].to_dict()
            errors[BaselineConfig.from_row(best_row)] = best_row["validation_error"]
    return errors
