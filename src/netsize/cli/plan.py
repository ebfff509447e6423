"""`netsize plan`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from netsize.cli.options import DEFAULT_STUDY_FILE, Cores, Overrides, StudyFile, open_inventory
from netsize.cli.output import MAX_LISTED_ITEMS, format_duration, print_field
from netsize.workflow.cores import ALL_CORES

if TYPE_CHECKING:
    from netsize.workflow.inventory import Inventory


def plan(study: StudyFile = DEFAULT_STUDY_FILE, cores: Cores = ALL_CORES, config: Overrides = None) -> None:
    """Estimate the nets, jobs, disk space and time of a study, without training it."""
    inventory = open_inventory(study, config)
    if inventory.files.study.answer:
        print_search_plan(inventory, cores)
    else:
        _print_grid_plan(inventory, cores)


def print_search_plan(inventory: "Inventory", cores: int) -> None:
    """Print the state and the estimated time of a study with an `answer`."""
    from netsize.planning.search_cost import estimate_search_seconds
    from netsize.planning.speed_test import measure_search_slowdown
    from netsize.workflow.session import is_running

    files = inventory.files
    state = "finished" if files.is_finished else "not running"
    if is_running(files.output_directory):
        state = "running"
    print_field("Study", f"{files.study.name}, in {files.output_directory}: {state}")
    print_field("Search", "finished" if files.search_file.exists() else "not finished")
    if files.is_finished:
        print_field("Time", "nothing to do")
        return
    [info] = inventory.dataset_infos.values()
    seconds = estimate_search_seconds(files.study, info, cores) * measure_search_slowdown()
    print_field("Time", f"about {format_duration(seconds)} in all on {cores} of this machine's cores")


def _print_grid_plan(inventory: "Inventory", cores: int) -> None:
    from humanfriendly import format_size

    from netsize.planning.estimate import TimeEstimator
    from netsize.planning.gpu_jobs import suggest_gpu_job_grouping

    files = inventory.files
    study = files.study
    estimator = TimeEstimator(inventory, cores).calibrate_speed()
    print_field("Study", f"{study.name}, in {files.output_directory}")
    finished_count = inventory.finished_net_count
    pending_count = inventory.net_count - finished_count
    print_field("Nets", f"{inventory.net_count:,}: {finished_count:,} finished, {pending_count:,} to train")
    for reason, net_count in inventory.count_retraining_reasons().most_common(MAX_LISTED_ITEMS):
        print_field("", f"{net_count:,} train again because {reason}")

    pending_job_count = len(inventory.pending_run_sets)
    print_field("Jobs", f"{len(files.jobs):,} with {_format_job_per(study.job_per)}, {pending_job_count:,} to run")
    axes, job_count, max_seconds = estimator.suggest_job_grouping()
    max_duration = format_duration(max_seconds)
    print_field("Suggested", f"{_format_job_per(axes)} gives {job_count:,}, the longest about {max_duration}")
    if study.engine in ("auto", "gpu"):
        axes, job_count, occupancy = suggest_gpu_job_grouping(inventory)
        occupancy_text = f"a typical one fills {occupancy:.0%} of an H100"
        print_field("On a GPU", f"{_format_job_per(axes)} gives {job_count:,}, and {occupancy_text}")
    for notice in study.list_notices():
        print_field("Engine", notice)

    rounded_bytes = float(f"{estimator.estimate_disk_bytes():.2g}")
    print_field("Disk", f"about {format_size(rounded_bytes)}")
    seconds = estimator.estimate_seconds()
    if seconds:
        print_field("Time", f"about {format_duration(seconds)} on {cores} of this machine's cores")
    else:
        print_field("Time", "nothing to do")


def _format_job_per(axes: Sequence[str]) -> str:
    return f"job_per: {axes}" if isinstance(axes, str) else f"job_per: [{', '.join(axes)}]"
