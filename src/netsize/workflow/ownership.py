"""Which plain-named files in an output directory belong to netsize. It deletes and overwrites no others."""

import os
from collections.abc import Iterable
from pathlib import Path

from netsize.config.schema import Study
from netsize.exceptions import UserError
from netsize.utils.hashing import DIGEST_GLOB
from netsize.workflow.manifest import CONFLICT_HINT, MANIFEST_FILE, check_overwrite, read_manifest, write_manifest
from netsize.workflow.outputs import get_outputs_by_stage


def has_results(output_directory: Path) -> bool:
    if (output_directory / MANIFEST_FILE).exists():
        return True
    return any(output_directory.glob(f"work/markers/tables-{DIGEST_GLOB}"))


class FileOwnership:
    """Compares the files that `study` will write with those that the manifest in `output_directory` records."""

    def __init__(self, output_directory: Path, study: Study) -> None:
        self.output_directory = output_directory
        self.outputs_by_stage = get_outputs_by_stage(study)
        self.planned_names = {name for names in self.outputs_by_stage.values() for name in names}

    def check_conflicts(self) -> None:
        """Raise UserError if the study would replace a user's file.

        Call it before any job, since Snakemake deletes a job's outputs and log before the job starts.
        """
        directories = {parent for name in self.planned_names for parent in Path(name).parents}
        for directory in sorted({Path("store"), *directories}):
            path = self.output_directory / directory
            if path.is_file():
                raise UserError(f"{path} is a file, where netsize needs a directory. {CONFLICT_HINT}")
        check_overwrite(self.output_directory, self.planned_names - self._read_owned_names())

    def claim_files(self, names: Iterable[str]) -> None:
        """Record `names` before they are written, so that a killed process leaves no unrecorded file."""
        self.check_conflicts()
        write_manifest(self.output_directory, {*self._list_existing_owned_names(), *names})

    def claim_all_files(self) -> None:
        """Record all planned files, and delete the recorded files that the study no longer has."""
        self.check_conflicts()
        for name in self._read_owned_names() - self.planned_names:
            (self.output_directory / name).unlink(missing_ok=True)
        write_manifest(self.output_directory, self.planned_names)

    def release_unwritten_files(self) -> None:
        """Remove the names of files that do not exist from the manifest."""
        write_manifest(self.output_directory, self._list_existing_owned_names())

    def _list_existing_owned_names(self) -> set[str]:
        return {name for name in self._read_owned_names() if os.path.lexists(self.output_directory / name)}

    def _read_owned_names(self) -> set[str]:
        if (self.output_directory / MANIFEST_FILE).exists():
            return read_manifest(self.output_directory)
        # Release 0.1.0 wrote no manifest. Its report proves that every stage ran. Otherwise each stage left a marker.
        report_file = self.output_directory / "report.html"
        if report_file.is_file() and b">netsize report " in report_file.read_bytes():
            return self.planned_names
        owned_names: set[str] = set()
        for stage, names in self.outputs_by_stage.items():
            marker_pattern = "work/lock" if stage == "start" else f"work/markers/{stage}-{DIGEST_GLOB}"
            if any(self.output_directory.glob(marker_pattern)):
                owned_names.update(names)
        return owned_names
