"""The bounds on a model's numeric predictions."""

import numpy as np

MIN_MARGIN = 0.25  # as a fraction of the targets' range
TAIL_FRACTION = 0.01


def fit_prediction_bounds(targets: np.ndarray) -> np.ndarray:
    """Return [2, target] for targets[row, target]: their range with a margin, which crosses 0 only if they do.

    The margin at each end is `MIN_MARGIN`, or for a long tail the span of its last `TAIL_FRACTION` of rows.
    """
    low, lower_tail, upper_tail, high = np.quantile(targets, [0, TAIL_FRACTION, 1 - TAIL_FRACTION, 1], axis=0)
    min_margin = MIN_MARGIN * (high - low)
    lower = low - np.maximum(lower_tail - low, min_margin)
    upper = high + np.maximum(high - upper_tail, min_margin)
    lower = np.where(low >= 0, np.maximum(lower, 0), lower)
    upper = np.where(high <= 0, np.minimum(upper, 0), upper)
    return np.array([lower, upper])
