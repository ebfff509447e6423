"""The `job_per` whose jobs fill a GPU. It is computed from the study alone, so it needs no device."""

from statistics import median
from typing import NamedTuple

from netsize.engines.devices import H100
from netsize.exceptions import UserError
from netsize.grid.jobs import group_into_jobs
from netsize.grid.slices import GridSlice
from netsize.training.cost_model import MAX_CONCURRENT_LAUNCHES, count_concurrent_networks, get_max_stack_runs
from netsize.training.run_set import merge_run_sets
from netsize.workflow.inventory import Inventory

# Finest first, since more jobs can use more GPUs. None splits the seeds, which share a launch.
JOB_PER_CHOICES = (
    ["dataset", "size", "width", "depth"],
    ["dataset", "width", "depth"],
    ["dataset", "width"],
    ["dataset"],
)


class GpuJobGrouping(NamedTuple):
    job_per: list[str]
    job_count: int
    occupancy: float  # of an H100 by the median job; 1 fills it


def suggest_gpu_job_grouping(inventory: Inventory) -> GpuJobGrouping:
    """Return the finest grouping whose median job fills the GPU, or else a single job."""
    for axes in JOB_PER_CHOICES:
        try:
            grouping = _evaluate_grouping(inventory, axes)
        except UserError:  # too many jobs
            continue
        if grouping.occupancy >= 1:
            return grouping
    return _evaluate_grouping(inventory, [])


def _evaluate_grouping(inventory: Inventory, axes: list[str]) -> GpuJobGrouping:
    jobs = group_into_jobs(inventory.files.study.model_copy(update={"job_per": axes}))
    return GpuJobGrouping(axes, len(jobs), median(_compute_occupancy(inventory, slices) for slices in jobs.values()))


def _compute_occupancy(inventory: Inventory, slices: list[GridSlice]) -> float:
    """Return the total occupancy of the job's largest launches that can run concurrently."""
    launch_occupancies = []
    for run_set in merge_run_sets(inventory.grid.list_run_sets(slices)):
        for stack in run_set.partition(get_max_stack_runs(run_set)):
            launch_occupancies.append(stack.network_count / count_concurrent_networks(stack, H100))
    return sum(sorted(launch_occupancies)[-MAX_CONCURRENT_LAUNCHES:])
