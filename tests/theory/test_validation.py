import math
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

from netsize import theory
from netsize.exceptions import UserError


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("thm1_m", (1, 0, 0.1), "eps must be a finite number above 0 and below 1, not 0"),
        ("thm1_m", (1, 0.1, 1), "eta must"),
        ("thm1_m", (-1, 0.1, 0.1), "log_N must"),
        ("thm1_m", (math.inf, 0.1, 0.1), "log_N must"),
        ("thm1_m", (1, math.nan, 0.1), "eps must"),
        ("thm1_m", (1, "0.1", 0.1), "not '0.1'"),
        ("thm1_eps", (1, 2.5, 0.1), "m must be a whole number"),
        ("thm1_eps", (1, True, 0.1), "m must"),
        ("thm1_eps", (1, 10**5000, 0.1), "to 1e4000, not 1e5000"),
        ("thm1_eps", (1, Decimal("1e999999999"), 0.1), "1e4000"),
        ("thm2_m", (1, 0.1, 0.1, 0), "r must"),
        ("thm3_m", (1, 0.1, 0.1, 1), "p0 must"),
        ("thm1_m_net", (0, 1, 0.1, 0.1), "n must"),
        ("thm1_m_net", (1, 1, 0.1, 0.1, "true"), "valid, printed"),
        ("thm1_m_net", (1, 1, 0.1, 0.1, "valid", "loose"), "tight, lemma1"),
        ("phi", (-1, 2), "m must"),
        ("bh_m", (13, 4, 0.6), "at most 0.5"),
        ("bh_vc", (13, 1), "U must"),
        ("bh_log_growth", (12, 13, 4), "from 13"),
        ("relu_pdim", (3, 1, 1), "two hidden units"),
        ("truncate", (1, -1), "M must"),
        ("lw_log_cover", (3, 1, 1, 2), "at most the truncation level"),
        ("lw_log_failure", (31, 3, 2, 2, 0.2), "Raise m or theta"),
        ("lw_log_failure", (100, 3, 2, 0.5, 0.2), "M must"),
        ("lw_log_ratio6", (32, 3, 2, 0.4, 0.2), "Raise m or M"),
        ("table1_width", ("sparse", 100, 2, 1), "needs s and N"),
        ("table1_width", ("sparse", 100, 2, 1, 10, 3), "at most N"),
        ("table1_width", ("smooth", 100, 2, 1, 1, 3), "Only the sparse"),
    ],
)
def test_formula_invalid_argument_raises_user_error(formula, arguments, message):
    constants = {"lw_log_ratio6": {"c_outer": 1, "c_inner": 1}, "table1_width": {"constant": 1}}
    with pytest.raises(UserError, match=message):
        getattr(theory, formula)(*arguments, **constants.get(formula, {}))


@pytest.mark.parametrize(
    ("formula", "arguments", "limit"),
    [
        ("phi", (10**9, 10**6), "10,000 digits"),
        ("log_phi", (10**30, 10**30 // 2), "1,000,000 terms"),
        ("thm1_m_net", (10**9, 10**9, 0.1, 0.1, "valid", "lemma1"), "1e4000"),
        ("thm1_m", (10**4000, 0.1, 0.1), "1e4000"),
        ("thm2_m_binomial", (1, 0.1, 0.1, 0.001), "r >= 0.05"),
        ("thm2_eps_binomial", (1, 10**13, 0.1, 0.5), "1e12"),
    ],
)
def test_formula_beyond_limit_raises_limit_error(formula, arguments, limit):
    with pytest.raises(theory.LimitError, match=limit):
        getattr(theory, formula)(*arguments)


def test_formula_accepts_numpy_scalars_and_integral_floats():
    assert theory.phi(np.int64(100), 1e2) == 2**100
    assert theory.binom_log_tail(100, np.float32(0.1), np.float64(0.9)) == theory.binom_log_tail(100, 0.1, 0.9)


def test_thm2_eps_below_float_range_is_nonzero():
    assert abs(theory.thm2_eps(1, 10**400, 1 / math.e, 1) / Decimal("4e-400") - 1) < 1e-12


def test_theory_import_loads_no_heavy_library():
    script = "import sys, netsize.theory.presentation, netsize.cli.bound; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "scipy", "pandas", "numpy"} & set(modules)
