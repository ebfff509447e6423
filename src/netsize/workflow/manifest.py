"""The manifest: the list of the plain-named files that netsize wrote in an output directory."""

import os
from collections.abc import Iterable
from pathlib import Path

from netsize.exceptions import UserError
from netsize.utils.files import write_atomically

MANIFEST_FILE = ".netsize-files"  # outside work/, which users may delete
MODEL_FILE = "model.json"
SNAKEMAKE_LOG = "logs/snakemake.log"
RULE_LOGS = ["check/datasets", "aggregate/tables", "answer/search", "render/report", "publish/tables", "publish/report"]
# Written while a study runs. All other files in the manifest are results.
RUN_FILES = {SNAKEMAKE_LOG, "work/started", "work/markers/checked", *(f"logs/{log}.log" for log in RULE_LOGS)}
CONFLICT_HINT = "Move it, or name another directory with --out or the study's `results`."


def read_manifest(output_directory: Path) -> set[str]:
    """Return the recorded file names, or an empty set if there is no manifest."""
    path = output_directory / MANIFEST_FILE
    return set(path.read_text("utf-8").splitlines()) if path.exists() else set()


def write_manifest(output_directory: Path, names: Iterable[str]) -> None:
    with write_atomically(output_directory / MANIFEST_FILE) as temporary_path:
        temporary_path.write_text("".join(f"{name}\n" for name in sorted(names)), "utf-8")


def check_overwrite(output_directory: Path, unrecorded_names: Iterable[str]) -> None:
    """Raise UserError if a file with one of `unrecorded_names` exists."""
    for name in sorted(unrecorded_names):
        path = output_directory / name
        if os.path.lexists(path):
            raise UserError(f"netsize would overwrite {path}, which it did not write. {CONFLICT_HINT}")
