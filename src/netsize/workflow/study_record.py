"""The copy of the study in an output directory, from which `netsize.load` can rebuild any net."""

import json
from pathlib import Path
from typing import Any

from netsize.exceptions import UserError
from netsize.utils.files import make_relative_path
from netsize.utils.hashing import compute_package_digest

FORMAT_VERSION = 2  # in format 1, all identical rows stayed together and outliers had another rule


def write_study_record(
    path: Path, study_json: str, info_files: list[Path], output_directory: Path, working_directory: Path = Path()
) -> None:
    """Write the record. Its paths are relative to `output_directory`, so that a project can move as a whole."""
    start = output_directory.resolve()
    record = {
        "format": FORMAT_VERSION,
        "study": json.loads(study_json),
        "working_folder": make_relative_path(working_directory.resolve(), start),
        "package": compute_package_digest(),
        "prepared": [make_relative_path(info_file.resolve(), start) for info_file in info_files],
    }
    path.write_text(json.dumps(record), "utf-8")


def read_study_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise UserError(f"{path.parent} is from an older netsize. Run its study again, which trains no finished net.")
    record = json.loads(path.read_bytes())
    if record["format"] > FORMAT_VERSION:
        raise UserError(f"{path.parent} is from a newer netsize. Upgrade to read its nets.")
    return record
