"""The paper's two studies: Table 3 in full, and Figure 1 extrapolated from a sample."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import yaml

from benchmarks import fused
from benchmarks.commands import NETSIZE, ROOT, SNAKEMAKE, enter_empty_directory, time_command
from benchmarks.cores import CORE_COUNT, read_snakemake_jobs, simulate_schedule
from benchmarks.problem import print_table
from netsize.config.loading import parse_study
from netsize.data.dataset import DatasetInfo
from netsize.nn.architecture import Architecture
from netsize.reporting.csv_tables import read_table
from netsize.reporting.grid.report import write_report
from netsize.utils.events import list_event_files, read_events
from netsize.workflow.study_files import StudyFiles

# The sample has Figure 1's mean size and depth, all of its widths, noise levels and seeds, and fewer epochs.
SAMPLE_SIZE = 5250
SAMPLE_DEPTHS = [1, 7, 13]
SAMPLE_EPOCHS = 100
FIGURE1_EPOCHS = 2000
FIGURE1_NETS_PER_SHAPE = 150
FIGURE1_TEST_ROWS = 1000


class StudyTiming(NamedTuple):
    wall_seconds: float
    engine_seconds: float
    jobs: list[dict[str, Any]]
    figure_seconds: list[float]


def benchmark_table3() -> None:
    """NETSIZE_BENCH_MIRROR names a directory that holds the five tables. Without it they are downloaded."""
    timing = _run_table3()
    seconds_by_rule = defaultdict(float)
    for job in timing.jobs:
        seconds_by_rule[job["rule"]] += job["seconds"]
    train_overhead = seconds_by_rule.pop("train") - timing.engine_seconds
    seconds_by_part = {"the engine": timing.engine_seconds, "the rest of train": train_overhead} | seconds_by_rule
    core_seconds = 2 * timing.wall_seconds
    seconds_by_part["an idle core"] = core_seconds - sum(seconds_by_part.values())
    row = {"seconds": f"{timing.wall_seconds:.0f}"}
    row |= {part: f"{seconds / core_seconds:.0%}" for part, seconds in seconds_by_part.items()}
    print_table("Table 3 in full, and fractions of two cores' time", [row])

    print_table("Its jobs on other numbers of cores: seconds (target: 12 times)", [_project_speedup(timing)])


def _run_table3() -> StudyTiming:
    mirror = os.environ.get("NETSIZE_BENCH_MIRROR")
    options = ["--config", f"mirror={Path(mirror).resolve()}"] if mirror else []
    with enter_empty_directory():
        seconds = time_command(*NETSIZE, "run", ROOT / "studies" / "table3.yaml", "--cores", 2, *options)
        return StudyTiming(seconds, _sum_engine_seconds("table3"), read_snakemake_jobs(), _time_figures())


def _time_figures() -> list[float]:
    """Render the report of results/table3 again, and return the time of each figure."""
    study = parse_study(yaml.safe_load((ROOT / "studies" / "table3.yaml").read_bytes()))
    files = StudyFiles(study)
    infos = {name: DatasetInfo.read(files.get_info_file(name)) for name in study.datasets_by_name}
    tables = {path.stem: read_table(path) for path in files.list_result_files("tables") if path.suffix == ".csv"}
    durations = []

    def run_timed_tasks(tasks: list[Callable[[], Any]], _process_count: int) -> list[Any]:
        results = []
        for task in tasks:
            start_time = time.perf_counter()
            results.append(task())
            durations.append(time.perf_counter() - start_time)
        return results

    with mock.patch("netsize.reporting.page.run_in_forks", run_timed_tasks):
        write_report(study, infos, tables, Path("again"))
    return durations


def _project_jobs(timing: StudyTiming, core_count: int) -> list[dict[str, Any]]:
    """Return the jobs, with the time of `render` on `core_count` cores instead of two."""

    def estimate_figure_seconds(process_count: int) -> float:
        return max(sum(timing.figure_seconds) / process_count, *timing.figure_seconds)

    extra_seconds = estimate_figure_seconds(core_count) - estimate_figure_seconds(2)
    return [job | {"seconds": job["seconds"] + extra_seconds * (job["rule"] == "render")} for job in timing.jobs]


def _project_speedup(timing: StudyTiming) -> dict[str, str]:
    jobs = _project_jobs(timing, CORE_COUNT)
    startup_seconds = timing.wall_seconds - (max(job["endtime"] for job in jobs) - jobs[0]["starttime"])
    serial_seconds = startup_seconds + simulate_schedule(_project_jobs(timing, 1), 1)
    parallel_seconds = startup_seconds + simulate_schedule(jobs, CORE_COUNT)
    values = {
        "one core": serial_seconds,
        f"{CORE_COUNT} cores": parallel_seconds,
        "times as fast": serial_seconds / parallel_seconds,
        "before any job": startup_seconds,
    }
    for rule in dict.fromkeys(job["rule"] for job in jobs):
        values[f"longest {rule}"] = max(job["seconds"] for job in jobs if job["rule"] == rule)
    return {"jobs": str(len(jobs))} | {name: f"{value:.1f}" for name, value in values.items()}


def benchmark_figure1() -> None:
    study = yaml.safe_load((ROOT / "studies" / "figure1.yaml").read_bytes())
    with enter_empty_directory():
        sample = study | {"sizes": [SAMPLE_SIZE], "depths": SAMPLE_DEPTHS, "training": {"epochs": SAMPLE_EPOCHS}}
        Path("sample.yaml").write_text(yaml.safe_dump(sample))
        seconds = time_command(*SNAKEMAKE, "tables", "--cores", 1, "--configfile", "sample.yaml")
        engine_seconds = _sum_engine_seconds("figure1")
    # Time in the engine grows with the epochs and the jobs, and all other time with the jobs alone.
    job_factor = len(study["sizes"]) * len(study["depths"]) / len(SAMPLE_DEPTHS)
    total_seconds = job_factor * (engine_seconds * FIGURE1_EPOCHS / SAMPLE_EPOCHS + seconds - engine_seconds)
    operation_count = 0
    for size, width, depth in product(study["sizes"], (3, 4, 30), study["depths"]):
        weight_count = sum(fan_in * fan_out for fan_in, fan_out in Architecture(3, width, depth).layer_shapes)
        products_per_epoch = size * (3 * weight_count - 3 * width) + FIGURE1_TEST_ROWS * weight_count
        operation_count += FIGURE1_NETS_PER_SHAPE * FIGURE1_EPOCHS * 2 * products_per_epoch
    peak_fraction = operation_count / total_seconds / fused.measure_peak_flops()
    row = {"core-hours (target 20)": f"{total_seconds / 3600:.1f}", "of peak (target 70%)": f"{peak_fraction:.0%}"}
    print_table(f"Figure 1, from {SAMPLE_SIZE:,} rows, depths {SAMPLE_DEPTHS} and {SAMPLE_EPOCHS} epochs", [row])


def _sum_engine_seconds(study_name: str) -> float:
    return sum(event.engine_seconds for event in read_events(list_event_files(Path("results", study_name))))
