"""Choose the fastest layout with a cost model of a multiprocessor. The choice never changes a result."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import ceil
from typing import NamedTuple

from netsize.engines.cuda.layout import Layout
from netsize.engines.cuda.tiling import (
    WARP_SIZE,
    MatmulShape,
    get_backward_shape,
    get_forward_shape,
    get_gradient_shape,
    select_tiling,
)
from netsize.engines.devices import Chip
from netsize.nn.architecture import Architecture

MAX_RESIDENT_THREADS = 512  # per multiprocessor, whose registers they share
MAX_RESIDENT_BLOCKS = 16
RESERVED_BLOCK_BYTES = 1024  # shared memory that the driver takes per block
SCHEDULER_COUNT = 4  # per multiprocessor


class CycleModel(NamedTuple):
    """The constants of `estimate_step_cycles`, which `benchmarks.gpu_fit` fits."""

    latency: float  # cycles per instruction of a warp that is alone on its scheduler
    issue: float  # cycles per instruction of a saturated scheduler
    memory: float  # cycles per wavefront of shared memory
    barrier: float  # cycles of a phase with no instructions
    gather: float  # cycles to load a batch
    overlap: float  # the order of the norm that combines a phase's limits. Infinity would be perfect overlap


# Estimates, not yet fitted to measured times.
H100_MODEL = CycleModel(latency=1.2, issue=1.0, memory=1.0, barrier=100, gather=1000, overlap=3.0)


@cache
def select_layout(architecture: Architecture, batch_size: int, moment_count: int, chip: Chip) -> Layout | None:
    """Return the layout with the fewest cycles per net on a full multiprocessor, or None if no net fits on `chip`."""

    def estimate_cycles_per_network(layout: Layout) -> float:
        block_count = count_resident_blocks(layout, architecture.depth, chip)
        return estimate_step_cycles(layout, architecture.depth, block_count) / (block_count * layout.network_count)

    layouts = generate_layouts(architecture, batch_size, moment_count, chip)
    return min(layouts, key=estimate_cycles_per_network, default=None)


def generate_layouts(architecture: Architecture, batch_size: int, moment_count: int, chip: Chip) -> Iterator[Layout]:
    """Yield the candidate layouts that fit in the shared memory of `chip`."""
    any_depth = architecture._replace(depth=0)
    # Up to 8 warps have enough registers, however many the driver's compiler allocates per thread.
    for network_count, warp_count, lane_count in product((1, 2, 4, 8, 16), (1, 2, 4, 8), (2, 4)):
        thread_count = warp_count * WARP_SIZE
        half_count = max(thread_count // 2, WARP_SIZE)
        pass_thread_counts = [(thread_count, thread_count), (thread_count, half_count), (half_count, half_count)]
        for counts in dict.fromkeys(pass_thread_counts):
            layout = Layout(any_depth, batch_size, moment_count, network_count, thread_count, lane_count, *counts)
            if layout.count_shared_bytes(architecture.depth) <= chip.max_block_bytes:
                yield layout


def count_resident_blocks(layout: Layout, depth: int, chip: Chip) -> int:
    """Return the number of blocks that one multiprocessor runs concurrently."""
    memory_limit = max(chip.shared_bytes // (layout.count_shared_bytes(depth) + RESERVED_BLOCK_BYTES), 1)
    return min(memory_limit, MAX_RESIDENT_THREADS // layout.thread_count, MAX_RESIDENT_BLOCKS)


@cache
def estimate_step_cycles(layout: Layout, depth: int, block_count: int, model: CycleModel = H100_MODEL) -> float:
    """Estimate the cycles of one training step of `block_count` blocks on one multiprocessor."""

    def estimate_forward(shape: MatmulShape) -> float:
        return _estimate_phase_cycles(layout, block_count, layout.forward_thread_count, [shape], model)

    def estimate_backward(*shapes: MatmulShape) -> float:
        return _estimate_phase_cycles(layout, block_count, layout.backward_thread_count, list(shapes), model)

    outer_layers = layout.first_layer, layout.output_layer
    outer_cycles = sum(estimate_forward(get_forward_shape(layer)) for layer in outer_layers)
    outer_cycles += estimate_backward(get_backward_shape(layout.output_layer))
    outer_cycles += estimate_backward(*(get_gradient_shape(layer, layout.moment_count) for layer in outer_layers))
    hidden = layout.hidden_layer
    hidden_cycles = estimate_forward(get_forward_shape(hidden))
    hidden_cycles += estimate_backward(get_backward_shape(hidden), get_gradient_shape(hidden, layout.moment_count))
    return model.gather + outer_cycles + (depth - 1) * hidden_cycles


def _estimate_phase_cycles(
    layout: Layout, block_count: int, thread_count: int, shapes: list[MatmulShape], model: CycleModel
) -> float:
    """Estimate the cycles between two barriers, which the slowest warp, the schedulers or shared memory limit."""
    total_warps = 0
    total_instructions = 0.0
    total_memory_cycles = 0.0
    serial_instructions = []
    for shape in shapes:
        tiling = select_tiling(shape, layout.network_count, thread_count)
        warp_count = ceil(layout.network_count * tiling.thread_count / WARP_SIZE)
        serial_instructions.append(ceil(warp_count * WARP_SIZE / layout.thread_count) * tiling.instruction_count)
        total_warps += warp_count
        total_instructions += warp_count * tiling.instruction_count
        total_memory_cycles += warp_count * tiling.memory_cycles
    runs_concurrently = total_warps * WARP_SIZE <= layout.thread_count
    critical_path = max(serial_instructions) if runs_concurrently else sum(serial_instructions)
    limits = (
        model.latency * critical_path + model.barrier,
        model.issue * (block_count * total_instructions / SCHEDULER_COUNT),
        model.memory * (block_count * total_memory_cycles),
    )
    return sum(limit**model.overlap for limit in limits) ** (1 / model.overlap)
