"""`netsize init`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from netsize.exceptions import UserError

# The source of each entry of a project, relative to the workflow's directory.
PROJECT_SOURCES = {
    "Snakefile": "workflow/init_template.smk",
    **{name: name for name in ("config.yaml", "envs", "profiles", "slurm", "studies")},
}


def init(directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or existing directory.")]) -> None:
    """Create a Snakemake project: a Snakefile for your own rules, profiles, environments and example studies."""
    from netsize.workflow.launch import get_workflow_directory

    for name in PROJECT_SOURCES:
        if (directory / name).exists():
            raise UserError(f"{directory} already holds {name!r}, which this would overwrite. Name another directory.")
    directory.mkdir(parents=True, exist_ok=True)
    for name, source_name in PROJECT_SOURCES.items():
        source = get_workflow_directory() / source_name
        if source.is_dir():
            shutil.copytree(source, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(source, directory / name)
    typer.echo(f"Edit {directory / 'config.yaml'}, then: cd {shlex.quote(str(directory))} && snakemake --cores 2")
