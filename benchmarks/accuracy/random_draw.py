"""Compare `netsize run` with default models on one half of the randomly drawn problems.

python -m benchmarks.accuracy.random_draw RECORDS.jsonl tuning|held-out
"""

import argparse
from functools import partial
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
import pandas as pd

from benchmarks.accuracy.contenders import Case, Contender, measure_contender, run_command, run_estimator
from benchmarks.accuracy.default_models import DEFAULT_MODELS
from benchmarks.accuracy.problems import Problem
from benchmarks.accuracy.random_problems import HALVES, RandomProblem, draw_problems
from benchmarks.accuracy.records import append_record, get_run_directory, read_records
from benchmarks.commands import ROOT
from benchmarks.problem import print_table

REFERENCE_MODELS = ["constant", "linear", "boosted_trees", "random_forest"]
ERROR_FLOOR = 0.05  # of the constant's error, so that exact relations do not decide
MAX_REPORTED_RATIO = 1.5
SHORT_BUDGET = 0.1


def measure_problem(problem: RandomProblem, records_file: Path, contender_names: list[str] | None) -> None:
    """Append a record for each selected contender that has none."""
    case = Case(Problem(problem.kind, problem.target, lambda _: pd.DataFrame()), *problem.load_split())
    contenders: dict[str, Contender] = DEFAULT_MODELS | {
        "netsize": partial(run_command, checkout=ROOT, directory=get_run_directory(records_file, problem.name, 0)),
        "short_search": partial(run_estimator, budget=SHORT_BUDGET),
    }
    finished = {record["contender"] for record in read_records(records_file) if record["problem"] == problem.name}
    for name in contender_names or contenders:
        if name not in finished:
            key = {"problem": problem.name, "contender": name}
            try:
                measurements = measure_contender(contenders[name], case)
            except (CalledProcessError, ValueError) as error:  # the summary counts the tables that each one fitted
                print(f"{name} refused {problem.name}: {error}")
                continue
            append_record(records_file, key | measurements)


def print_summary(records: pd.DataFrame) -> None:
    cases = records.pivot(index="problem", columns="contender")
    floors = ERROR_FLOOR * cases["error", "constant"]
    errors = cases["error"].clip(lower=floors, axis=0)
    best_errors = errors[REFERENCE_MODELS].min(axis=1)
    rows = []
    for name, contender_errors in errors.items():
        tree_ratios = (contender_errors / errors["boosted_trees"]).dropna()
        best_ratios = contender_errors / best_errors
        rows.append(
            {
                "model": name,
                "tables": str(len(tree_ratios)),
                "median over trees": f"{tree_ratios.median():.3f}",
                "geometric mean": f"{np.exp(np.log(tree_ratios).mean()):.3f}",
                "over 3% behind the best of four": str((best_ratios > 1.03).sum()),
                "over 10%": str((best_ratios > 1.1).sum()),
                "median seconds": f"{cases['seconds', name].median():.1f}",
            }
        )
    print_table("Held-out error", rows)
    if "netsize" in errors:
        _print_command_details(cases.xs("netsize", axis=1, level="contender"), floors, best_errors)


def _print_command_details(command: pd.DataFrame, floors: pd.Series, best_errors: pd.Series) -> None:
    columns = ["error", "reported", "reported_low", "reported_high"]
    errors = command[columns].dropna().clip(lower=floors, axis=0)
    is_misreported = abs(np.log(errors["error"] / errors["reported"])) > np.log(MAX_REPORTED_RATIO)
    is_covered = errors["error"].between(errors["reported_low"], errors["reported_high"])
    # The held-out error is an estimate too. Its variance is the reported one's times the ratio of their row counts.
    widening = np.sqrt(1 + command["reported_row_ratio"].dropna())
    low = errors["reported"] * (errors["reported_low"] / errors["reported"]) ** widening
    high = errors["reported"] * (errors["reported_high"] / errors["reported"]) ** widening
    is_consistent = errors["error"].between(low, high)
    print(f"The median model has {command['bytes'].median():,.0f} bytes.")
    print(f"The reported error is off by over {MAX_REPORTED_RATIO} times on {is_misreported.sum()} tables.")
    print(f"Its interval covers the held-out error on {is_covered.sum()} of {len(is_covered)}.")
    print(f"With the held-out rows' own sampling error, it does on {is_consistent.sum()}.")
    ratios = (errors["error"] / best_errors).sort_values(ascending=False)
    print("Over 3% behind:", ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios[ratios > 1.03].items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="the file of measurements. Fits that it lists are not repeated")
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("--only", nargs="+", help="contenders, such as netsize or catboost")
    options = parser.parse_args()
    problems = [problem for problem in draw_problems() if problem.half == options.half]
    for problem in problems:
        measure_problem(problem, options.records, options.only)
    records = pd.DataFrame(read_records(options.records))
    print_summary(records[records["problem"].isin([problem.name for problem in problems])])


if __name__ == "__main__":
    main()
