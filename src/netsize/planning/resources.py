"""The time and memory that jobs request from a cluster, which double with each attempt, and the jobs' priorities."""

import math
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from netsize.data.dataset import DatasetInfo
from netsize.engines.devices import H100
from netsize.grid.job_cost import JobCostModel
from netsize.grid.points import Grid
from netsize.planning.search_cost import estimate_search_seconds
from netsize.training import cost_model
from netsize.training.run_set import RunSet, merge_run_sets
from netsize.workflow.study_files import StudyFiles

NODE_SLOWDOWN = 4  # relative to the cost model's core, as for an older one with AVX2
GPU_SLOWDOWN = 3  # relative to an H100, in addition to NODE_SLOWDOWN
BASE_MINUTES = 5
BASE_MEGABYTES = 1000
BYTES_PER_THREAD = 400e6
BYTES_PER_RUN_RECORD = 2000
BYTES_PER_KEPT_WEIGHT = 12  # with its copies
BYTES_PER_BASELINE_VALUE = 40
BYTES_PER_SEARCH_VALUE = 60  # in each thread
GPU_LIBRARY_BYTES = 3e9  # of host memory, for the driver, torch and the compiler


def double_per_attempt(amount: float, attempt: int) -> int:
    return math.ceil(amount * 2 ** (attempt - 1))


class _TrainingCost(NamedTuple):
    seconds: float
    memory_bytes: float


class JobResources:
    """The `estimate_` methods raise FileNotFoundError until the dataset is prepared. Snakemake then retries later."""

    def __init__(self, files: StudyFiles) -> None:
        self.files = files
        self._read_info = cache(DatasetInfo.read)
        self._get_training_cost = cache(self._estimate_training_cost)

    def estimate_train_minutes(self, job_id: str, attempt: int) -> int:
        return _request_minutes(self._get_training_cost(job_id).seconds, attempt)

    def estimate_train_megabytes(self, job_id: str, attempt: int) -> int:
        return _request_megabytes(self._get_training_cost(job_id).memory_bytes, attempt)

    def get_train_priority(self, job_id: str) -> float:
        """Return up to 1 for the longest jobs, which start first so that none runs alone at the end."""
        return self._relative_work[job_id]

    def estimate_baselines_minutes(self, info_file: str, attempt: int) -> int:
        seconds = estimate_baselines_seconds(self._read_info(Path(info_file)), self.files.study.boosted_trees)
        return _request_minutes(seconds, attempt)

    def estimate_baselines_megabytes(self, info_file: str, attempt: int) -> int:
        info = self._read_info(Path(info_file))
        value_count = sum(info.get_row_counts(info.train_row_count)) * (info.feature_count + info.task.output_count)
        return _request_megabytes(BYTES_PER_BASELINE_VALUE * value_count, attempt)

    def estimate_search_minutes(self, info_file: str, attempt: int) -> int:
        return _request_minutes(estimate_search_seconds(self.files.study, self._read_info(Path(info_file))), attempt)

    def estimate_search_megabytes(self, info_file: str, thread_count: int, attempt: int) -> int:
        info = self._read_info(Path(info_file))
        value_count = (info.row_count or 0) * (info.feature_count + info.task.output_count)
        return _request_megabytes(thread_count * (BYTES_PER_THREAD + BYTES_PER_SEARCH_VALUE * value_count), attempt)

    @cached_property
    def _relative_work(self) -> dict[str, float]:
        """Each training job's work as a fraction of the largest job's. Snakemake reads priorities only once."""
        job_cost_model = JobCostModel(self.files.study)
        work = {job_id: job_cost_model.estimate_seconds(slices) for job_id, slices in self.files.jobs.items()}
        max_work = max(work.values())
        return {job_id: amount / max_work for job_id, amount in work.items()}

    def _estimate_training_cost(self, job_id: str) -> _TrainingCost:
        files = self.files
        infos = {name: self._read_info(path) for name, path in files.get_job_info_files(job_id).items()}
        grid = Grid(infos, files.run_configs, files.study.rounding)
        run_sets = merge_run_sets(grid.list_run_sets(files.jobs[job_id]))
        weight_bytes = BYTES_PER_KEPT_WEIGHT if files.study.keep_weights else 0
        memory_bytes = max(map(_estimate_peak_bytes, run_sets), default=0)
        for run_set in run_sets:
            record_bytes = BYTES_PER_RUN_RECORD + weight_bytes * run_set.architecture.parameter_count
            memory_bytes += len(run_set.runs) * record_bytes
        if files.study.engine != "gpu":
            return _TrainingCost(sum(map(cost_model.estimate_total_seconds, run_sets)), memory_bytes)

        device_bytes = 0.0
        seconds = GPU_SLOWDOWN * cost_model.estimate_gpu_seconds(run_sets, H100)
        for run_set in run_sets:
            device_bytes += len(run_set.runs) * cost_model.estimate_run_bytes(run_set)
            seconds += len(run_set.runs) * cost_model.estimate_init_seconds(run_set.architecture)
        memory_bytes += GPU_LIBRARY_BYTES + 2 * min(device_bytes, cost_model.MAX_GPU_BYTES)
        return _TrainingCost(seconds, memory_bytes)


def estimate_baselines_seconds(info: DatasetInfo, boosted_trees: bool) -> float:
    size_count = len(info.sizes)
    value_count = sum(info.sizes) * (info.feature_count + 1)
    seconds_per_seed = 1e-3 * size_count + 3e-8 * value_count
    if boosted_trees:  # one ensemble for each output
        seconds_per_seed += info.task.output_count * (0.05 * size_count + 1.5e-6 * value_count)
    return len(info.seeds) * seconds_per_seed


def _estimate_peak_bytes(run_set: RunSet) -> float:
    run_count = min(cost_model.get_max_stack_runs(run_set), len(run_set.runs))
    stack_bytes = run_count * cost_model.estimate_run_bytes(run_set)
    batch_bytes = cost_model.estimate_batch_bytes(run_set, run_count)
    return 3 * stack_bytes + batch_bytes + 5 * cost_model.estimate_split_bytes(run_set) + cost_model.MAX_STACK_BYTES


def _request_minutes(seconds: float, attempt: int) -> int:
    return double_per_attempt(BASE_MINUTES + NODE_SLOWDOWN * seconds / 60, attempt)


def _request_megabytes(memory_bytes: float, attempt: int) -> int:
    return double_per_attempt(BASE_MEGABYTES + memory_bytes / 1e6, attempt)
