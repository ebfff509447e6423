"""Choose the tile size of a matrix product with a cost model of the core. Tiling never changes a result."""

from functools import cache
from typing import NamedTuple

# Measured on Zen 5, which issues two multiply-adds and two loads per cycle.
LOADS_PER_CYCLE = 1.8
L2_BYTES_PER_CYCLE = 28
FMA_LATENCY = 5  # cycles between two updates of one accumulator
OVERLAPPED_ACCUMULATORS = 12  # the core finishes this many while it starts the next tile
MAX_L1_LEFT_BYTES = 16_000  # a larger left operand is streamed from the L2 cache
MAX_L1_PANEL_BYTES = 32_000  # likewise for a panel of the right operand
MAX_TILE_HEIGHT = 13
MAX_TILE_WIDTH = 7


class Tiling(NamedTuple):
    cycles: float  # of the whole product
    height: int  # in rows
    width: int  # in vectors


@cache
def select_tiling(
    row_count: int,
    vector_count: int,
    term_count: int,
    network_count: int,
    lane_count: int,
    register_count: int,
    is_gradient: bool,
) -> Tiling:
    """Return the fastest tiling of a result of `row_count` x `vector_count`, each a sum of `term_count` terms.

    A pass through a layer computes whole tiles past its last row. With `is_gradient`, the last tile is short
    instead, and its last row only adds.
    """
    reserved_registers = 3 if register_count > 16 else 1  # for operands, which LLVM preloads even if that spills
    is_left_streamed = 4 * network_count * row_count * term_count > MAX_L1_LEFT_BYTES
    left_bytes = 4 * network_count if is_left_streamed else 0

    def estimate_tile_cycles(height: int, width: int, add_only_rows: int = 0) -> float:
        is_right_streamed = 4 * lane_count * width * term_count > MAX_L1_PANEL_BYTES
        right_bytes = 4 * lane_count if is_right_streamed else 0
        stream_cycles = (height * left_bytes + width * right_bytes) / L2_BYTES_PER_CYCLE
        arithmetic_cycles = (height - add_only_rows / 2) * width / 2
        term_cycles = max(arithmetic_cycles, (height + width) / LOADS_PER_CYCLE, FMA_LATENCY, stream_cycles)
        return term_count * (term_cycles + 0.2) + 1.5 * max(height * width - OVERLAPPED_ACCUMULATORS, 0) + 2

    def estimate_panel_cycles(height: int, width: int) -> float:
        leading_tiles, last_row = divmod(row_count - 1, height)
        tile_cycles = estimate_tile_cycles(height, width)
        last_tile_cycles = estimate_tile_cycles(last_row + 1, width, add_only_rows=1) if is_gradient else tile_cycles
        return leading_tiles * tile_cycles + last_tile_cycles

    tilings = []
    for width in range(1, min(vector_count, MAX_TILE_WIDTH) + 1):
        full_panels, last_width = divmod(vector_count, width)
        max_height = min(row_count, MAX_TILE_HEIGHT, (register_count - reserved_registers - width) // width)
        for height in range(1, max_height + 1):
            cycles = full_panels * estimate_panel_cycles(height, width)
            if last_width:
                cycles += estimate_panel_cycles(height, last_width)
            tilings.append(Tiling(cycles, height, width))
    return min(tilings)
