"""The file format of everything that training stores: a zip of NumPy arrays with JSON metadata and a format version."""

import json
import threading
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from netsize.exceptions import UserError
from netsize.utils.files import write_atomically

FORMAT_VERSION = 3

# NumPy reads an array's header with Python's parser, which before 3.11.8 is not thread-safe (gh-106905).
_READ_LOCK = threading.Lock()


def write_archive(path: Path, metadata: dict[str, Any], **arrays: np.ndarray) -> None:
    """Write `metadata` and `arrays` to `path` atomically."""
    encoded_metadata = np.frombuffer(json.dumps({"format": FORMAT_VERSION} | metadata).encode(), np.uint8)
    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, notes=encoded_metadata, **arrays)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """Return (metadata, arrays), or None if `path` is missing or corrupt."""
    try:
        with _READ_LOCK, zipfile.ZipFile(path) as archive:
            if archive.testzip():
                return None
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in archive.namelist()
            }
        metadata = json.loads(arrays.pop("notes").tobytes())
    except (FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError):
        return None
    if metadata["format"] > FORMAT_VERSION:
        raise UserError(
            f"{path} was written by a newer netsize (format {metadata['format']}). Upgrade netsize to read it."
        )
    return metadata, arrays
