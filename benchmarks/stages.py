"""Time and memory of each stage, in a separate process, at a typical size and at ten times that size."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import enter_empty_directory, time_command, write_synthetic_table
from benchmarks.problem import print_table
from netsize.config.loading import parse_study
from netsize.data import reading
from netsize.data.config import DatasetConfig, SplitConfig
from netsize.data.prepare import prepare_dataset
from netsize.grid.baselines import fit_baselines, tabulate_baseline_fits
from netsize.grid.job_output import RunLabel
from netsize.grid.tables import build_tables
from netsize.reporting.csv_tables import read_table, write_table
from netsize.training.run_store import RUN_DTYPE

TABLE = DatasetConfig(name="t", path="table.csv", target=["y"])
# In rows or, for aggregation and figures, in runs.
TYPICAL_SIZES = {
    "reading": 20_000,
    "splitting": 20_000,
    "baselines": 20_000,
    "aggregation": 100_000,
    "figures": 100_000,
}
DATASET_NAMES = ("a", "b")
WIDTHS = DEPTHS = list(range(1, 11))
SEED_COUNT = 50


class SyntheticGrid:
    """A grid of about `run_count` runs with random errors. Only its number of sizes varies."""

    def __init__(self, run_count: int) -> None:
        size_count = run_count // (len(DATASET_NAMES) * len(WIDTHS) * len(DEPTHS) * SEED_COUNT)
        self.sizes = [100 * (index + 1) for index in range(size_count)]
        datasets = [{"name": name, "function": "bowl", "test_rows": 2} for name in DATASET_NAMES]
        axes = {"sizes": self.sizes, "widths": WIDTHS, "depths": DEPTHS, "seeds": SEED_COUNT}
        self.study = parse_study({"name": "s", "datasets": datasets} | axes)
        self.infos = {
            dataset.name: prepare_dataset(dataset, [2], [0], self.study.split).info for dataset in self.study.datasets
        }
        self.rng = np.random.default_rng(0)

    def aggregate_runs(self) -> None:
        outputs = (self._generate_job_output(*job) for job in product(DATASET_NAMES, self.sizes, WIDTHS))
        baselines = pd.DataFrame({"size": self.sizes, "seed": 0, "model": "mean", "validation_rmse": 1, "test_rmse": 1})
        tables = build_tables(self.study, self.infos, outputs, dict.fromkeys(DATASET_NAMES, baselines))
        for name, table in tables.items():
            write_table(Path(f"{name}.csv"), table)

    def _generate_job_output(self, dataset_name: str, size: int, width: int) -> tuple[list[RunLabel], np.ndarray]:
        records = np.zeros(len(DEPTHS) * SEED_COUNT, RUN_DTYPE)
        for name, value in {"size": size, "width": width, "epochs": 100, "engine": "cpu", "device": "a CPU"}.items():
            records[name] = value
        records["depth"] = np.repeat(DEPTHS, SEED_COUNT)
        records["seed"] = np.tile(np.arange(SEED_COUNT), len(DEPTHS))
        for name in ("train_rmse", "validation_rmse", "test_rmse", "oracle_rmse", "curve"):
            records[name] = self.rng.uniform(1, 2, records[name].shape)
        return [RunLabel(dataset_name, "default", str(width), len(records))], records


def _prepare_stage(name: str, size: int) -> Callable[[], object]:
    """Do the untimed preparation, and return the function to time."""
    if name == "reading":
        return partial(reading.read_table, Path("table.csv"))
    if name == "splitting":
        return partial(prepare_dataset, TABLE, ["all"], list(range(16)), SplitConfig())
    if name == "baselines":
        data = prepare_dataset(TABLE, ["all"], [0, 1], SplitConfig())
        return lambda: tabulate_baseline_fits(fit_baselines(data, boosted_trees=True))
    grid = SyntheticGrid(size)
    if name == "aggregation":
        return grid.aggregate_runs
    from netsize.reporting.grid.report import write_report

    Path("out/tables").mkdir(parents=True)
    paths = [path for path in Path().glob("*.csv") if path.stem not in ("runs", "table")]
    return lambda: write_report(grid.study, grid.infos, {path.stem: read_table(path) for path in paths}, Path("out"))


def benchmark_stages() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # as Snakemake sets it for a job
    rows = {name: {"stage": name, "typical size": f"{size:,}"} for name, size in TYPICAL_SIZES.items()}
    for factor in (1, 10):
        with enter_empty_directory():
            write_synthetic_table("table.csv", factor * TYPICAL_SIZES["reading"], 10)
            for name, size in TYPICAL_SIZES.items():
                time_command(sys.executable, "-m", "benchmarks.stages", name, factor * size)
                seconds, megabytes = Path("measured").read_text().split()
                rows[name] |= {f"seconds, {factor}x": seconds, f"MB, {factor}x": megabytes}
    title = "Stages: rows of 10 inputs, or runs (a million must aggregate within 60 s and 2,000 MB)"
    print_table(title, list(rows.values()))


def main(name: str, size: str) -> None:
    run_stage = _prepare_stage(name, int(size))
    start_time = time.perf_counter()
    run_stage()
    seconds = time.perf_counter() - start_time
    # getrusage would include the parent's peak.
    kilobytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    Path("measured").write_text(f"{seconds:.2f} {kilobytes * 1024 / 1e6:,.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
