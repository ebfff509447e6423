import numpy as np
import pandas as pd
import pytest

from netsize.stats.verdicts import adjust_holm, judge_difference


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-0.04, 0.04, "tie"),
        (0.01, 0.04, "tie"),
        (-0.04, 0.06, "not resolved"),
        (np.nan, np.nan, "not resolved"),
        (-0.06, -0.01, "first is better"),
        (0.01, 0.06, "second is better"),
    ],
)
def test_judge_difference_tie_requires_interval_within_margin(low, high, expected):
    assert judge_difference(low, high, 0.05) == expected


def test_adjust_holm_missing_value_is_ignored():
    adjusted = adjust_holm(pd.Series([0.04, np.nan, 0.01, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.06, np.nan, 0.03, 0.06, 0.02])
