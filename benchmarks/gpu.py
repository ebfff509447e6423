"""Check that the GPU kernel matches the CPU kernel bitwise, then time it against JAX and torch.compile.

PYTHONPATH=src python -m benchmarks.gpu [--no-peers]
"""

import sys
from contextlib import closing
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from benchmarks import fused
from benchmarks.problem import (
    ARCHITECTURE_VARIANTS,
    PAPER_ARCHITECTURES,
    Problem,
    format_sizes,
    measure_min_seconds,
    print_table,
)
from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.cuda import compiler, driver
from netsize.engines.cuda.engine import CudaEngine
from netsize.engines.cuda.kernel import GLOBAL_FLOAT_POINTER
from netsize.engines.cuda.layout import Layout
from netsize.engines.cuda.layout_selection import count_resident_blocks, select_layout
from netsize.engines.cuda.thread_block import ThreadBlockBuilder
from netsize.engines.devices import Device, list_visible_devices
from netsize.nn.architecture import Architecture

STEPS_PER_EPOCH = 20
TARGET_RATIOS = dict(zip(PAPER_ARCHITECTURES, (6, 5, 3.5, 3), strict=True))  # over the fastest peer
ADAMW_ARCHITECTURES = (Architecture(5, 10, 2), Architecture(13, 40, 3), Architecture(40, 64, 2))
FLOPS_PER_CALL = 1e13
CHECKED_NETWORK_COUNT = 17  # more than one block holds


class Timing(NamedTuple):
    network_count: int
    steps_per_second: float


def check_matches_cpu(device: Device, problem: Problem, layout: Layout | None = None) -> None:
    """Exit unless the weights and losses after five epochs are bitwise those of the CPU engine."""
    epochs = range(5)
    trainer = fused.create_trainer(problem, CHECKED_NETWORK_COUNT, len(epochs))
    gpu_state = trainer.state
    cpu_state = deepcopy(trainer.state)
    with closing(CudaEngine(device)) as engine:
        gpu_losses = engine.train_epochs(trainer.stack, gpu_state, epochs, layout)
    cpu_losses = cpu_engine.train_epochs(trainer.stack, cpu_state, epochs)
    has_equal_weights = gpu_state.weights.tobytes() == cpu_state.weights.tobytes()
    if not (has_equal_weights and np.array_equal(gpu_losses, cpu_losses, equal_nan=True)):
        sys.exit(f"On {layout or problem.architecture} the GPU's results differ from the CPU's, so nothing was timed.")


def time_kernel(device: Device, problem: Problem, flop_count: float) -> Timing:
    """Time as many nets as fill `device`, including shuffling, evaluation, and copying the state both ways."""
    layout = select_layout(problem.architecture, problem.batch_size, problem.moment_count, device.chip)
    if not layout:
        sys.exit(f"{problem.architecture} does not fit in the shared memory of {device.name}.")
    block_count = count_resident_blocks(layout, problem.architecture.depth, device.chip)
    network_count = device.chip.multiprocessor_count * block_count * layout.network_count
    with closing(CudaEngine(device)) as engine:
        workload = fused.create_workload(problem, network_count, engine, flop_count)
        return Timing(network_count, workload.step_count / measure_min_seconds(workload.train, 0))


