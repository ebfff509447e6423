"""Summary tables of the benchmark's records. Ratios are geometric means over splits, and then over problems."""

import numpy as np
import pandas as pd

from benchmarks.accuracy.problems import HELD_OUT_PROBLEMS, PROBLEMS
from benchmarks.problem import print_table

TREE_CONTENDERS = ["lightgbm", "scikit_learn_trees"]


def print_summary(records: pd.DataFrame) -> None:
    cases = records.pivot(index=["problem", "split"], columns="contender")
    if "netsize" not in cases["error"]:
        return

    def compute_ratios(measurement: str, contender: str, netsize_measurement: str = "") -> pd.Series:
        ratios = cases[netsize_measurement or measurement, "netsize"] / cases[measurement].get(contender, np.nan)
        return np.exp(np.log(ratios).groupby("problem").mean())

    table = pd.DataFrame({"kind": {name: problem.kind for name, problem in PROBLEMS.items()}})
    for kind in ("numbers", "labels"):
        names = table.index[table["kind"] == kind]
        best_trees = max(
            TREE_CONTENDERS, key=lambda trees: np.log(compute_ratios("error", trees).reindex(names)).mean()
        )
        print(f"On {kind}, the better trees are {best_trees}.")
        table.loc[names, "error / trees'"] = compute_ratios("error", best_trees).reindex(names)
        table.loc[names, "bytes / trees'"] = compute_ratios("bytes", best_trees).reindex(names)
    table["bytes"] = cases["bytes", "netsize"].groupby("problem").median()
    table["error / RealMLP's"] = compute_ratios("error", "realmlp")
    if "parameters" in cases:
        table["parameters / RealMLP's"] = compute_ratios("parameters", "realmlp")
    table["error / L-BFGS's"] = compute_ratios("error", "lbfgs")
    table["error / GP's"] = compute_ratios("error", "gaussian")
    table["error / earlier"] = compute_ratios("error", "earlier")
    table["time / earlier"] = compute_ratios("seconds", "earlier")
    if "reported" in cases:
        table["reported / held out"] = compute_ratios("error", "netsize", "reported")
    for kind, group in table.dropna(subset="bytes").groupby("kind", sort=False):
        _print_group(kind, group.drop(columns="kind").dropna(axis=1, how="all"))


def _print_group(title: str, table: pd.DataFrame) -> None:
    is_held_out = table.index.isin(HELD_OUT_PROBLEMS)
    subsets = {"**tuned on**": table[~is_held_out], "**set aside**": table[is_held_out], "**all**": table}
    totals = pd.DataFrame({name: np.exp(np.log(subset).mean()) for name, subset in subsets.items()}).T
    for column in table.filter(like="bytes"):
        totals[column] = [subset[column].median() for subset in subsets.values()]
    table = table.rename(lambda name: f"{name} †" if name in HELD_OUT_PROBLEMS else name)
    cells = pd.concat([table, totals]).map(_format_value).rename_axis("problem").reset_index()
    print_table(f"{title}; † set aside; bytes as medians", cells.to_dict("records"))


def _format_value(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if value >= 50 else f"{value:#.3g}"
