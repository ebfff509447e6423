import numpy as np

from netsize.nn.architecture import Architecture
from netsize.nn.mlp import count_dead_units


def test_count_dead_units_unit_active_only_on_last_row_is_not_counted():
    inputs = np.zeros((5000, 1), np.float32)
    weights = np.array([1, -1, 0, 0, 1, 1, 0], np.float32)
    assert count_dead_units(weights, Architecture(1, 2, 1), inputs) == 2
    inputs[-1] = 1
    assert count_dead_units(weights, Architecture(1, 2, 1), inputs) == 1
