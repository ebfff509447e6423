"""The least width at which deep nets fit a bowl and sine waves, compared with the known thresholds."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from netsize import theory
from netsize.data.config import DatasetConfig
from netsize.data.synthetic import resolve_dataset
from netsize.experiments.least_squares import fit_least_squares
from netsize.experiments.least_width.config import LeastWidthConfig
from netsize.experiments.targets import bowl_and_waves
from netsize.nn.architecture import Architecture
from netsize.stats.metric_columns import Tables
from netsize.training.run_store import RunStore

CASE_COLUMNS = ["activation", "skip", "outputs"]
NORMS_BY_ERROR = {"rmse": "mean", "sup_error": "worst"}
GRID_POINT_COUNT = 16_384
TARGET_FUNCTION = f"{bowl_and_waves.__module__}:{bowl_and_waves.__name__}"


def run_job(config: LeastWidthConfig, store: RunStore, engine: str) -> Tables:
    records = []
    for activation, skip, output_count in product(config.activations, config.skips, config.outputs):
        case = {"activation": activation, "skip": skip, "outputs": output_count}
        for trial in _run_trials(config, activation, skip, output_count, store, engine):
            records.append(case | trial)
    return {"trials": pd.DataFrame(records)}


def _run_trials(
    config: LeastWidthConfig, activation: str, skip: bool, output_count: int, store: RunStore, engine: str
) -> Iterator[dict[str, object]]:
    """Yield a record for each width and trial, with the relative errors of its worst output."""
    problem = DatasetConfig(
        name="waves", function=TARGET_FUNCTION, inputs=config.inputs, parameters={"outputs": output_count}
    )
    problem = resolve_dataset(problem)
    fit_config = config.build_least_squares_config(activation, skip)
    grid = _build_grid(config.inputs)
    targets = bowl_and_waves(grid, output_count)
    for width in config.widths:
        architecture = Architecture(config.inputs, width, config.depth)
        for net in fit_least_squares(fit_config, problem, config.size, architecture, store, engine):
            predictions = net.predict(grid).reshape(targets.shape)
            absolute_errors = np.nan_to_num(abs(predictions - targets), nan=np.inf)
            rmse = np.sqrt(np.square(absolute_errors).mean(axis=0)) / targets.std(axis=0)
            relative_errors = absolute_errors / np.ptp(targets, axis=0)
            yield net.to_record() | {"rmse": rmse.max(), "sup_error": relative_errors.max()}


def _build_grid(input_count: int) -> np.ndarray:
    points_per_axis = round(GRID_POINT_COUNT ** (1 / input_count)) | 1  # odd, to include the bowl's center
    return np.indices([points_per_axis] * input_count).reshape(input_count, -1).T / (points_per_axis - 1)


def summarize_trials(config: LeastWidthConfig, raw_tables: Tables, confidence: float) -> Tables:
    trials = raw_tables["trials"]
    medians = trials.groupby([*CASE_COLUMNS, "width"], sort=False)[list(NORMS_BY_ERROR)].median()
    widths = medians.add_suffix("_median").reset_index()
    records = []
    for (activation, skip, output_count), group in widths.groupby(CASE_COLUMNS, sort=False):
        for error, norm in NORMS_BY_ERROR.items():
            least_width = group.loc[group[f"{error}_median"] <= config.tolerance, "width"].min()
            threshold_bounds = (np.nan, np.nan)  # none is known for skip connections
            if not skip:
                threshold_bounds = theory.least_width(activation, config.inputs, int(output_count), norm)
            records.append((activation, skip, output_count, error, least_width, *threshold_bounds))
    summary = pd.DataFrame(records, columns=[*CASE_COLUMNS, "error", "least_width", "threshold_low", "threshold_high"])
    return {"summary": summary, "widths": widths, "trials": trials}
