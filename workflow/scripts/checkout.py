"""Every job imports this first. It locates netsize, which a conda environment lacks, and hides the host's libraries."""

import re
import sys
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parents[2] / "src"
if SOURCE_DIRECTORY.is_dir():
    sys.path.insert(0, str(SOURCE_DIRECTORY))

from netsize.utils.gc_settings import configure_gc  # noqa: E402

# Snakemake appends its own sys.path to a job's, so a second standard library means that the job has another Python.
# An installed netsize is among the host's libraries, but once it is imported its submodules do not need sys.path.
if len({entry for entry in sys.path if Path(entry, "os.py").is_file()}) > 1:
    LIBRARY_PATTERN = re.compile(r"/lib\w*/python3")
    sys.path[:] = [
        entry for entry in sys.path if entry.startswith(f"{sys.prefix}/") or not LIBRARY_PATTERN.search(entry)
    ]

configure_gc()
