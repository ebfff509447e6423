"""The sample size at which a classifier's generalization gap is small, compared with Zhang's bound."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from netsize import theory
from netsize.config.schema import Study
from netsize.data.dataset import DatasetInfo
from netsize.stats.metric_columns import Tables

FAILURE_PROBABILITY = 0.1  # the theorem's η, and the fraction of seeds that may exceed the reported gap
NET_KEY = ["dataset", "recipe", "width", "depth"]


def build_gap_tables(study: Study, infos: Mapping[str, DatasetInfo], runs: pd.DataFrame, max_gap: float) -> Tables:
    run_gaps = runs["test_error_rate"] - runs["train_error_rate"]
    groups = run_gaps.groupby([runs[key] for key in (*NET_KEY, "size")], observed=True)
    gaps = pd.DataFrame({"gap_mean": groups.mean(), "gap": groups.quantile(1 - FAILURE_PROBABILITY, "higher")})
    gaps = gaps.reset_index()
    rows = []
    for (dataset, recipe, width, depth), curve in gaps.groupby(NET_KEY, observed=True):
        info = infos[dataset]
        config = study.get_training_config(study.datasets_by_name[dataset], recipe)
        bound: float = np.nan
        if config.activation == "relu" and not config.skip and width * depth > 1:
            bound = theory.relu_gap_m(
                info.feature_count, int(width), int(depth), len(info.classes), max_gap, FAILURE_PROBABILITY
            )
        rows.append((dataset, recipe, width, depth, curve["size"].max(), find_sufficient_size(curve, max_gap), bound))
    sample_sizes = pd.DataFrame(rows, columns=[*NET_KEY, "most_rows", "enough_rows", "bound_rows"])
    return {"gaps": gaps, "rows_for_gap": sample_sizes}


def find_sufficient_size(curve: pd.DataFrame, max_gap: float) -> float:
    """Return the smallest `size` in `curve` from which every `gap` is at most `max_gap`, or NaN."""
    max_failing_size = curve.loc[~(curve["gap"] <= max_gap), "size"].to_numpy().max(initial=0)
    return curve.loc[curve["size"] > max_failing_size, "size"].min()
