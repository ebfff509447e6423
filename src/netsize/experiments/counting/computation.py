"""Exhaustive counts of the labellings that threshold units and threshold networks give a set of points.

A labelling is an integer whose bit i is the label of point i.
"""

import math
from functools import cache
from itertools import combinations_with_replacement, islice, product

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from netsize import theory
from netsize.experiments.counting.config import CountingConfig
from netsize.stats.metric_columns import Tables
from netsize.training.run_store import RunStore

HIDDEN_LAYERS_PER_BATCH = 20_000
LINPROG_FEASIBLE = 0
LINPROG_INFEASIBLE = 2
LOG_TOLERANCE = 1e-9


def run_job(config: CountingConfig, store: RunStore, engine: str) -> Tables:
    """Count labellings for each case. A row with `hidden` equal to 0 is a single unit."""
    records = []
    for input_count, layout, point_count in product(config.inputs, config.layouts, config.points):
        dichotomies = list_dichotomies(generate_points(layout, point_count, input_count, config.seed))
        records.append((layout, input_count, 0, point_count, 2 * len(dichotomies)))
        for unit_count in config.hidden:
            labelling_count = count_network_labellings(dichotomies, point_count, unit_count)
            records.append((layout, input_count, unit_count, point_count, labelling_count))
    return {"counts": pd.DataFrame(records, columns=["layout", "inputs", "hidden", "points", "labellings"])}


def generate_points(layout: str, point_count: int, input_count: int, seed: int) -> np.ndarray:
    """Return points in general position: on the moment curve (t, t^2, ...), or Gaussian."""
    if layout == "curve":
        return np.linspace(-1, 1, point_count)[:, None] ** np.arange(1, input_count + 1)
    return np.random.default_rng([seed, input_count]).standard_normal((point_count, input_count))


def list_dichotomies(points: np.ndarray) -> list[int]:
    """Return the linearly separable labellings that give the first point label 0. The others are complements."""
    dichotomies = [0]
    for index in range(1, len(points)):  # a labelling is separable only if it is so without its last point
        extensions = [labelling | (label << index) for labelling in dichotomies for label in (0, 1)]
        dichotomies = [labelling for labelling in extensions if _is_separable(points[: index + 1], labelling)]
    return dichotomies


def count_network_labellings(dichotomies: list[int], point_count: int, unit_count: int) -> int:
    """Count the labellings of networks with `unit_count` hidden units.

    The output unit absorbs any reordering or complementing of hidden units, so unordered dichotomies cover all nets.
    """
    is_realized = np.zeros(2**point_count, bool)
    all_points = 2**point_count - 1
    hidden_layers = combinations_with_replacement(dichotomies, unit_count)
    while not is_realized.all():
        batch = list(islice(hidden_layers, HIDDEN_LAYERS_PER_BATCH))
        if not batch:
            break
        point_masks = np.full((1, len(batch)), all_points)  # [activation pattern, hidden layer]
        for unit_labellings in np.array(batch).T:
            point_masks = np.concatenate([point_masks & ~unit_labellings, point_masks & unit_labellings])
        for truth_table in list_threshold_functions(unit_count):
            is_realized[point_masks[truth_table].sum(axis=0)] = True
    return int(is_realized.sum())


@cache
def list_threshold_functions(bit_count: int) -> np.ndarray:
    """Return truth_tables[function, input pattern] for every threshold function of `bit_count` bits."""
    pattern_count = 2**bit_count
    dichotomies = list_dichotomies(_unpack_bits(np.arange(pattern_count), bit_count))
    truth_tables = _unpack_bits(np.array(dichotomies), pattern_count).astype(bool)
    return np.concatenate([truth_tables, ~truth_tables])


def _is_separable(points: np.ndarray, labelling: int) -> bool:
    signs = 2 * _unpack_bits(np.array([labelling]), len(points)).T - 1
    margins = signs * np.column_stack([points, np.ones(len(points))])
    result = linprog(np.zeros(margins.shape[1]), -margins, -np.ones(len(points)), bounds=(None, None))
    if result.status not in (LINPROG_FEASIBLE, LINPROG_INFEASIBLE):
        raise ArithmeticError(f"a linear program was left undecided: {result.message}")
    return bool(result.status == LINPROG_FEASIBLE)


def _unpack_bits(integers: np.ndarray, bit_count: int) -> np.ndarray:
    return (integers[:, None] >> np.arange(bit_count)) & 1


def summarize_trials(config: CountingConfig, raw_tables: Tables, confidence: float) -> Tables:
    """Compare the counts with Cover's formula and with two bounds on a network's growth function."""
    counts = raw_tables["counts"].sort_values(["layout", "inputs", "hidden", "points"])
    units = counts.query("hidden == 0").drop(columns="hidden")
    units["cover"] = [theory.cover(row.points, row.inputs) for row in units.itertuples()]
    units["printed"] = units["points"] ** units["inputs"]

    networks = counts.query("hidden > 0").copy()
    cases = networks[["points", "inputs", "hidden"]].to_numpy().tolist()
    networks["log_labellings"] = networks["labellings"].map(math.log)
    networks["log_tight"] = [theory.tight_log_growth(*case) for case in cases]
    networks["log_lemma1"] = [theory.lemma1_log_growth(*case) for case in cases]
    tight_slack = networks["log_tight"] - networks["log_labellings"]
    lemma1_slack = networks["log_lemma1"] - networks["log_tight"]
    networks["bounds_hold"] = (tight_slack >= -LOG_TOLERANCE) & (lemma1_slack >= -LOG_TOLERANCE)
    return {"units": units, "networks": networks}
