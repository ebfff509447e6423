"""Atomic writes, file locks and the cache directory."""

import errno
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

TEMPORARY_FILE_GLOB = f".draft-{'[0-9a-f]' * 12}*"
UNSUPPORTED_LOCK_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
REPLACE_RETRY_DELAYS = (0.01, 0.05, 0.25, 1.0)  # in seconds


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, flush that file to disk and rename it to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield temporary_path
        sync_file(temporary_path)
        replace_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`, with retries, since Windows refuses while another process reads either."""
    for delay in REPLACE_RETRY_DELAYS:
        try:
            source.replace(destination)
            return
        except PermissionError:
            time.sleep(delay)
    source.replace(destination)


def make_relative_path(path: Path, start: Path) -> str:
    """Return `path` relative to `start`, with forward slashes. It is absolute if they are on different drives."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


@contextmanager
def lock_file(path: Path, timeout: float) -> Iterator[None]:
    """Hold a lock that the operating system releases if the process dies. If locks are unsupported, warn and continue.

    Raises TimeoutError if another process holds it for `timeout` seconds. A negative timeout waits indefinitely.
    """
    from filelock import FileLock  # a CPU training job never imports it

    # The fallback is a marker file, which a killed process would not remove.
    lock = FileLock(path, timeout=timeout, thread_local=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in UNSUPPORTED_LOCK_ERRNOS:
            raise
        _warn_locks_unsupported()
    try:
        yield
    finally:
        lock.release()


@cache
def _warn_locks_unsupported() -> None:
    logging.getLogger(__name__).warning("This file system has no locks, so take care not to start a study twice.")


def get_cache_directory(name: str) -> Path:
    directory = Path(os.environ.get("NETSIZE_CACHE") or user_cache_path("netsize")) / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory
