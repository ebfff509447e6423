import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from netsize import theory
from netsize.data.target_functions import wendland

CASES = json.loads(Path(__file__).with_name("theory-golden.json").read_text())
CONSTANTS = {"lw_log_ratio6": {"c_outer": 1, "c_inner": 1}, "table1_width": {"constant": 1}}


def evaluate_formula(formula, arguments):
    if formula == "target_g":
        return wendland(np.array([arguments["x"]], float)).item()
    return getattr(theory, formula)(**arguments, **CONSTANTS.get(formula, {}))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_formula_matches_golden_value(case):
    value = evaluate_formula(case["formula"], case["args"])
    expected = case["value"]
    if isinstance(expected, int) and expected < 1e12:
        assert (value, type(value)) == (expected, type(expected))
    else:
        assert abs(Decimal(value) / Decimal(expected) - 1) < 1e-9
