"""The rules that copy finished results from work/staged/ to their plain names."""

import filecmp
import shutil
from pathlib import Path

from netsize.utils.hashing import DIGEST_GLOB
from netsize.workflow.publishing import replace_results, run_transaction


def publish_stages(staging_markers: list[Path], result_names: list[str], published_marker: Path) -> None:
    """Publish the tables, or the tables and the report. New tables without a report remove the old report.

    `staging_markers` has the marker file in each stage's staging directory, and `result_names` their files' names.
    """
    marker_directory = published_marker.parent
    output_directory = marker_directory.parents[1]
    staging_directories = [marker.parent for marker in staging_markers]
    sources = {name: _find_staged_file(staging_directories, name) for name in result_names}
    has_report = len(staging_directories) > 1

    def publish_files() -> None:
        if has_report or not _is_published(output_directory, sources):
            _delete_markers(marker_directory)  # first, so that none outlives the results that it describes
            replace_results(output_directory, sources)
        marker_directory.mkdir(exist_ok=True)
        for directory in staging_directories:
            _delete_other_versions(directory)
            (marker_directory / directory.name).touch()
        for name in result_names:  # Snakemake expects the results to be newer than the marker
            (output_directory / name).touch()

    run_transaction(output_directory, publish_files)


def _find_staged_file(staging_directories: list[Path], name: str) -> Path:
    for directory in staging_directories:
        if (directory / name).exists():
            return directory / name
    raise FileNotFoundError(f"{name} is missing from {staging_directories[0].parent}")


def _is_published(output_directory: Path, sources: dict[str, Path]) -> bool:
    return all(
        (output_directory / name).is_file() and filecmp.cmp(source, output_directory / name, shallow=False)
        for name, source in sources.items()
    )


def _delete_markers(marker_directory: Path) -> None:
    for stage in ("report", "tables"):
        for marker in marker_directory.glob(f"{stage}-{DIGEST_GLOB}"):
            marker.unlink(missing_ok=True)


def _delete_other_versions(staging_directory: Path) -> None:
    stage = staging_directory.name.partition("-")[0]
    for directory in staging_directory.parent.glob(f"{stage}-{DIGEST_GLOB}"):
        if directory != staging_directory:
            shutil.rmtree(directory, ignore_errors=True)
