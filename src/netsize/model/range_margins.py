"""The margins of a range check: a range grows by a multiple of its tails' lengths, which held-out rows calibrate.

So a sharp edge gets a narrow margin, and a long tail a wide one.
"""

from typing import NamedTuple, Self

import numpy as np

TAIL_FRACTION = 0.02
MIN_TAIL_ROWS = 10
MIN_FACTOR = 1
SAFETY_ROWS = 60  # few rows understate the extremes, so with r = SAFETY_ROWS / rows the factor grows by sqrt(r) + r


class Extent(NamedTuple):
    """A range with the lengths of its two tails. Each array is [lower or upper, ...]."""

    bounds: np.ndarray
    tail_lengths: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, min_margin: np.ndarray | float) -> Self:
        """Return the extent of values[row, ...]. `min_margin` widens the bounds, and is the minimum tail length."""
        fraction = min(max(TAIL_FRACTION, MIN_TAIL_ROWS / len(values)), 0.5)
        tail_index = int(fraction * (len(values) - 1))
        low, lower_tail, upper_tail, high = np.sort(values, axis=0)[[0, tail_index, -1 - tail_index, -1]]
        tail_lengths = np.maximum([lower_tail - low, high - upper_tail], min_margin)
        return cls(np.array([low - min_margin, high + min_margin]), tail_lengths)

    def score_values(self, values: np.ndarray) -> np.ndarray:
        """Return how far each value is beyond the bounds, in tail lengths. It is negative inside."""
        below = (self.bounds[0] - values) / self.tail_lengths[0]
        above = (values - self.bounds[1]) / self.tail_lengths[1]
        return np.maximum(below, above)

    def compute_bounds(self, factor: float) -> np.ndarray:
        """Return [lower, upper]: the values whose score is `factor`."""
        margins = factor * self.tail_lengths
        return np.array([self.bounds[0] - margins[0], self.bounds[1] + margins[1]])


def calibrate_factor(held_out_scores: np.ndarray, flagged_fraction: float) -> float:
    """Return the score that at most `flagged_fraction` of new rows should exceed."""
    quantile = np.quantile(held_out_scores, 1 - flagged_fraction, method="higher")
    ratio = SAFETY_ROWS / len(held_out_scores)
    return float(max(quantile, MIN_FACTOR) * (1 + np.sqrt(ratio) + ratio))
