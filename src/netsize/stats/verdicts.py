"""Verdicts on differences between errors, and the correction for multiple tests."""

from typing import Any

import numpy as np
import pandas as pd

TIE = "tie"
FIRST_IS_BETTER = "first is better"
SECOND_IS_BETTER = "second is better"
NOT_RESOLVED = "not resolved"


def judge_difference(low: Any, high: Any, margin: Any) -> np.ndarray:
    """Return a verdict for each interval (`low`, `high`) of the first error minus the second.

    It is a tie only if the whole interval lies within ±`margin`, which is in the errors' units. Otherwise an
    interval that includes 0, or has NaN bounds, is not resolved. The arguments are scalars or arrays.
    """
    is_within_margin = (-margin < low) & (high < margin)
    return np.select([is_within_margin, high < 0, low > 0], [TIE, FIRST_IS_BETTER, SECOND_IS_BETTER], NOT_RESOLVED)


def adjust_holm(p_values: pd.Series) -> pd.Series:
    """Return `p_values` with Holm's correction, which controls the family-wise error rate. NaN is ignored."""
    ordered = p_values.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)
