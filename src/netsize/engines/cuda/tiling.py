"""Split a layer's matrix products into one tile per thread. Tiling never changes a result."""

from functools import cache
from itertools import product
from math import ceil
from typing import NamedTuple

from netsize.engines.cuda.layout import LayerLayout

WARP_SIZE = 32
MAX_ACCUMULATORS = 56  # registers of a thread for sums
MAX_OPERANDS = 64  # registers of a thread for operands
UPDATE_INSTRUCTIONS = (0, 2, 40)  # per parameter beyond plain SGD, indexed by the moment count


class Axis(NamedTuple):
    """The rows, columns or terms of a product, in chunks that are stored together."""

    size: int
    chunk_size: int

    @property
    def chunk_count(self) -> int:
        return ceil(self.size / self.chunk_size)


class MatmulShape(NamedTuple):
    rows: Axis
    columns: Axis
    terms: Axis
    update_instructions: int = 0  # that the optimizer adds per accumulator


def get_forward_shape(layer: LayerLayout) -> MatmulShape:
    units = Axis(layer.outputs.column_count, layer.outputs.lane_count)
    return MatmulShape(Axis(layer.inputs.row_count, 1), units, Axis(layer.fan_in, layer.inputs.lane_count))


def get_backward_shape(layer: LayerLayout) -> MatmulShape:
    batch, units, inputs, _ = get_forward_shape(layer)
    return MatmulShape(batch, inputs, units)


def get_gradient_shape(layer: LayerLayout, moment_count: int) -> MatmulShape:
    batch, units, inputs, _ = get_forward_shape(layer)
    return MatmulShape(inputs._replace(size=inputs.size + 1), units, batch, UPDATE_INSTRUCTIONS[moment_count])


class Tiling(NamedTuple):
    """A grid of tiles. Tile t of n on an axis has chunks t, t + n, ..., so adjacent tiles read adjacent banks."""

    shape: MatmulShape
    row_tile_count: int
    column_tile_count: int

    @property
    def height(self) -> int:
        """The rows of a tile, which is the number of left operands that a thread loads per term."""
        return ceil(self.shape.rows.chunk_count / self.row_tile_count) * self.shape.rows.chunk_size

    @property
    def width(self) -> int:
        """The columns of a tile, which is the number of right operands that a thread loads per term."""
        return ceil(self.shape.columns.chunk_count / self.column_tile_count) * self.shape.columns.chunk_size

    @property
    def accumulator_count(self) -> int:
        return self.height * self.width

    @property
    def quad_shape(self) -> tuple[int, int]:
        """Threads work in quads of up to 2 x 2 tiles, so that two that load the same vector share one access."""
        return min(self.row_tile_count, 2), min(self.column_tile_count, 2)

    @property
    def thread_count(self) -> int:
        """The threads of one net, including the idle ones in quads at the edge."""
        quad_height, quad_width = self.quad_shape
        quad_count = ceil(self.row_tile_count / quad_height) * ceil(self.column_tile_count / quad_width)
        return quad_count * quad_height * quad_width

    @property
    def instruction_count(self) -> float:
        rows, columns, terms, update_instructions = self.shape
        load_count = self.height / max(rows.chunk_size, terms.chunk_size)
        load_count += self.width / max(columns.chunk_size, terms.chunk_size)
        epilogue_count = self.accumulator_count * (2 + 2 / columns.chunk_size + update_instructions)
        return terms.size * (self.accumulator_count + load_count) + epilogue_count + 30

    @property
    def memory_cycles(self) -> float:
        """The shared memory cycles of a warp. One cycle delivers a float to each thread, or two to each pair."""
        quad_height, quad_width = self.quad_shape
        load_cycles = self.shape.terms.size * (self.height / quad_width + self.width / quad_height)
        return load_cycles + 2 * self.accumulator_count


@cache
def select_tiling(shape: MatmulShape, network_count: int, thread_count: int) -> Tiling:
    """Return the fastest tiling of `network_count` products of `shape` on `thread_count` threads."""

    def list_tile_counts(axis: Axis) -> list[int]:
        chunks_per_tile = range(1, min(axis.chunk_count, MAX_ACCUMULATORS) + 1)
        return sorted({ceil(axis.chunk_count / count) for count in chunks_per_tile})

    def estimate_cycles(tiling: Tiling) -> float:
        round_count = ceil(network_count * tiling.thread_count / thread_count)
        warp_count = ceil(network_count * tiling.thread_count / WARP_SIZE)
        instruction_count = tiling.instruction_count
        return round_count * instruction_count + warp_count * (instruction_count / 4 + tiling.memory_cycles) / 2

    def fits_in_registers(tiling: Tiling) -> bool:
        operand_count = (tiling.height + tiling.width) * shape.terms.chunk_size
        return tiling.accumulator_count <= MAX_ACCUMULATORS and operand_count <= MAX_OPERANDS

    tilings = (
        Tiling(shape, *counts) for counts in product(list_tile_counts(shape.rows), list_tile_counts(shape.columns))
    )
    return min(filter(fits_in_registers, tilings), key=estimate_cycles)
