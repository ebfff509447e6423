"""The arguments of the commands that take a study."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netsize.exceptions import UserError

if TYPE_CHECKING:
    from netsize.workflow.inventory import Inventory
    from netsize.workflow.study_files import StudyFiles

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="A study file.")]
Cores = Annotated[int, typer.Option("--cores", "-c", min=1, metavar="N", help="Number of CPU cores to use.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--config", metavar="KEY=VALUE", help="Override a key of the study. Repeatable.")
]
DEFAULT_STUDY_FILE = Path("config.yaml")


def open_study_file(path: Path, overrides: list[str] | None) -> "StudyFiles":
    """Read and validate the study at `path`. A study with `results: .` makes its directory the working directory."""
    from netsize.config.loading import read_yaml
    from netsize.config.strict_yaml import parse_yaml
    from netsize.workflow.preflight import open_study

    raw_config = read_yaml(path)
    for override in overrides or []:
        key, separator, value = override.partition("=")
        if not separator:
            raise UserError(f"--config {override}: write KEY=VALUE, with the value as in the study file.")
        raw_config = _merge_config(raw_config, {key: parse_yaml(value, f"--config {key}")})
    if raw_config.get("results") == ".":
        os.chdir(path.parent)
    return open_study(raw_config)


def open_inventory(path: Path, overrides: list[str] | None) -> "Inventory":
    """Return the inventory of the study at `path`, for `plan`, `status` and `prune`."""
    from netsize.workflow.inventory import Inventory, gather_dataset_infos

    files = open_study_file(path, overrides)
    if files.study.experiments:
        raise UserError(f"{path} holds experiments and no grid of nets. Start it with `netsize run {path}`.")
    return Inventory(files, gather_dataset_infos(files))


def _merge_config(config: object, overrides: object) -> Any:
    """Merge mappings key by key, as Snakemake's --config does. Any other value is replaced."""
    if not (isinstance(config, dict) and isinstance(overrides, dict)):
        return overrides
    return config | {key: _merge_config(config.get(key), value) for key, value in overrides.items()}
