"""Wall time of the commands that users run, each in an empty directory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml

from benchmarks.problem import print_table

ROOT = Path(__file__).parents[1]
NETSIZE = [sys.executable, "-m", "netsize"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile"), "--cores", "2"]


class ResourceUsage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float  # of the largest process


@contextmanager
def enter_empty_directory() -> Iterator[None]:
    """Change to a temporary directory with an empty cache, so that kernels must be compiled."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["NETSIZE_CACHE"] = f"{directory}/cache"
        yield


def measure_command(*command: object, source_directory: Path = ROOT / "src") -> ResourceUsage:
    """Run `command` with the package in `source_directory`. If it fails, exit with its output."""
    environment = os.environ | {"PYTHONPATH": f"{source_directory}{os.pathsep}{ROOT}"}
    with tempfile.TemporaryFile("w+") as output:
        start_time = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start_time
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    return ResourceUsage(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def time_command(*command: object) -> float:
    return measure_command(*command).wall_seconds


def write_synthetic_table(path: str, row_count: int, feature_count: int) -> None:
    values = np.random.default_rng(0).random((row_count, feature_count + 1))
    values[:, -1] = np.sin(6 * values[:, 0] * values[:, 1]) + values[:, 2] + values[:, -1] / 3
    column_names = [*(f"x{index}" for index in range(feature_count)), "y"]
    table = pa.table(list(values.round(5).T), column_names)
    pyarrow.csv.write_csv(table, path, pa.csv.WriteOptions(quoting_header="none"))


def benchmark_commands() -> None:
    default_study = ROOT / "config.yaml"
    figure1 = ROOT / "studies" / "figure1.yaml"
    cases = [
        ("default study, from nothing", "45 s", [*NETSIZE, "run", default_study, "--cores", 2]),
        ("the same, with nothing to do", "3 s", [*NETSIZE, "run", default_study]),
        ("the same, by snakemake", "3 s", SNAKEMAKE),
        ("dry run of Figure 1", "10 s", [*SNAKEMAKE, "--dry-run", "--configfile", figure1]),
        ("plan of Figure 1", "5 s", [*NETSIZE, "plan", figure1]),
        ("--help", "0.5 s", [*NETSIZE, "--help"]),
        ("bound", "1 s", [*NETSIZE, "bound", "--inputs", 10, "--hidden", 5, "--epsilon", 0.1, "--eta", 0.05]),
        ("bound, 10 times the net", "1 s", [*NETSIZE, "bound", "--inputs", 100, "--hidden", 50, "--epsilon", 0.1]),
    ]
    with enter_empty_directory():
        timings = [(name, time_command(*command), target) for name, target, command in cases]
        timings.append(("a training job's fixed cost", _measure_job_overhead(), "0.5 s"))
    rows = [{"what": name, "seconds": f"{seconds:.2f}", "target": target} for name, seconds, target in timings]
    print_table("Commands, on two cores", rows)


def _measure_job_overhead(extra_job_count: int = 20) -> float:
    """Return the seconds that each additional job costs, including Snakemake's, with negligible training."""
    study = {
        "datasets": [{"name": "a", "function": "bowl"}],
        "sizes": 50,
        "widths": 4,
        "depths": 1,
        "seeds": extra_job_count + 1,
        "training": {"epochs": 1},
        "boosted_trees": False,
    }
    seconds = {}
    for name, job_axes in (("warmup", ["seed"]), ("single", []), ("multiple", ["seed"])):
        Path("jobs.yaml").write_text(yaml.safe_dump(study | {"name": name, "job_per": job_axes}))
        seconds[name] = time_command(*SNAKEMAKE, "tables", "--cores", 1, "--configfile", "jobs.yaml")
    return (seconds["multiple"] - seconds["single"]) / extra_job_count
