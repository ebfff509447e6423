"""Replace the plain-named results in an output directory as one transaction.

The new files are copied to a temporary directory, which is then renamed to `PENDING_DIRECTORY`. That rename is the
commit point. Before it, no old result has changed. After it, only deletions and renames remain, which need no disk
space, and which any later process completes if this one is killed.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from netsize.exceptions import UserError
from netsize.utils.files import lock_file, replace_file, sync_file
from netsize.workflow.manifest import (
    MANIFEST_FILE,
    MODEL_FILE,
    RUN_FILES,
    check_overwrite,
    read_manifest,
    write_manifest,
)

TEMPORARY_DIRECTORY = ".netsize-temporary"
PENDING_DIRECTORY = ".netsize-pending"
LOCK_FILE = "work/.netsize-publish.lock"


def run_transaction(output_directory: Path, transaction: Callable[[], None]) -> None:
    """Call `transaction` while holding the lock on the results, in a thread that Ctrl-C does not interrupt."""

    def run_with_lock() -> None:
        with _lock_directory(output_directory):
            _apply_pending_files(output_directory)
            transaction()

    with ThreadPoolExecutor(1) as executor:  # Python raises KeyboardInterrupt only in the main thread
        executor.submit(run_with_lock).result()


def replace_results(output_directory: Path, sources: Mapping[str, Path]) -> None:
    """Replace all results by copies of `sources`, whose keys are relative file names. Call it in `run_transaction`."""
    temporary_directory = output_directory / TEMPORARY_DIRECTORY
    shutil.rmtree(temporary_directory, ignore_errors=True)  # left by a killed process
    try:
        for name, source in sources.items():
            (temporary_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, temporary_directory / name)
            sync_file(temporary_directory / name)
        write_manifest(temporary_directory, {*RUN_FILES, *sources})
        check_overwrite(output_directory, sources.keys() - read_manifest(output_directory))
        _check_not_open(output_directory)
        replace_file(temporary_directory, output_directory / PENDING_DIRECTORY)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    _apply_pending_files(output_directory)


def recover_results(output_directory: Path) -> None:
    """Complete a transaction that was committed and then interrupted."""
    if (output_directory / PENDING_DIRECTORY).exists():
        with _lock_directory(output_directory):
            _apply_pending_files(output_directory)


@contextmanager
def lock_results(output_directory: Path) -> Iterator[None]:
    """Keep the results unchanged while the caller reads them. A read-only directory is read without the lock."""
    recover_results(output_directory)
    is_writable = os.access(output_directory / LOCK_FILE, os.W_OK)
    with _lock_directory(output_directory) if is_writable else nullcontext():
        _apply_pending_files(output_directory)
        yield


def _lock_directory(output_directory: Path) -> AbstractContextManager[None]:
    return lock_file(output_directory / LOCK_FILE, timeout=-1)


def _list_results(output_directory: Path) -> list[str]:
    return sorted(read_manifest(output_directory) - RUN_FILES)


def _check_not_open(output_directory: Path) -> None:
    """Windows cannot rename or delete an open file. Renaming a file to itself detects that and changes nothing."""
    for name in _list_results(output_directory):
        path = output_directory / name
        try:
            if path.exists():
                replace_file(path, path)
        except PermissionError:
            raise UserError(f"cannot replace {path}. Close any program that has it open, and run again.") from None


def _apply_pending_files(output_directory: Path) -> None:
    """Delete the old results, then move in the new ones, so that the two never coexist. Safe to repeat.

    The model is the exception: it is replaced first and by one rename, so it is never missing.
    """
    pending_directory = output_directory / PENDING_DIRECTORY
    if not pending_directory.exists():
        return
    if (pending_directory / MANIFEST_FILE).exists():
        for name in _list_results(output_directory):
            if name != MODEL_FILE or not (pending_directory / MODEL_FILE).exists():
                (output_directory / name).unlink(missing_ok=True)
        replace_file(pending_directory / MANIFEST_FILE, output_directory / MANIFEST_FILE)
    for name in sorted(_list_results(output_directory), key=lambda name: name != MODEL_FILE):
        if (pending_directory / name).exists():
            replace_file(pending_directory / name, output_directory / name)
    shutil.rmtree(pending_directory)
