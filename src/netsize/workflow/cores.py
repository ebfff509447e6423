"""The default number of cores for a run."""

import os
from pathlib import Path

ALL_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MAX_CONCURRENT_VALUES = 60_000_000  # table values over all concurrent fits, which keeps them within 4 GB


def limit_cores_by_memory(info_file: Path) -> int:
    """Return the cores for a search on the prepared table at `info_file`. Each concurrent fit copies the rows."""
    value_count = info_file.with_suffix(".values.npy").stat().st_size // 8
    return min(max(MAX_CONCURRENT_VALUES // value_count, 1), ALL_CORES)
