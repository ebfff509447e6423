"""One run of a study: its lock, its run files, and its final messages."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from netsize.exceptions import UserError
from netsize.utils.events import list_event_files, read_events
from netsize.utils.files import lock_file
from netsize.workflow.manifest import RUN_FILES
from netsize.workflow.ownership import FileOwnership
from netsize.workflow.publishing import run_transaction
from netsize.workflow.study_files import StudyFiles

MAX_FAILURE_MESSAGES = 5
LOCK_TIMEOUT_SECONDS = 0.2  # `is_running` acquires the lock briefly, to test it
STUDY_LOCK_FILE = "work/lock"


def lock_study(output_directory: Path) -> ExitStack:
    """Acquire the study's lock. The operating system releases it when its holder dies, so it is never stale."""
    lock = ExitStack()
    try:
        lock.enter_context(lock_file(output_directory / STUDY_LOCK_FILE, LOCK_TIMEOUT_SECONDS))
    except TimeoutError:
        raise UserError(
            f"another run is using {output_directory}. Wait for it, or give this study another `name`."
        ) from None
    return lock


def is_running(output_directory: Path) -> bool:
    if not (output_directory / STUDY_LOCK_FILE).exists():
        return False
    try:
        lock_study(output_directory).close()
    except UserError:
        return True
    return False


def get_start_marker(output_directory: Path) -> Path:
    """Return the file whose modification time is the start of the latest run."""
    return output_directory / "work" / "started"


def delete_events(output_directory: Path) -> None:
    for path in list_event_files(output_directory):
        path.unlink()


def list_failure_messages(output_directory: Path) -> list[str]:
    """Return the first distinct messages of the latest run's failed jobs."""
    messages = (event.message for event in read_events(list_event_files(output_directory)) if event.message)
    return list(dict.fromkeys(messages))[:MAX_FAILURE_MESSAGES]


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Exit with the message of a UserError, without a traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(f"netsize: {error}")


class Session:
    """A context manager that holds the study's lock. Snakemake's handlers call its methods instead."""

    def __init__(self, files: StudyFiles) -> None:
        self.files = files
        self._ownership = FileOwnership(files.output_directory, files.study)
        self._lock = ExitStack()

    def __enter__(self) -> None:
        with lock_study(self.files.output_directory) as lock:
            self.claim_run_files()
            get_start_marker(self.files.output_directory).touch()
            delete_events(self.files.output_directory)
            self._lock = lock.pop_all()

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._release_unwritten_files()

    def claim_run_files(self) -> None:
        """Record the logs and markers in the manifest. Results are recorded when they are published."""
        run_transaction(self.files.output_directory, lambda: self._ownership.claim_files(RUN_FILES))

    def handle_start(self) -> None:
        """Acquire the lock for the rest of the Snakemake process."""
        with exit_on_user_error():
            self.__enter__()
        for notice in self.files.study.list_notices():
            print(notice, file=sys.stderr)

    def handle_success(self) -> None:
        self._release_unwritten_files()
        if self.files.is_finished:
            print(f"The report is {self.files.output_directory / 'report.html'}", file=sys.stderr)

    def handle_error(self) -> None:
        for message in list_failure_messages(self.files.output_directory):
            print(f"netsize: {message}", file=sys.stderr)
        self._release_unwritten_files()

    def _release_unwritten_files(self) -> None:
        run_transaction(self.files.output_directory, self._ownership.release_unwritten_files)
