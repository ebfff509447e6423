"""Fit the layout model to half of the problems that `benchmarks.gpu_layouts` timed, and test it on the other half.

PYTHONPATH=src python -m benchmarks.gpu_fit TIMES.csv
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from benchmarks.gpu_layouts import LAYOUT_COLUMNS
from benchmarks.problem import Problem, format_sizes, print_table
from netsize.engines.cuda.layout import Layout
from netsize.engines.cuda.layout_selection import H100_MODEL, CycleModel, estimate_step_cycles
from netsize.nn.architecture import Architecture
from netsize.training.cost_model import EVALUATION_COST_FRACTION, GPU_CYCLES_PER_SECOND

PASSES_PER_STEP = 1 + EVALUATION_COST_FRACTION / 4  # a Problem evaluates a quarter as many rows as it trains on
MAX_FITTED_SLOWDOWN = 1.5  # a layout that is slower than this multiple of the fastest is not worth predicting well


class Measurement(NamedTuple):
    layout: Layout
    depth: int
    block_count: int  # per multiprocessor
    cycles: float  # of one step of those blocks

    @property
    def cycles_per_network(self) -> float:
        return self.cycles / (self.block_count * self.layout.network_count)

    def compute_ratio(self, model: CycleModel) -> float:
        """Return the cycles that `model` predicts over the measured cycles."""
        return estimate_step_cycles.__wrapped__(self.layout, self.depth, self.block_count, model) / self.cycles


def read_measurements(path: Path) -> dict[Problem, list[Measurement]]:
    measurements = defaultdict(list)
    for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        architecture = Architecture(int(row["inputs"]), int(row["width"]), int(row["depth"]))
        problem = Problem(architecture, int(row["batch"]), row["optimizer"])
        fields = {field: int(row[column]) for column, field in LAYOUT_COLUMNS.items()}
        layout = Layout(architecture._replace(depth=0), problem.batch_size, problem.moment_count, **fields)
        cycles = float(row["step_nanoseconds"]) * 1e-9 * GPU_CYCLES_PER_SECOND / PASSES_PER_STEP
        measurements[problem].append(Measurement(layout, architecture.depth, int(row["blocks"]), cycles))
    return measurements


def select_competitive(measurements: list[Measurement]) -> list[Measurement]:
    limit = MAX_FITTED_SLOWDOWN * min(measurement.cycles_per_network for measurement in measurements)
    return [measurement for measurement in measurements if measurement.cycles_per_network <= limit]


def fit_model(measurements: list[Measurement]) -> CycleModel:
    def compute_residuals(log_constants: np.ndarray) -> np.ndarray:
        model = CycleModel(*np.exp(log_constants))
        return np.log([measurement.compute_ratio(model) for measurement in measurements])

    constants = np.exp(least_squares(compute_residuals, np.log(H100_MODEL)).x)
    return CycleModel(*(float(f"{constant:.3g}") for constant in constants))


def compute_slowdown(measurements: list[Measurement], model: CycleModel) -> float:
    """Return the measured time of the layout that `model` selects, over that of the fastest."""
    selected = min(
        measurements, key=lambda measurement: measurement.cycles_per_network * measurement.compute_ratio(model)
    )
    return selected.cycles_per_network / min(measurement.cycles_per_network for measurement in measurements)


def main(path: str) -> None:
    measurements = read_measurements(Path(path))
    competitive = {problem: select_competitive(values) for problem, values in measurements.items()}
    training_problems = list(measurements)[::2]
    model = fit_model([measurement for problem in training_problems for measurement in competitive[problem]])
    rows = []
    for problem in measurements:
        median_error = np.median([abs(measurement.compute_ratio(model) - 1) for measurement in competitive[problem]])
        rows.append(
            {
                "inputs, width, depth": format_sizes(problem.architecture),
                "optimizer": problem.optimizer,
                "role": "training" if problem in training_problems else "held out",
                "layouts": str(len(measurements[problem])),
                "median error": f"{median_error:.0%}",
                "chosen over fastest": f"{compute_slowdown(measurements[problem], model):.2f}",
            }
        )
    print_table(str(model), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
