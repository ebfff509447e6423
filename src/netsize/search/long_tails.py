"""Find the features whose long tail carries signal, which the default smooth clipping would flatten."""

import numpy as np

from netsize.preprocessing.steps import SMOOTH_CLIP_LIMIT

MIN_TAIL_ROWS = 3
MIN_EXPLAINED_FRACTION = 0.02  # of a target's variance, by its trend within the tail
EXTREME_FRACTION = 0.02  # the trend must end among this fraction of the targets. That of an entry error does not


def find_long_tails(features: np.ndarray, targets: np.ndarray) -> list[int]:
    """Return their indices, given robustly scaled features[row, feature] and numeric targets[row, target]."""
    indices = set()
    for in_tail in (features > SMOOTH_CLIP_LIMIT, features < -SMOOTH_CLIP_LIMIT):
        for index in np.flatnonzero(in_tail.sum(axis=0) >= MIN_TAIL_ROWS):
            tail_rows = in_tail[:, index]
            if _has_trend(abs(features[tail_rows, index]).astype(float), targets[tail_rows], targets):
                indices.add(int(index))
    return sorted(indices)


def _has_trend(magnitudes: np.ndarray, tail_targets: np.ndarray, targets: np.ndarray) -> bool:
    """Return whether a linear fit of some column of `tail_targets` to `magnitudes` is strong and ends at an extreme."""
    if not np.ptp(magnitudes):
        return False
    centered = magnitudes - magnitudes.mean()
    coefficients = centered @ tail_targets / (centered @ centered)
    explained_variance = np.square(coefficients) * (centered @ centered) / len(targets)
    is_strong = explained_variance > MIN_EXPLAINED_FRACTION * targets.var(axis=0)
    if not is_strong.any():
        return False
    end_values = tail_targets.mean(axis=0) + coefficients * centered.max()
    lower, upper = np.quantile(targets, [EXTREME_FRACTION, 1 - EXTREME_FRACTION], axis=0)
    is_extreme = np.where(coefficients > 0, end_values > upper, end_values < lower)
    return bool((is_strong & is_extreme).any())
