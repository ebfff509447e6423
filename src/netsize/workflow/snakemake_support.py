"""Patches for Snakemake 9.27, and the small files that only Snakemake needs.

Those files are in .snakemake/, so that a dry run leaves the output directory unchanged.
"""

import logging
import uuid
from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake.script import PythonScript, ScriptBase

from netsize.utils.files import write_atomically
from netsize.utils.hashing import compute_digest

SUPPORT_DIRECTORY = Path(".snakemake", "netsize")


def patch_snakemake() -> None:
    """Apply the corrections that no setting provides. A workflow with several netsize modules calls it repeatedly."""
    PythonScript._execute_cmd = _execute_with_quoted_interpreter
    logger.addFilter(_is_relevant)


def get_stamp_file(output_directory: Path) -> Path:
    """Return the input file that makes Snakemake publish outdated results again, for any target."""
    return SUPPORT_DIRECTORY / compute_digest(str(output_directory))


def update_stamp_file(path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(uuid.uuid4().hex, "utf-8")  # Snakemake ignores a newer file with the same checksum


def write_caption_file(caption: str) -> str:
    """Return the absolute path of a file that contains `caption`, as Snakemake's `report` requires."""
    path = (SUPPORT_DIRECTORY / f"{compute_digest(caption)}.rst").absolute()
    if not path.exists():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(caption, "utf-8")
    return str(path)


def _execute_with_quoted_interpreter(script: PythonScript, command: str, **options: Any) -> Any:
    """Snakemake leaves the interpreter's path unquoted in `script:` jobs, which fail if it contains a space."""
    return ScriptBase._execute_cmd(script, command.replace("{py_exec}", "{py_exec:q}"), **options)


def _is_relevant(record: logging.LogRecord) -> bool:
    """Snakemake warns that the outputs of `declare_results` exist before it runs, which is intended."""
    return "declare_results were not present when the DAG was created" not in str(record.msg)
