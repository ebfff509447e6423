"""`netsize status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from netsize.cli.options import DEFAULT_STUDY_FILE, Cores, Overrides, StudyFile, open_inventory
from netsize.cli.output import MAX_LISTED_ITEMS, format_duration, print_field
from netsize.cli.plan import print_search_plan
from netsize.exceptions import UserError
from netsize.workflow.cores import ALL_CORES

if TYPE_CHECKING:
    from netsize.workflow.inventory import Inventory


def status(
    study: StudyFile = DEFAULT_STUDY_FILE,
    report: Annotated[bool, typer.Option("--report", help="Also write a partial report on the finished nets.")] = False,
    cores: Cores = ALL_CORES,
    config: Overrides = None,
) -> None:
    """Show a study's progress, its remaining time and any failed jobs."""
    inventory = open_inventory(study, config)
    if not inventory.files.study.answer:
        _print_grid_status(inventory, cores)
    elif report:
        raise UserError("a search has no partial report. Omit --report.")
    else:
        print_search_plan(inventory, cores)
    _print_failures(inventory)
    if report:
        from netsize.planning.partial_report import write_partial_report

        print_field("Partial", str(write_partial_report(inventory)))


def _print_grid_status(inventory: "Inventory", cores: int) -> None:
    from netsize.planning.status import get_status

    state, finished_fraction, remaining_seconds = get_status(inventory, cores)
    print_field("Study", f"{inventory.files.study.name}: {state}")
    net_counts = f"{inventory.finished_net_count:,} of {inventory.net_count:,}"
    print_field("Nets", f"{net_counts} finished, {finished_fraction:.0%} of the work")
    job_count = len(inventory.files.jobs)
    print_field("Jobs", f"{job_count - len(inventory.pending_run_sets):,} of {job_count:,} finished")
    if remaining_seconds:
        print_field("Time left", f"about {format_duration(remaining_seconds)}")


def _print_failures(inventory: "Inventory") -> None:
    from netsize.planning.status import get_failures

    failures = list(get_failures(inventory.files).items())
    for log_file, message in failures[:MAX_LISTED_ITEMS]:
        print_field("Failed", str(log_file))
        print_field("", message)
    if len(failures) > MAX_LISTED_ITEMS:
        print_field("", f"and {len(failures) - MAX_LISTED_ITEMS:,} more")
