"""The store of finished runs and checkpoints.

A job adds one file for each RunConfig, by atomic renames to a unique name, so the store needs no locks and is safe on a
shared file system. A file's name gives the ranges of its run keys, so a job opens only a few files.
"""

import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netsize.training.archive import read_archive, write_archive
from netsize.training.outcome import OUTCOME_DTYPE, UNKNOWN
from netsize.utils.hashing import DIGEST_GLOB

RunKey = tuple[int, int, int, int, int]  # size, width, depth, seed, fingerprint of the rows
_KEY_DTYPES = [("size", "<i4"), ("width", "<i4"), ("depth", "<i4"), ("seed", "<i8"), ("data", "<u8")]
KEY_FIELDS = [name for name, _ in _KEY_DTYPES]
RUN_DTYPE = np.dtype([*_KEY_DTYPES, ("engine", "S12"), ("device", "S160"), *OUTCOME_DTYPE.descr])
NO_WEIGHTS = np.empty(0, np.float32)
NO_ERRORS = np.empty(0)
_FILE_NAME_PATTERN = re.compile(r"n(\d+)-(\d+)_w(\d+)-(\d+)_h(\d+)-(\d+)_s(\d+)-(\d+)_[0-9a-f]{12}\.npz")


class StoredRun(NamedTuple):
    record: np.void  # of RUN_DTYPE
    weights: np.ndarray  # empty unless RunSet.keep_weights
    secondary_errors: np.ndarray = NO_ERRORS  # the flattened result of `compute_secondary_errors`


StoredRuns = dict[RunKey, StoredRun]


def write_runs(path: Path, serialized_config: dict[str, Any], datasets: list[str], runs: StoredRuns) -> None:
    """Write `runs` to `path`. The keys and keywords below are the stored format."""
    records, weights, secondary_errors = zip(*runs.values(), strict=True)
    write_archive(
        path,
        {"setting": serialized_config, "datasets": datasets},
        runs=np.array(list(records), RUN_DTYPE),
        weights=np.concatenate(weights),
        weight_counts=np.array(list(map(len, weights))),
        further_errors=np.concatenate(secondary_errors),
        further_error_counts=np.array(list(map(len, secondary_errors))),
    )


def read_runs(path: Path) -> tuple[Path, dict[str, Any], StoredRuns]:
    """Return (path, metadata, runs). A corrupt file gives no metadata and no runs, so that its runs train again."""
    archive = read_archive(path)
    if archive is None:
        return path, {}, {}
    metadata, arrays = archive
    records = arrays["runs"]
    if records.dtype != RUN_DTYPE:
        records = _upgrade_format_1_records(records)

    def split_by_run(values_name: str, counts_name: str, default: np.ndarray) -> list[np.ndarray]:
        if not len(arrays.get(values_name, ())):  # older formats lack the array
            return [default] * len(records)
        return np.split(arrays[values_name], arrays[counts_name].cumsum()[:-1])

    weights = split_by_run("weights", "weight_counts", NO_WEIGHTS)
    secondary_errors = split_by_run("further_errors", "further_error_counts", NO_ERRORS)
    runs = map(StoredRun, records, weights, secondary_errors)
    return path, metadata, dict(zip(records[KEY_FIELDS].tolist(), runs, strict=True))


def _upgrade_format_1_records(old_records: np.ndarray) -> np.ndarray:
    records = np.zeros(len(old_records), RUN_DTYPE)
    records[list(old_records.dtype.names or ())] = old_records
    records["dead_units"] = UNKNOWN
    return records


def _compute_key_ranges(run_keys: Iterable[RunKey]) -> list[tuple[int, int]]:
    """Return (min, max) of the size, the width, the depth and the seed."""
    *key_columns, _ = zip(*run_keys, strict=True)
    return [(min(values), max(values)) for values in key_columns]


def _may_contain_keys(path: Path, key_ranges: list[tuple[int, int]]) -> bool:
    """Return whether the ranges in the name of `path` overlap all of `key_ranges`."""
    bounds = list(map(int, _FILE_NAME_PATTERN.findall(path.name)[0]))
    return all(
        file_min <= key_max and key_min <= file_max
        for file_min, file_max, (key_min, key_max) in zip(bounds[::2], bounds[1::2], key_ranges, strict=True)
    )


class RunStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def find_runs(self, config_key: str, run_keys: set[RunKey]) -> StoredRuns:
        """Return the stored runs among `run_keys`, with their weights if any file has them."""
        if not run_keys:
            return {}
        key_ranges = _compute_key_ranges(run_keys)
        runs: StoredRuns = {}
        for path in self.list_run_files(f"runs/{config_key}"):
            if not _may_contain_keys(path, key_ranges):
                continue
            _, _, file_runs = read_runs(path)
            for key, run in file_runs.items():
                if key in run_keys and (key not in runs or len(run.weights)):
                    runs[key] = run
        return runs

    def create_run_path(self, config_key: str, run_keys: Iterable[RunKey]) -> Path:
        """Return a unique path for a file that holds any of `run_keys`."""
        key_ranges = zip("nwhs", _compute_key_ranges(run_keys), strict=True)
        prefix = "_".join(f"{axis}{low}-{high}" for axis, (low, high) in key_ranges)
        return self.directory / "runs" / config_key / f"{prefix}_{uuid.uuid4().hex[:12]}.npz"

    def list_run_files(self, directory_glob: str) -> list[Path]:
        paths = sorted(self.directory.glob(f"{directory_glob}/*.npz"))
        return [path for path in paths if _FILE_NAME_PATTERN.fullmatch(path.name)]

    def read_run_files(self) -> Iterator[tuple[Path, dict[str, Any], StoredRuns]]:
        """Yield `read_runs` of every file, including those of format 1 that could not be migrated."""
        return map(read_runs, self.list_run_files(f"runs/{DIGEST_GLOB}") + self.list_run_files(DIGEST_GLOB))

    def list_checkpoints(self) -> set[Path]:
        return set(self.directory.glob(f"checkpoints/{DIGEST_GLOB}.npz"))

    def get_checkpoint_path(self, name: str) -> Path:
        return self.directory / "checkpoints" / f"{name}.npz"
