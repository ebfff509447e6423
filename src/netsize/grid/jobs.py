"""Group a study's runs into jobs, by the axes of `job_per` or by their estimated time."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import chain, product
from typing import Any

from netsize.config.schema import Study
from netsize.exceptions import UserError
from netsize.grid.job_cost import JobCostModel
from netsize.grid.slices import GridSlice, iter_slices
from netsize.utils.hashing import compute_digest

MAX_JOB_COUNT = 20_000
MAX_RULE_NAME_LENGTH = 24
RULE_DIGEST_LENGTH = 6
JOB_NAME_PREFIXES = {"dataset": "", "recipe": "", "size": "n", "width": "w", "depth": "h", "seed": "s"}

# For `job_per: auto`. Times are those of the cost model's core.
TARGET_JOB_COUNT = 64
MIN_JOB_SECONDS = 1.5  # several times the cost of starting a job
MAX_JOB_SECONDS = 600.0
MIN_GPU_JOB_SECONDS = 1000.0  # fills a GPU for some seconds
UNKNOWN_SIZE_FACTOR = 3  # a table may be larger than assumed, so fewer of its stacks are joined
MAX_SPLIT_COST_RATIO = 1.1  # few narrow nets do not fill a vector, so their seeds stay together


def group_into_jobs(study: Study) -> dict[str, list[GridSlice]]:
    """Return the slices of each job, by job name, as `study.job_per` specifies."""
    jobs: dict[str, list[GridSlice]] = {}
    named_slices = _group_by_time(study) if study.job_per == "auto" else _group_by_axes(study, set(study.job_per))
    for name, grid_slice in named_slices:
        jobs.setdefault(name, []).append(grid_slice)
        if len(jobs) > MAX_JOB_COUNT:
            raise UserError(
                f"job_per: this gives more than {MAX_JOB_COUNT:,} jobs, which Snakemake schedules too slowly. "
                "Name fewer axes, such as `job_per: [dataset, width, depth]`; the results are the same."
            )
    return jobs


def _group_by_axes(study: Study, axes: set[str]) -> Iterator[tuple[str, GridSlice]]:
    """Yield (job name, slice), with a job for each combination of `axes`."""
    is_job_per_net = axes >= {"dataset", "width", "depth", "seed"}
    if is_job_per_net:
        axes = axes | {"size", "recipe"}
    if not study.has_recipes:
        axes = axes - {"recipe"}
    for dataset in study.datasets:
        for grid_slice in iter_slices(study, dataset):
            # The noise levels of a dataset share a job, but its swept variants do not.
            is_separate = is_job_per_net or study.dataset_variants[grid_slice.dataset].values
            dataset_name = grid_slice.dataset if is_separate else dataset.name
            for part in _split_slice(grid_slice, axes):
                yield _format_job_name(dataset_name, part, axes), part


def _group_by_time(study: Study) -> Iterator[tuple[str, GridSlice]]:
    """Yield (job name, slice) for jobs of similar time. They depend on the study alone, so every node agrees."""
    cost_model = JobCostModel(study)
    stacks_by_dataset = _list_stacks(study)
    total_seconds = sum(map(cost_model.estimate_seconds, chain.from_iterable(stacks_by_dataset.values())))
    balanced_seconds = max(min(total_seconds / TARGET_JOB_COUNT, MAX_JOB_SECONDS), 4 * total_seconds / MAX_JOB_COUNT)
    max_seconds = max(balanced_seconds, MIN_GPU_JOB_SECONDS if study.engine == "gpu" else MIN_JOB_SECONDS)
    for dataset_name, stacks in stacks_by_dataset.items():
        has_unknown_size = any("all" in stack[0].sizes for stack in stacks)
        join_seconds = max(balanced_seconds, max_seconds / UNKNOWN_SIZE_FACTOR) if has_unknown_size else max_seconds
        job_number = 1
        job_seconds = 0.0
        for stack in stacks:
            for part, seconds in _split_seeds(stack, cost_model, max_seconds):
                if job_seconds and job_seconds + seconds > join_seconds:
                    job_number += 1
                    job_seconds = 0.0
                job_seconds += seconds
                yield from ((f"{dataset_name}_{job_number}", grid_slice) for grid_slice in part)


def _list_stacks(study: Study) -> dict[str, list[list[GridSlice]]]:
    """Return by dataset the slices of each recipe, width, size and depth, which differ only in their noise level."""
    stacks_by_dataset: dict[str, dict[object, list[GridSlice]]] = defaultdict(lambda: defaultdict(list))
    for dataset_name, grid_slice in _group_by_axes(study, {"dataset"}):
        for part in _split_slice(grid_slice, {"size", "depth"}):
            stacks_by_dataset[dataset_name][part.recipe, part.width, *part.sizes, *part.depths].append(part)
    return {name: list(stacks.values()) for name, stacks in stacks_by_dataset.items()}


def _split_seeds(
    stack: list[GridSlice], cost_model: JobCostModel, max_seconds: float
) -> list[tuple[list[GridSlice], float]]:
    """Halve the seeds of `stack` until each part takes at most `max_seconds`, and return the parts with their times."""
    seconds = cost_model.estimate_seconds(stack)
    seeds = stack[0].seeds
    if seconds <= max_seconds or len(seeds) == 1:
        return [(stack, seconds)]
    middle = 1 << ((len(seeds) - 1).bit_length() - 1)  # a power of 2, as the nets in a vector are
    halves = [[grid_slice._replace(seeds=half) for grid_slice in stack] for half in (seeds[:middle], seeds[middle:])]
    if sum(map(cost_model.estimate_seconds, halves)) > MAX_SPLIT_COST_RATIO * seconds:
        return [(stack, seconds)]
    return [part for half in halves for part in _split_seeds(half, cost_model, max_seconds)]


def _split_slice(grid_slice: GridSlice, axes: Container[str]) -> Iterator[GridSlice]:
    def partition(axis: str, values: list[Any]) -> list[list[Any]]:
        return [[value] for value in values] if axis in axes else [values]

    for sizes, depths, seeds in product(
        partition("size", grid_slice.sizes), partition("depth", grid_slice.depths), partition("seed", grid_slice.seeds)
    ):
        yield grid_slice._replace(sizes=sizes, depths=depths, seeds=seeds)


def _format_job_name(dataset_name: str, grid_slice: GridSlice, axes: Container[str]) -> str:
    values = {
        "dataset": dataset_name,
        "recipe": grid_slice.recipe,
        "size": grid_slice.sizes[0],
        "width": _format_rule_name(grid_slice.width),
        "depth": _format_rule_name(str(grid_slice.depths[0])),
        "seed": grid_slice.seeds[0],
    }
    return "_".join(f"{prefix}{values[axis]}" for axis, prefix in JOB_NAME_PREFIXES.items() if axis in axes) or "all"


def _format_rule_name(rule: str) -> str:
    """Return `rule` as part of a file name. A digest stands for the characters that are replaced or cut off."""
    name = re.sub(r"[^a-z0-9.+-]+", "-", rule).strip("-")[:MAX_RULE_NAME_LENGTH]
    return name if name == rule else f"{name}-{compute_digest(rule)[:RULE_DIGEST_LENGTH]}"
