"""How much a model's error may exceed the best error and still be selected as equally good.

Discarding a clearly worse fit uses the coarser `Task.compute_error_threshold`, which needs no baseline.
"""

from typing import NamedTuple, Self

import numpy as np

from netsize.nn.tasks import Task

GAIN_FACTOR = 2.5  # a tolerance of 2% gives up at most 5% of the best model's gain over a constant
# Of the constant's error, by metric. Where classes separate, the log loss nears 0, and a fraction of it means nothing.
MIN_UNIT_FRACTIONS = {"log_loss": 0.05}


class ErrorScale(NamedTuple):
    """Converts a tolerance to a difference in error.

    The unit is the best error, but at least `min_unit`. Under a weak signal it is reduced, so that the tolerance
    preserves most of the gain over `constant_error`.
    """

    constant_error: float
    min_unit: float

    @classmethod
    def from_task(cls, task: Task, constant_error: float) -> Self:
        return cls(constant_error, MIN_UNIT_FRACTIONS.get(task.metric, 0.0) * constant_error)

    def compute_unit(self, best_error: float) -> float:
        """Return the difference in error that a tolerance of 1 would allow."""
        unit = max(best_error, self.min_unit)
        gain = self.constant_error - best_error
        return min(unit, GAIN_FACTOR * gain) if gain >= 0 else unit

    def compute_threshold(self, best_error: float, tolerance: float) -> float:
        """Return the largest error within `tolerance` of `best_error`."""
        return best_error + tolerance * self.compute_unit(best_error)

    def compute_excess(self, errors: np.ndarray, best_error: float) -> np.ndarray:
        """Return the tolerance that each of `errors` would need."""
        return (errors - best_error) / (self.compute_unit(best_error) or 1)
