"""Run a study with Snakemake, in a child process."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from netsize.exceptions import UserError
from netsize.utils.files import write_atomically
from netsize.utils.hashing import PACKAGE_DIRECTORY, compute_digest
from netsize.workflow.manifest import SNAKEMAKE_LOG
from netsize.workflow.ownership import FileOwnership
from netsize.workflow.publishing import recover_results
from netsize.workflow.session import delete_events, list_failure_messages, lock_study
from netsize.workflow.study_files import StudyFiles

POLL_INTERVAL_SECONDS = 0.25
STOP_SIGNAL = signal.SIGTERM if sys.platform == "win32" else signal.SIGINT  # Windows cannot send SIGINT to a process
OUTDATED_COPY_MESSAGE = (
    "this copy of the workflow is from another version of netsize. "
    "Run `netsize init` in a new directory, and move your studies, rules and results/ there."
)


def get_workflow_directory() -> Path:
    """Return the directory of the Snakefile: inside the package for a wheel, and the root for a checkout."""
    packaged_directory = PACKAGE_DIRECTORY / "_workflow"
    return packaged_directory if packaged_directory.is_dir() else PACKAGE_DIRECTORY.parents[1]


def snakefile() -> str:
    """Return the path of netsize's Snakefile, for Snakemake's `module` and `include`."""
    return str(get_workflow_directory() / "Snakefile")


def needs_snakemake(files: StudyFiles, snakemake_arguments: Sequence[str]) -> bool:
    """Return False for a search, unless the user gives Snakemake options, a profile or a Snakefile."""
    if not files.study.answer or snakemake_arguments or os.environ.get("SNAKEMAKE_PROFILE"):
        return True
    return _find_snakefile(files.working_directory) != snakefile()


def launch_workflow(
    files: StudyFiles,
    cores: int,
    snakemake_arguments: Sequence[str] = (),
    on_poll: Callable[[], None] = lambda: None,
) -> None:
    """Run Snakemake on the study, and raise UserError if it fails. `on_poll` is called periodically meanwhile."""
    snakefile_path = _find_snakefile(files.working_directory)
    # The workflow acquires the lock again. Acquiring it here first protects the files of a run in progress.
    with lock_study(files.output_directory):
        recover_results(files.output_directory)
        FileOwnership(files.output_directory, files.study).claim_files([SNAKEMAKE_LOG])
        delete_events(files.output_directory)
    study_file = _write_study_snapshot(files)
    arguments = ["snakemake", "--snakefile", snakefile_path, "--configfile", str(study_file.absolute())]
    arguments += ["--directory", ".", "--cores", str(cores), *snakemake_arguments]
    log_file = files.output_directory / SNAKEMAKE_LOG
    log_file.parent.mkdir(exist_ok=True)
    with log_file.open("wb") as output:
        exit_code = run_python_module(arguments, files.working_directory, output, on_poll)
    if exit_code:
        message = "\n".join(list_failure_messages(files.output_directory))
        raise UserError(
            message or f"the workflow stopped; {log_file.absolute()} says why. Saved work is kept for the next run."
        )


def run_python_module(
    arguments: Sequence[str],
    working_directory: Path,
    output: IO[bytes] | None = None,
    on_poll: Callable[[], None] = lambda: None,
) -> int:
    """Run `python -m` with `arguments` and return its exit code. An exception while waiting stops the process."""
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, cwd=working_directory, stdout=output, stderr=output) as process:
        try:
            while True:
                try:
                    return process.wait(POLL_INTERVAL_SECONDS)
                except subprocess.TimeoutExpired:
                    pass
                on_poll()
        except BaseException:
            process.send_signal(STOP_SIGNAL)
            raise


def _find_snakefile(working_directory: Path) -> str:
    """Return the Snakefile that `netsize init` wrote in `working_directory`, or else netsize's own."""
    project_snakefile = working_directory.absolute() / "Snakefile"
    source = project_snakefile.read_bytes() if project_snakefile.is_file() else b""
    if b"NETSIZE_PROJECT_DIRECTORY" in source:
        return str(project_snakefile)
    if b"from netsize.garbage import" in source:  # earlier versions of `netsize init` copied all rules
        raise UserError(OUTDATED_COPY_MESSAGE)
    return snakefile()


def _write_study_snapshot(files: StudyFiles) -> Path:
    """Copy the study, so that cluster jobs read the same one even if the user edits the original meanwhile."""
    study_json = files.study.to_json()
    path = files.work_directory / "studies" / f"study-{compute_digest(study_json)[:10]}.json"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(study_json, "utf-8")
    return path
