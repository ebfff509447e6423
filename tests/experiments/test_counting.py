import numpy as np
import pytest

from netsize.experiments.counting.computation import (
    count_network_labellings,
    list_dichotomies,
    list_threshold_functions,
    run_job,
    summarize_trials,
)
from netsize.experiments.counting.config import THRESHOLD_FUNCTION_COUNTS, CountingConfig

CONFIG = CountingConfig(points=[1, 2, 3, 5, 8])


@pytest.fixture(scope="module")
def raw_tables():
    return run_job(CONFIG, None, "cpu")


def test_unit_counts_match_cover_formula(raw_tables):
    units = summarize_trials(CONFIG, raw_tables, 0.95)["units"]
    assert units["labellings"].tolist() == units["cover"].tolist()
    assert units.query("points == 8 and layout == 'curve'")["labellings"].tolist() == [16, 58, 128]
    assert (units["labellings"] > units["printed"]).equals((units["inputs"] == 1) | (units["points"] == 1))


def test_network_counts_match_known_values_within_both_bounds(raw_tables):
    networks = summarize_trials(CONFIG, raw_tables, 0.95)["networks"]
    counts = networks.query("points == 8 and inputs < 3 and layout == 'curve'")["labellings"]
    assert counts.tolist() == [16, 58, 128, 58, 198, 254]
    assert networks["bounds_hold"].all()


def test_bounds_hold_inflated_count_is_false(raw_tables):
    inflated_counts = raw_tables["counts"].assign(labellings=2 ** raw_tables["counts"]["points"] + 1)
    assert not summarize_trials(CONFIG, {"counts": inflated_counts}, 0.95)["networks"]["bounds_hold"].any()


@pytest.mark.parametrize("bit_count", [1, 2, 3])
def test_list_threshold_functions_matches_known_count(bit_count):
    assert len(np.unique(list_threshold_functions(bit_count), axis=0)) == THRESHOLD_FUNCTION_COUNTS[bit_count]


def test_count_network_labellings_xor_needs_two_hidden_units():
    dichotomies = list_dichotomies(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]))
    assert [count_network_labellings(dichotomies, 4, unit_count) for unit_count in (1, 2)] == [14, 16]
