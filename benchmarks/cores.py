"""Projected wall time on 16 cores, from tasks that are timed on one core and from their dependencies.

`python -m benchmarks.cores run TABLE ...` runs the command, and writes the overlapping seconds to the file `overlap`.
"""

import heapq
import json
import time
from base64 import urlsafe_b64decode
from collections.abc import Callable
from concurrent.futures import Executor, Future
from operator import itemgetter
from pathlib import Path
from typing import Any
from unittest import mock

CORE_COUNT = 16


class SimulatedPool(Executor):
    """Runs each task synchronously, and keeps a virtual clock on which it ran in parallel with its caller."""

    def __init__(self) -> None:
        self.overlap_seconds = 0.0  # the real clock minus the virtual clock
        self.cores = CORE_COUNT

    def submit(self, task: Callable[..., Any], /, *arguments: Any) -> Future:
        start_time = self._get_virtual_time()
        result = task(*arguments)
        end_time = self._get_virtual_time()
        self.overlap_seconds += end_time - start_time

        def wait_for_result(timeout: None = None) -> Any:
            self.overlap_seconds -= max(end_time - self._get_virtual_time(), 0)
            return result

        future = Future()
        future.set_result(None)
        future.result = wait_for_result
        return future

    def _get_virtual_time(self) -> float:
        return time.perf_counter() - self.overlap_seconds


def read_snakemake_jobs() -> list[dict[str, Any]]:
    """Return the jobs in order of start time. Snakemake's metadata repeats a job for each of its outputs."""
    metadata_directory = Path(".snakemake/metadata")
    jobs: dict[str, dict[str, Any]] = {}
    for path in filter(Path.is_file, metadata_directory.rglob("*")):
        record = json.loads(path.read_bytes())
        if not record["log"]:  # `declare_results` runs no job
            continue
        encoded_output = "".join(path.relative_to(metadata_directory).parts).replace("@", "")
        job = jobs.setdefault(record["log"][0], record | {"output": set()})
        job["output"].add(urlsafe_b64decode(encoded_output).decode())
        job["seconds"] = record["endtime"] - record["starttime"]
    return sorted(jobs.values(), key=itemgetter("starttime"))


def simulate_schedule(jobs: list[dict[str, Any]], core_count: int) -> float:
    """Return the makespan if each job, in order of readiness, takes the first free core."""
    output_times = {name: float("inf") for job in jobs for name in job["output"]}
    core_free_times = [0.0] * core_count
    pending_jobs = list(jobs)

    def get_ready_time(job: dict[str, Any]) -> float:
        return max((output_times.get(name, 0) for name in job["input"]), default=0)

    while pending_jobs:
        job = min(pending_jobs, key=get_ready_time)
        pending_jobs.remove(job)
        end_time = max(core_free_times[0], get_ready_time(job)) + job["seconds"]
        heapq.heapreplace(core_free_times, end_time)
        output_times |= dict.fromkeys(job["output"], end_time)
    return max(core_free_times)


def main() -> None:
    from netsize.cli.app import app

    pool = SimulatedPool()
    with mock.patch("netsize.search.thread_pool.ThreadPool", return_value=pool):
        app(standalone_mode=False)
    Path("overlap").write_text(str(pool.overlap_seconds))


if __name__ == "__main__":
    main()
