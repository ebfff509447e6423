"""Detect edits to the files that a user's function read while it generated rows, without calling it again.

Those files are known only after the job, but the job's output needs its name before. So that name contains a version.
The job records the version with each file's hash, and it stays the same until one of the files changes.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from netsize.exceptions import UserError
from netsize.utils.files import get_cache_directory, make_relative_path, write_atomically
from netsize.utils.hashing import compute_digest
from netsize.utils.user_code import compute_file_digest, is_user_file

WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def get_current_version(work_directory: Path, spec_digest: str) -> str:
    """Return the version for the files' current content. `spec_digest` covers all else that determines the rows."""
    version, recorded_digests = _read_record(work_directory, spec_digest)
    current_digests = {name: compute_file_digest(Path(name)) for name in recorded_digests}
    if current_digests == recorded_digests:
        return version
    return f"{spec_digest}-{compute_digest(version, current_digests)}"


def is_recorded(work_directory: Path, version: str) -> bool:
    return _get_record_file(work_directory, version).exists() and _read_record(work_directory, version)[0] == version


@contextmanager
def record_dependencies(work_directory: Path, version: str) -> Iterator[None]:
    """Record the user's files that the block reads. Enter it before the user's module is first imported."""
    record_file = _get_record_file(work_directory, version)
    record_file.parent.mkdir(parents=True, exist_ok=True)
    record_file.parent.touch()
    start_time = record_file.parent.stat().st_mtime  # by the file system's clock
    tracker = _FileAccessTracker(start_time, work_directory)
    sys.addaudithook(tracker.handle_audit_event)
    try:
        yield
    finally:
        tracker.is_active = False  # an audit hook cannot be removed
    paths = tracker.list_dependencies()
    digests = {make_relative_path(path, Path()): compute_file_digest(path) for path in paths}
    for path in paths:
        if _get_modification_time(path) != tracker.modification_times[path]:
            raise UserError(f"{path} changed during the run. Run again.")
    previous_version, previous_digests = _read_record(work_directory, version)
    if previous_version == version:  # other seeds or sizes may have read other files
        digests |= previous_digests
    with write_atomically(record_file) as temporary_path:
        temporary_path.write_text(json.dumps([version, digests]), "utf-8")


class _FileAccessTracker:
    def __init__(self, start_time: float, work_directory: Path) -> None:
        self.is_active = True
        self.modification_times: dict[Path, float] = {}  # of each file that was read, at its first read
        self._written_paths: set[Path] = set()
        self._start_time = start_time
        self._has_run_subprocess = False
        # An experiment job also trains, which reads the kernel cache and the store.
        internal_directories = (get_cache_directory(""), work_directory, work_directory.with_name("store"))
        self._internal_directories = {directory.absolute() for directory in internal_directories}

    def handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.is_active:
            return
        if event == "open":
            self._add_file(arguments[0], is_written=bool(arguments[2] & WRITE_FLAGS))
        elif event == "os.rename":
            self._add_file(arguments[1], is_written=True)
        elif event == "exec":  # an import, which may open only the cached bytecode
            self._add_file(getattr(arguments[0], "co_filename", None))
        elif event == "ctypes.dlopen":
            self._add_file(arguments[0])
        elif event in ("subprocess.Popen", "os.system"):
            self._has_run_subprocess = True

    def list_dependencies(self) -> list[Path]:
        """Return the user's files that were read, including missing ones, but not a subprocess's temporary files."""
        return [path for path in self.modification_times if self._is_dependency(path)]

    def _is_dependency(self, path: Path) -> bool:
        if path in self._written_paths or not is_user_file(path):
            return False
        if not self._internal_directories.isdisjoint(path.parents):
            return False
        return not self._has_run_subprocess or 0 < self.modification_times[path] < self._start_time

    def _add_file(self, name: object, is_written: bool = False) -> None:
        if not isinstance(name, str | bytes | os.PathLike):  # a file descriptor
            return
        path = Path(os.fsdecode(name)).absolute()
        if is_written:
            self._written_paths.add(path)
        elif path not in self.modification_times:
            self.modification_times[path] = _get_modification_time(path)


def _get_modification_time(path: Path) -> float:
    """Return 0 unless `path` is an accessible file."""
    with suppress(OSError):
        return path.stat().st_mtime if path.is_file() else 0
    return 0


def _get_record_file(work_directory: Path, version: str) -> Path:
    return work_directory / "watched" / f"{version.partition('-')[0]}.json"


def _read_record(work_directory: Path, version: str) -> tuple[str, dict[str, str]]:
    """Return (recorded version, {file name: digest})."""
    path = _get_record_file(work_directory, version)
    return tuple(json.loads(path.read_bytes())) if path.exists() else (path.stem, {})
