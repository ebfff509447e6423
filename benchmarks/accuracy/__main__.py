"""Fit every contender on three splits of every problem, and print the comparison."""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.contenders import Case, measure_contender, run_command, run_estimator, select_peers
from benchmarks.accuracy.problems import PROBLEMS, split_rows
from benchmarks.accuracy.records import append_record, get_run_directory, read_records
from benchmarks.accuracy.summary import print_summary
from benchmarks.commands import ROOT


def measure_problem(name: str, seed: int, options: argparse.Namespace) -> None:
    """Append a record for each selected contender that has none."""
    problem = PROBLEMS[name]
    case = Case(problem, *split_rows(problem.load_table(options.tables), seed))
    run_directory = get_run_directory(options.records, name, seed)
    contenders = select_peers(case)
    contenders["netsize"] = partial(run_command, checkout=ROOT, directory=run_directory)
    if options.max_bytes:
        contenders["netsize"] = partial(run_estimator, max_bytes=options.max_bytes)
    if options.earlier and seed == 0 and not case.is_classification:
        earlier_directory = run_directory.with_suffix(".earlier")
        contenders["earlier"] = partial(run_command, checkout=options.earlier.resolve(), directory=earlier_directory)
    finished = {(record["problem"], record["split"], record["contender"]) for record in read_records(options.records)}
    for contender_name, contender in contenders.items():
        is_selected = not options.only or contender_name in options.only
        if is_selected and (name, seed, contender_name) not in finished:
            key = {"problem": name, "split": seed, "contender": contender_name}
            append_record(options.records, key | measure_contender(contender, case))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the directory with the public files")
    parser.add_argument("records", type=Path, help="the file of measurements. Fits that it lists are not repeated")
    parser.add_argument("--earlier", type=Path, help="a checkout of another netsize, to compare on the first split")
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--max-bytes", type=int, help="fit the estimator with this limit, in place of the command")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--only", nargs="+", help="contenders, such as netsize or lightgbm")
    options = parser.parse_args()
    for seed in range(options.splits):
        for name in options.problems:
            measure_problem(name, seed, options)
    print_summary(pd.DataFrame(read_records(options.records)))


if __name__ == "__main__":
    main()
