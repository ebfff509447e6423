import json
import math
import re
from decimal import Decimal

import pytest
import typer
from typer.testing import CliRunner

from netsize import theory
from netsize.cli.bound import bound
from netsize.exceptions import UserError

app = typer.Typer()
app.command()(bound)


def run_bound(options):
    result = CliRunner().invoke(app, options.split(), env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return re.sub(r"\x1b\[[\d;]*m", "", result.output)


def compute_bounds(options):
    return {
        (row["bound"], row["method"], row["status"]): row
        for row in json.loads(run_bound(f"{options} --json"))["bounds"]
    }


def test_bound_threshold_network_marks_default_and_printed_forms():
    output = run_bound("--inputs 2 --hidden 3 --epsilon 0.1 --eta 0.1")
    assert re.search(r"Theorem 2 +tight count +10,523 +proven \(default\)", output)
    assert re.search(r"Lemma 1 +4,623 +as printed, not a proven guarantee", output)
    assert re.search(r"Baum-Haussler +weight count +29,764 +formula unchecked", output)
    assert "training error of at most 0.5 epsilon" in " ".join(output.split())


def test_bound_options_are_passed_to_theorems():
    rows = compute_bounds("--functions 101 --epsilon 0.05 --eta 0.01 --r 0.8 --bayes-error 0.1")
    arguments = math.log(101), 0.05, 0.01
    expected = [
        theory.thm1_m(*arguments),
        theory.thm2_m(*arguments, 0.8),
        theory.thm2_m_binomial(*arguments, 0.8),
        theory.thm3_m(*arguments, 0.1),
    ]
    assert [row["samples"] for row in rows.values()] == expected


def test_bound_relu_net_uses_vc_dimension():
    row = compute_bounds("--inputs 3 --width 4 --depth 2 --samples 1e6")["Theorem 1", "VC dimension", "unchecked"]
    log_growth = 934 * math.log(math.e * 2e6 / 934)
    assert row["epsilon"] == pytest.approx(math.sqrt(8 * (log_growth + math.log(4 / 0.05)) / 1e6))


@pytest.mark.parametrize(
    ("class_size", "log10"),
    [("1000", 3), ("1.5e3", math.log10(1500)), ("10^3", 3), ("10**9000", 9000), ("1e9000", 9000)],
)
def test_bound_class_size_accepts_powers(class_size, log10):
    row = compute_bounds(f"--functions {class_size} --samples 1e6")["Theorem 1", "union bound", "proven"]
    assert row["epsilon"] == pytest.approx(theory.thm1_eps(log10 * math.log(10), 10**6, 0.05))


def test_bound_vacuous_result_is_flagged_and_unclipped():
    options = "--inputs 10 --hidden 5 --samples 100"
    assert re.search(r"Theorem 1 +tight count +vacuous", run_bound(options))
    rows = compute_bounds(options)
    assert all(row["vacuous"] for row in rows.values() if row["status"] != "printed")
    assert rows["Theorem 1", "tight count", "proven"]["epsilon"] > 1


def test_bound_theorem3_is_vacuous_at_total_error_of_one():
    rows = compute_bounds("--functions 101 --epsilon 0.7 --bayes-error 0.3")
    assert [row["bound"] for row in rows.values() if row["vacuous"]] == ["Theorem 3"]


def test_bound_table_rounds_up():
    assert 0.06443 < theory.thm1_eps(math.log(101), 1000, 0.05) < 0.06444
    assert "0.06444" in run_bound("--functions 101 --samples 1000")


def test_bound_size_beyond_float_range_is_formatted():
    options = "--inputs 784 --hidden 2000 --epsilon 0.1"
    assert re.search(r"7.664e581 +as printed, not a proven guarantee", run_bound(options))
    size = compute_bounds(options)["Theorem 1", "Lemma 1", "printed"]["samples"]
    assert abs(Decimal(size) / Decimal("7.6631419100401362e581") - 1) < 1e-9


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--inputs 100000 --hidden 100000 --epsilon 0.1", "1e4000"),
        ("--inputs 1 --hidden 1 --epsilon 0.1 --eta 0.01", "above eta"),
        ("--inputs 2 --hidden 3 --epsilon 0.6", "at most 0.5"),
        ("--functions 5 --epsilon 0.1 --r 0.01", "r >= 0.05"),
    ],
)
def test_bound_unsolvable_row_reports_reason_and_keeps_default(options, reason):
    rows = compute_bounds(options).values()
    unsolved_rows = [row for row in rows if row["samples"] is None]
    assert unsolved_rows
    assert all(reason in row["no_answer"] and not row["default"] for row in unsolved_rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--functions 5", "either --epsilon"),
        ("--functions 5 --epsilon 0.1 --samples 9", "either --epsilon"),
        ("--epsilon 0.1", "Describe one class"),
        ("--inputs 3 --width 4 --epsilon 0.1", "Describe one class"),
        ("--inputs 3 --hidden 4 --functions 5 --epsilon 0.1", "Describe one class"),
        ("--inputs 3 --hidden 0 --epsilon 0.1", "--hidden must"),
        ("--functions 5 --epsilon 1", "--epsilon must"),
        ("--functions 5 --epsilon 0.1 --eta nan", "--eta must"),
        ("--functions 5 --epsilon 0.1 --r 2", "--r must"),
        ("--functions 5 --epsilon 0.1 --bayes-error -0.1", "--bayes-error must"),
        ("--functions many --epsilon 0.1", "--functions must"),
        ("--functions 0 --epsilon 0.1", "--functions must"),
        ("--functions 5 --samples 2.5", "--samples must"),
    ],
)
def test_bound_invalid_option_raises_user_error(options, message):
    with pytest.raises(UserError, match=message):
        run_bound(options)
