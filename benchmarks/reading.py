"""Reading a clean CSV against Arrow's reader, and predicting against reading."""

import sys
from functools import partial
from pathlib import Path

import pyarrow.csv

from benchmarks.commands import NETSIZE, enter_empty_directory, time_command, write_synthetic_table
from benchmarks.problem import measure_min_seconds, print_table
from netsize import Model
from netsize.data.reading import read_table

READ_ONLY_PROGRAM = "import sys; from netsize.data.reading import read_table; read_table(sys.argv[1])"
TIMED_SECONDS = 3


def benchmark_reading() -> None:
    wide_file = Path("wide.csv")
    long_file = Path("long.csv")
    with enter_empty_directory():
        write_synthetic_table("wide.csv", 400_000, 39)
        write_synthetic_table("long.csv", 1_000_000, 10)
        write_synthetic_table("small.csv", 2000, 10)
        time_command(*NETSIZE, "run", "small.csv", "--target", "y", "--out", "out")
        model = Model.load("out")
        cases = [
            (
                "reading 400,000 by 40",
                partial(read_table, wide_file),
                "pyarrow",
                partial(pyarrow.csv.read_csv, wide_file),
            ),
            (
                "`Model.predict`, 1,000,000 by 11",
                partial(model.predict, long_file),
                "reading",
                partial(read_table, long_file),
            ),
            (
                "`netsize predict`, the same",
                partial(time_command, *NETSIZE, "predict", "out", long_file),
                "a program that only reads",
                partial(time_command, sys.executable, "-c", READ_ONLY_PROGRAM, long_file),
            ),
        ]
        rows = []
        for name, function, reference_name, reference_function in cases:
            seconds = measure_min_seconds(function, TIMED_SECONDS)
            reference_seconds = measure_min_seconds(reference_function, TIMED_SECONDS)
            rows.append(
                {
                    "what": name,
                    "seconds": f"{seconds:.2f}",
                    "beside": reference_name,
                    "its seconds": f"{reference_seconds:.2f}",
                    "ratio": f"{seconds / reference_seconds:.1f}",
                }
            )
    print_table(f"Reading and predicting, on two cores, with a net of {model.bytes:,} bytes (target: 2)", rows)
