"""The study file that netsize generates for a table. It never replaces a file that the user wrote or edited."""

import shlex
from pathlib import Path
from typing import Any

import yaml

from netsize.config.loading import read_yaml
from netsize.exceptions import UserError
from netsize.utils.files import write_atomically
from netsize.utils.hashing import compute_digest
from netsize.workflow.ownership import has_results

Target = str | list[str]  # one column name, or several
STUDY_FILE = "study.yaml"
CHECKSUM_PREFIX = "# Written by netsize "
HEADER_COMMENT = """\
# To continue, edit this file and pass it to `netsize run`. Finished nets are not trained again.
# `results: .` keeps the results beside this file.
"""


def check_output_directory(output_directory: Path) -> None:
    """Raise UserError unless a generated study may be written to `output_directory`."""
    if output_directory.exists() and not output_directory.is_dir():
        raise UserError(f"{output_directory} is a file. Name a directory for the results with --out.")
    path = output_directory / STUDY_FILE
    if path.exists():
        checksum_line, _, body = path.read_text("utf-8", "replace").partition("\n")
        if checksum_line != CHECKSUM_PREFIX + compute_digest(body):
            raise UserError(
                f"{path} has your edits, which this would overwrite. "
                f"Run it with `netsize run {shlex.quote(str(path))}`, or name another directory with --out."
            )
    elif has_results(output_directory):
        raise UserError(
            f"{output_directory} already holds a study's results, which this would overwrite. Name another with --out."
        )


def has_other_results(output_directory: Path, table_file: Path, target: Target, sheet: str | None) -> bool:
    """Return whether `output_directory` is in use for anything but this `table_file`, `target` and `sheet`."""
    if not (output_directory / STUDY_FILE).exists():
        return has_results(output_directory)
    try:
        dataset = read_yaml(output_directory / STUDY_FILE)["datasets"][0]
        stored_file = (output_directory / dataset["path"]).resolve()
        stored_target = dataset.get("targets") or dataset["target"]
        stored_sheet = dataset.get("layout", {}).get("sheet")
    except (UserError, LookupError, TypeError, AttributeError):  # an edited file can have any structure
        return True
    return (stored_file, stored_target, stored_sheet) != (table_file.resolve(), target, sheet)


def write_study_file(raw_study: dict[str, Any], output_directory: Path) -> None:
    """Write `raw_study` as YAML, after a checksum line that reveals later edits."""
    text = yaml.safe_dump(raw_study, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    body = HEADER_COMMENT + text
    with write_atomically(output_directory / STUDY_FILE) as temporary_path:
        temporary_path.write_text(f"{CHECKSUM_PREFIX}{compute_digest(body)}\n{body}", "utf-8")