def measure_peak_flops(device: Device) -> float:
    """Return the FLOP/s of a kernel of only multiply-adds."""
    block_count = 16 * device.chip.multiprocessor_count
    thread_count = 256
    accumulator_count = 8
    iteration_count = 4000
    unroll_factor = 32
    builder = ThreadBlockBuilder(ir.Module(), "peak", thread_count, values=GLOBAL_FLOAT_POINTER)
    first_pointer = builder.arguments["values"] + builder.thread_index
    pointers = [first_pointer + index * thread_count for index in range(accumulator_count)]
    accumulators = [builder.create_variable(pointer.load()) for pointer in pointers]
    with builder.for_range(0, iteration_count):
        for accumulator in accumulators * unroll_factor:
            accumulator.store(accumulator.load().fma(0.5, accumulator.load()))
    for pointer, accumulator in zip(pointers, accumulators, strict=True):
        pointer.store(accumulator.load())
    builder.emit_return()

    with closing(driver.Stream(device.ordinal)) as stream:
        stream.upload_array("values", np.random.default_rng(0).random(accumulator_count * thread_count, np.float32))
        kernel = driver.load_function(compiler.lower_to_ptx(str(builder.module)), "peak", 0)
        arguments = [stream.buffers["values"]]
        seconds = measure_min_seconds(lambda: stream.run_kernel(kernel, block_count, thread_count, 0, arguments))
    return 2 * block_count * thread_count * accumulator_count * iteration_count * unroll_factor / seconds


def benchmark_kernel(device: Device, problems: list[Problem]) -> dict[Problem, Timing]:
    peak = measure_peak_flops(device)
    timings = {problem: time_kernel(device, problem, FLOPS_PER_CALL) for problem in problems}
    rows = [
        {
            "inputs, width, depth": _format_architecture(problem.architecture),
            "optimizer": problem.optimizer,
            "batch": str(problem.batch_size),
            "nets": str(timing.network_count),
            "steps per second": f"{timing.steps_per_second:,.0f}",
            "of peak": f"{timing.steps_per_second * problem.flops_per_step / peak:.0%}",
        }
        for problem, timing in timings.items()
    ]
    print_table(f"The kernel on {device.name}, whose peak is {peak / 1e12:.1f} TFLOP/s. All matched the CPU", rows)
    return timings


def benchmark_peers(timings: dict[Problem, Timing], torch_device: str) -> None:
    from benchmarks import gpu_peers

    configs = [config for problem in timings for config in gpu_peers.list_configs(problem)]
    rates = gpu_peers.measure_configs(configs, torch_device)
    rows = []
    for problem, timing in timings.items():
        best_rates: dict[str, float] = {}
        for config in gpu_peers.list_configs(problem):
            best_rates[config.peer] = max(rates[config], best_rates.get(config.peer, 0))
        row = {"inputs, width, depth": _format_architecture(problem.architecture)}
        row |= {peer: f"{rate:,.0f}" for peer, rate in sorted(best_rates.items())}
        row["netsize"] = f"{timing.steps_per_second:,.0f}"
        row["ratio"] = f"{timing.steps_per_second / max(best_rates.values()):.1f}"
        row["target"] = str(TARGET_RATIOS[problem.architecture])
        rows.append(row)
    print_table("Steps per second, each peer in its fastest configuration", rows)


def _format_architecture(architecture: Architecture) -> str:
    variants = {Architecture(*architecture.sizes, **options): name for name, options in ARCHITECTURE_VARIANTS.items()}
    return f"{format_sizes(architecture)}, {variants[architecture]}"


def find_device() -> Device:
    devices = [device for device in list_visible_devices() if device.kind == "cuda"]
    if not devices:
        sys.exit("There is no NVIDIA GPU. Check the driver and CUDA_VISIBLE_DEVICES.")
    return devices[0]


def main() -> None:
    device = find_device()
    variants = [Architecture(11, 32, 3, **options) for options in ARCHITECTURE_VARIANTS.values()]
    paper_problems = [Problem(architecture, 50, "sgd", STEPS_PER_EPOCH) for architecture in PAPER_ARCHITECTURES]
    problems = [
        *paper_problems,
        *(Problem(architecture, 32, "adamw", STEPS_PER_EPOCH) for architecture in ADAMW_ARCHITECTURES),
        *(Problem(architecture, 50, "sgd", STEPS_PER_EPOCH) for architecture in variants),
    ]
    for problem in problems:
        check_matches_cpu(device, problem)
    timings = benchmark_kernel(device, problems)
    if "--no-peers" not in sys.argv:
        benchmark_peers({problem: timings[problem] for problem in paper_problems}, "cuda:0")


if __name__ == "__main__":
    main()
