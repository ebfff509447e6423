"""Estimate the time of a study's remaining work on this machine, and suggest how to group it into jobs."""

from dataclasses import dataclass, replace
from itertools import chain

from netsize.exceptions import UserError
from netsize.grid.jobs import group_into_jobs
from netsize.grid.slices import GridSlice
from netsize.planning.resources import estimate_baselines_seconds
from netsize.planning.speed_test import measure_slowdown
from netsize.training.cost_model import estimate_total_seconds
from netsize.training.run_store import RUN_DTYPE
from netsize.workflow.inventory import Inventory

# Overheads on the cost model's core.
STARTUP_SECONDS = 1.2
SECONDS_PER_JOB = 0.3
SECONDS_PER_DATASET = 1.5
SECONDS_PER_KERNEL = 0.15
TORCH_IMPORT_SECONDS = 2.0
REPORT_SECONDS = 2.0
SECONDS_PER_PANEL = 0.8

MIN_JOB_SECONDS = 10  # shorter jobs are not worth splitting
MAX_JOB_SECONDS = 1800
JOB_PER_CHOICES: tuple[str | list[str], ...] = (
    "auto",
    ["dataset", "recipe", "size", "width", "depth"],
    ["dataset", "width", "depth", "seed"],
)
CSV_BYTES_PER_RUN = 170
REPORT_BYTES = 2_000_000

NetSeconds = dict[tuple[str, str, str, int, int], float]  # by dataset, recipe, width, size and depth


@dataclass
class TimeEstimator:
    inventory: Inventory
    cores: int
    slowdown_factor: float = 1.0  # measured time on this machine over the cost model's time

    def calibrate_speed(self) -> "TimeEstimator":
        """Return a copy whose `slowdown_factor` is measured by briefly training some of the remaining runs."""
        run_sets = list(chain.from_iterable(self.inventory.pending_run_sets.values()))
        return replace(self, slowdown_factor=measure_slowdown(run_sets)) if run_sets else self

    def estimate_seconds(self) -> float:
        """Return the wall-clock time of the remaining jobs and the report."""
        files = self.inventory.files
        if files.is_finished:
            return 0.0
        pending_run_sets = self.inventory.pending_run_sets
        job_seconds = []
        for job_id, cost in self.inventory.get_remaining_costs().items():
            uses_torch = any(run_set.run_config.uses_torch for run_set in pending_run_sets[job_id])
            job_seconds.append(SECONDS_PER_JOB + self.slowdown_factor * cost + TORCH_IMPORT_SECONDS * uses_torch)
        for name, info in self.inventory.dataset_infos.items():
            if not files.get_baselines_file(name).exists():
                job_seconds.append(SECONDS_PER_DATASET + estimate_baselines_seconds(info, files.study.boosted_trees))
        architectures = (run_set.architecture for run_set in chain.from_iterable(pending_run_sets.values()))
        kernel_count = len({(architecture.input_count, architecture.width) for architecture in architectures})
        core_seconds = sum(job_seconds) + SECONDS_PER_KERNEL * kernel_count
        parallel_seconds = max(core_seconds / self.cores, max(job_seconds, default=0))
        return STARTUP_SECONDS + parallel_seconds + REPORT_SECONDS + SECONDS_PER_PANEL * len(files.run_configs)

    def suggest_job_grouping(self) -> tuple[str | list[str], int, float]:
        """Return (job_per, job count, longest job's seconds) of the first grouping that keeps all cores busy."""
        net_seconds: NetSeconds = {}
        for dataset, recipe, width, run_set in self.inventory.grid_points:
            key = (dataset, recipe, width, run_set.row_counts[0], run_set.architecture.depth)
            net_seconds[key] = self.slowdown_factor * estimate_total_seconds(run_set) / len(run_set.runs)
        for axes in JOB_PER_CHOICES:
            try:
                jobs = group_into_jobs(self.inventory.files.study.model_copy(update={"job_per": axes}))
            except UserError:  # too many jobs
                break
            job_seconds = [self._estimate_job_seconds(slices, net_seconds) for slices in jobs.values()]
            suggestion = (axes, len(jobs), max(job_seconds))
            balanced_seconds = sum(job_seconds) / self.cores / 2  # two jobs for each core
            if max(job_seconds) <= min(max(balanced_seconds, MIN_JOB_SECONDS), MAX_JOB_SECONDS):
                break
        return suggestion

    def estimate_disk_bytes(self) -> int:
        """Return the size of the store, the job files, runs.csv, the prepared datasets and the report."""
        dataset_bytes = 0
        for info in self.inventory.dataset_infos.values():
            index_count = len(info.seeds) * (info.train_row_count + info.validation_row_count + info.test_row_count)
            value_count = (info.row_count or index_count) * (info.feature_count + info.target_count)
            dataset_bytes += 4 * index_count + 8 * value_count
        run_bytes = self.inventory.net_count * (2 * RUN_DTYPE.itemsize + CSV_BYTES_PER_RUN)
        return run_bytes + dataset_bytes + REPORT_BYTES

    def _estimate_job_seconds(self, slices: list[GridSlice], net_seconds: NetSeconds) -> float:
        seconds = 0.0
        for grid_slice in slices:
            info = self.inventory.dataset_infos[grid_slice.dataset]
            for size in map(info.resolve_size, grid_slice.sizes):
                for widths in grid_slice.list_hidden_widths(info.feature_count, size, self.inventory.grid.rounding):
                    key = (grid_slice.dataset, grid_slice.recipe, grid_slice.width, size, len(widths))
                    seconds += len(grid_slice.seeds) * net_seconds[key]
        return seconds
