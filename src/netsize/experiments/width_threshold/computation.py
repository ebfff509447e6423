"""Errors of nets of width d and d + 1 on a bowl, whose interior minimum no net of width d can represent."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from netsize import theory
from netsize.data.target_functions import bowl
from netsize.experiments.least_squares import fit_least_squares
from netsize.experiments.width_threshold.config import WidthThresholdConfig
from netsize.nn.architecture import Architecture
from netsize.stats.intervals import compute_group_medians
from netsize.stats.metric_columns import Tables
from netsize.training.run_store import RunStore

GROUP_COLUMNS = ["inputs", "width", "depth"]
GRID_POINT_COUNT = 16_384
SPHERE_POINT_COUNT = 4096
BOWL_CURVATURE = 2


def run_job(config: WidthThresholdConfig, store: RunStore, engine: str) -> Tables:
    records: list[dict[str, object]] = []
    for input_count, extra_width, depth in product(config.inputs, (0, 1), config.depths):
        architecture = Architecture(input_count, input_count + extra_width, depth)
        records.extend(_run_trials(config, architecture, store, engine))
    return {"trials": pd.DataFrame(records)}


def _run_trials(
    config: WidthThresholdConfig, architecture: Architecture, store: RunStore, engine: str
) -> Iterator[dict[str, object]]:
    input_count = architecture.input_count
    cube_points = _build_grid(input_count)
    ball_points = np.vstack([_sample_center_and_sphere(input_count), cube_points[bowl(cube_points) <= 1 / 4]])
    problem, row_count = config.get_trial_problem({"inputs": input_count})
    for net in fit_least_squares(config, problem, row_count, architecture, store, engine):
        sup_error = np.abs(net.predict(ball_points) - bowl(ball_points)).max()
        rmse = np.sqrt(np.square(net.predict(cube_points) - bowl(cube_points)).mean())
        yield net.to_record() | {"sup_error": sup_error, "rmse": rmse}


def _build_grid(input_count: int) -> np.ndarray:
    """Return the cell centers of a regular grid on the unit cube."""
    cells_per_axis = round(GRID_POINT_COUNT ** (1 / input_count))
    return (np.indices([cells_per_axis] * input_count).reshape(input_count, -1).T + 0.5) / cells_per_axis


def _sample_center_and_sphere(input_count: int) -> np.ndarray:
    """Return the cube's center and points on its inscribed sphere, on which the lower bound is proved."""
    directions = np.random.default_rng(0).standard_normal((SPHERE_POINT_COUNT, input_count))
    offsets = directions / np.linalg.norm(directions, axis=1, keepdims=True) / 2
    return 0.5 + np.vstack([np.zeros(input_count), offsets])


def summarize_trials(config: WidthThresholdConfig, raw_tables: Tables, confidence: float) -> Tables:
    """Tabulate errors by width and depth, with the lower bounds for width d and a construction of width d + 1."""
    trials = raw_tables["trials"].sort_values([*GROUP_COLUMNS, "seed"])
    groups = trials.assign(failed=trials["status"] != "ok").groupby(GROUP_COLUMNS)
    summary = groups.agg(
        trials=("seed", "size"),
        failed=("failed", "sum"),
        sup_error_least=("sup_error", "min"),
        rmse_least=("rmse", "min"),
    )
    medians = [compute_group_medians(trials, GROUP_COLUMNS, error, confidence) for error in ("sup_error", "rmse")]
    summary = summary.join(medians).reset_index()
    is_narrow = summary["width"] == summary["inputs"]
    summary["sup_floor"] = is_narrow * theory.NARROW_SUP_FLOOR
    summary["rmse_floor"] = is_narrow * summary["inputs"].map(theory.narrow_rmse_floor)
    summary["built_sup_error"] = [compute_construction_error(row.inputs, row.depth) for row in summary.itertuples()]
    summary["built_sup_error"] = summary["built_sup_error"].mask(is_narrow)
    return {"summary": summary, "trials": trials}


def compute_construction_error(input_count: int, depth: int) -> float:
    """Return the error bound of `convex_network` on the finest grid that `depth` layers can represent."""
    cells_per_axis = math.floor(round(depth ** (1 / input_count), 9))
    return float(theory.convex_error_bound(BOWL_CURVATURE, input_count, cells_per_axis))
