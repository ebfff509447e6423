"""Check and time every layout of the GPU kernel on a set of architectures, and write the times to a CSV file.

PYTHONPATH=src python -m benchmarks.gpu_layouts OUTPUT.csv
"""

import csv
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from ctypes import c_int, c_void_p
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import fused
from benchmarks.gpu import ADAMW_ARCHITECTURES, STEPS_PER_EPOCH, check_matches_cpu, find_device
from benchmarks.problem import MAX_DISTINCT_DATASETS, PAPER_ARCHITECTURES, Problem
from netsize.engines.cuda import driver
from netsize.engines.cuda.engine import CudaEngine
from netsize.engines.cuda.kernel import SIGNATURE
from netsize.engines.cuda.layout import Layout
from netsize.engines.cuda.layout_selection import count_resident_blocks, estimate_step_cycles, generate_layouts
from netsize.engines.devices import Device
from netsize.nn.architecture import Architecture
from netsize.training.cost_model import GPU_CYCLES_PER_SECOND

EXTRA_SGD_ARCHITECTURES = (
    Architecture(3, 3, 5),
    Architecture(3, 30, 4),
    Architecture(11, 32, 3),
    Architecture(8, 20, 6),
)
EXTRA_ADAMW_ARCHITECTURES = (Architecture(8, 32, 3), Architecture(20, 16, 2), Architecture(11, 96, 2))
PROBLEMS = [
    *(
        Problem(architecture, 50, "sgd", STEPS_PER_EPOCH)
        for architecture in PAPER_ARCHITECTURES + EXTRA_SGD_ARCHITECTURES
    ),
    *(
        Problem(architecture, 32, "adamw", STEPS_PER_EPOCH)
        for architecture in ADAMW_ARCHITECTURES + EXTRA_ADAMW_ARCHITECTURES
    ),
]
LAYOUT_COLUMNS = {  # CSV column -> Layout field
    "nets": "network_count",
    "threads": "thread_count",
    "lanes": "lane_count",
    "forward_threads": "forward_thread_count",
    "backward_threads": "backward_thread_count",
}
LAUNCH_SECONDS = 0.005  # as estimated by the layout model
REPEAT_COUNT = 2


class TimedStream(driver.Stream):
    """Times each launch against a launch of one epoch, which cancels its fixed cost. Host copies are not timed."""

    epoch_seconds = np.nan

    def run_kernel(
        self, function: c_void_p, block_count: int, thread_count: int, shared_bytes: int, arguments: list[Any]
    ) -> None:
        named_arguments = dict(zip(SIGNATURE, arguments, strict=True))
        epoch_count = named_arguments["epoch_count"].value
        seconds: dict[int, list[float]] = {1: [], epoch_count: []}
        for count in [1, epoch_count] * REPEAT_COUNT:
            named_arguments["epoch_count"] = c_int(count)
            start_time = time.perf_counter()
            super().run_kernel(function, block_count, thread_count, shared_bytes, list(named_arguments.values()))
            seconds[count].append(time.perf_counter() - start_time)
        self.epoch_seconds = (min(seconds[epoch_count]) - min(seconds[1])) / (epoch_count - 1)


def list_layouts(device: Device, problem: Problem) -> list[Layout]:
    return list(generate_layouts(problem.architecture, problem.batch_size, problem.moment_count, device.chip))


def time_layouts(device: Device, problem: Problem, layouts: list[Layout]) -> Iterator[dict[str, Any]]:
    """Yield a row for each layout, with the time of one step of all the nets that fill the device."""
    input_count, width, depth = problem.architecture.sizes
    trainer = fused.create_trainer(problem, MAX_DISTINCT_DATASETS, epoch_count=2)
    stream = TimedStream(device.ordinal)
    with closing(CudaEngine(device, stream)) as engine:
        for layout in layouts:
            block_count = count_resident_blocks(layout, depth, device.chip)
            network_count = device.chip.multiprocessor_count * block_count * layout.network_count
            indices = np.arange(network_count) % MAX_DISTINCT_DATASETS
            splits = [trainer.stack.splits[index] for index in indices]
            stack = replace(trainer.stack, splits=splits, learning_rates=trainer.stack.learning_rates[:1] * len(splits))
            step_seconds = estimate_step_cycles(layout, depth, block_count) / GPU_CYCLES_PER_SECOND
            epochs = range(2 + int(LAUNCH_SECONDS / (problem.steps_per_epoch * step_seconds)))
            engine.train_epochs(stack, trainer.state.select_networks(indices), epochs, layout)
            yield {
                "inputs": input_count,
                "width": width,
                "depth": depth,
                "optimizer": problem.optimizer,
                "batch": problem.batch_size,
                **{column: getattr(layout, field) for column, field in LAYOUT_COLUMNS.items()},
                "blocks": block_count,
                "step_nanoseconds": round(1e9 * stream.epoch_seconds / problem.steps_per_epoch),
            }


def main(output_path: str) -> None:
    device = find_device()
    layouts = {problem: list_layouts(device, problem) for problem in PROBLEMS}
    # The checks fill netsize's and the driver's caches of compiled kernels, on all cores.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        futures = []
        for problem in PROBLEMS:
            futures += [pool.submit(check_matches_cpu, device, problem, layout) for layout in layouts[problem]]
        for future in futures:
            future.result()
    rows = [row for problem in PROBLEMS for row in time_layouts(device, problem, layouts[problem])]
    with Path(output_path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print(f"{len(rows)} layouts matched the CPU bitwise on {device.name}. Their times are in {output_path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
