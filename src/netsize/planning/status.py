"""The progress and the failures of a study's latest run, from its jobs' events."""

import time
from pathlib import Path
from typing import NamedTuple

from netsize.planning.estimate import TimeEstimator
from netsize.training.cost_model import estimate_total_seconds
from netsize.training.run_set import merge_run_sets
from netsize.utils.events import list_event_files, read_events
from netsize.workflow.inventory import Inventory
from netsize.workflow.session import get_start_marker, is_running
from netsize.workflow.study_files import StudyFiles

MIN_THROUGHPUT_SECONDS = 20  # before that, the run's measured throughput is unreliable
KILLED_JOB_MESSAGE = "it ended without a message, as when killed or out of memory. Run again to resume."


class Status(NamedTuple):
    state: str
    finished_fraction: float  # by cost
    remaining_seconds: float


def get_status(inventory: Inventory, cores: int) -> Status:
    files = inventory.files
    total_cost = 0.0
    for slices in files.jobs.values():
        total_cost += sum(map(estimate_total_seconds, merge_run_sets(inventory.grid.list_run_sets(slices))))
    remaining_cost = sum(inventory.get_remaining_costs().values())
    finished_fraction = max(1 - remaining_cost / total_cost, 0)
    if not is_running(files.output_directory):
        seconds = TimeEstimator(inventory, cores).calibrate_speed().estimate_seconds()
        return Status("not running" if seconds else "finished", finished_fraction, seconds)

    # The run's own throughput predicts better than this machine's speed, especially on a cluster.
    elapsed_seconds = time.time() - get_start_marker(files.output_directory).stat().st_mtime
    events = read_events(list_event_files(files.output_directory))
    completed_cost = sum((event.cost or 0) - (event.cost_left or 0) for event in events)
    if completed_cost > 0 and elapsed_seconds > MIN_THROUGHPUT_SECONDS:
        return Status("running", finished_fraction, remaining_cost * elapsed_seconds / completed_cost)
    return Status("running", finished_fraction, TimeEstimator(inventory, cores).estimate_seconds())


def get_failures(files: StudyFiles) -> dict[Path, str]:
    """Return the message of each job that failed in the latest run, by log file."""
    has_ended = not is_running(files.output_directory)
    failures = {}
    for event in read_events(list_event_files(files.output_directory)):
        if event.state == "failed":
            failures[Path(event.log)] = event.message
        elif event.state == "running" and has_ended:
            failures[Path(event.log)] = KILLED_JOB_MESSAGE
    return failures
