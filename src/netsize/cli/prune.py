"""`netsize prune`."""

from typing import Annotated

import typer

from netsize.cli.options import DEFAULT_STUDY_FILE, Overrides, StudyFile, open_inventory


def prune(
    study: StudyFile = DEFAULT_STUDY_FILE,
    yes: Annotated[bool, typer.Option("--yes", help="Delete the files. Without it, only report their size.")] = False,
    config: Overrides = None,
) -> None:
    """Delete the stored runs and intermediate files that the study no longer uses."""
    from humanfriendly import format_size

    from netsize.planning.prune import prune_study
    from netsize.workflow.session import lock_study

    inventory = open_inventory(study, config)
    with lock_study(inventory.files.output_directory):
        run_count, byte_count = prune_study(inventory, delete=yes)
    summary = f"{run_count:,} unused runs, and {format_size(byte_count)} in all"
    typer.echo(f"Deleted {summary}." if yes else f"This would delete {summary}. Add --yes to do it.")
