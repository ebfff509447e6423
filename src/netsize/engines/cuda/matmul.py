"""The matrix product of every layer. Each thread accumulates one tile of the result in its registers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from math import ceil
from typing import NamedTuple

from netsize.engines.codegen.ir_builder import FLOAT, Index, Pointer, Value, build_vector
from netsize.engines.cuda.layout import MatrixLayout
from netsize.engines.cuda.thread_block import ThreadBlockBuilder
from netsize.engines.cuda.tiling import Axis, Tiling

UNROLLED_MULTIPLY_ADDS = 512  # per iteration of a product's loop

Fragment = list[list[Value]]  # scalars [row][column] in registers


class Chunk(NamedTuple):
    """The chunk at index `base + offset` of an axis. The constant is separate, since an access adds it at no cost."""

    base: Index
    offset: int = 0
    in_bounds: Value | None = None  # None if always true. Out of bounds, a thread repeats its previous chunk


FIRST_CHUNK = Chunk(0)


class Matrix(NamedTuple):
    """A matrix in shared memory, indexed by a group of rows, a vector of columns, and a row relative to the group."""

    start: Pointer
    layout: MatrixLayout

    def locate(self, group: Chunk, vector: Chunk, row: int = 0) -> Pointer:
        layout = self.layout
        constant = group.offset * layout.row_stride + vector.offset * layout.lane_count + layout.get_row_offset(row)
        return self.start + group.base * layout.row_stride + vector.base * layout.lane_count + constant

    def load_vector(self, group: Chunk, vector: Chunk, row: int = 0) -> Value:
        return self.locate(group, vector, row).load(self.layout.lane_count)

    def load_fragment(self, group: Chunk, vector: Chunk) -> Fragment:
        return [self.load_vector(group, vector, row).extract_lanes() for row in range(self.layout.group_size)]

    def load_transposed_fragment(self, vector: Chunk, group: Chunk) -> Fragment:
        return [list(column) for column in zip(*self.load_fragment(group, vector), strict=True)]


FragmentLoader = Callable[[Chunk, Chunk], Fragment]


class Tile:
    """The part of bias + left @ right that one thread computes."""

    def __init__(self, builder: ThreadBlockBuilder, tiling: Tiling, tile_row: Value, tile_column: Value) -> None:
        self.builder = builder
        self.shape = tiling.shape
        self.rows = _list_chunks(self.shape.rows, tiling.row_tile_count, tile_row)
        self.columns = _list_chunks(self.shape.columns, tiling.column_tile_count, tile_column)
        zeros = [builder.as_value(0.0, FLOAT)] * tiling.width
        self.accumulators = [list(map(builder.create_variable, zeros)) for _ in range(tiling.height)]
        iteration_count = ceil(self.shape.terms.size * tiling.accumulator_count / UNROLLED_MULTIPLY_ADDS)
        self.unroll_factor = max(self.shape.terms.chunk_count // iteration_count, 1)

    def initialize_sums(self, load_biases: Callable[[Chunk], Value]) -> None:
        biases = [bias for column in self.columns for bias in load_biases(column).extract_lanes()]
        self._store_sums([biases] * len(self.accumulators))

    def add_product(self, load_left: FragmentLoader, load_right: FragmentLoader) -> None:
        terms = self.shape.terms
        full_chunk_count, remainder = divmod(terms.size, terms.chunk_size)

        def add_chunks(start: Index, count: int, _: bool) -> None:
            for offset in range(count):
                self._add_terms(load_left, load_right, Chunk(start, offset), terms.chunk_size)

        self.builder.for_chunks(full_chunk_count, self.unroll_factor, add_chunks)
        if remainder:
            self._add_terms(load_left, load_right, Chunk(full_chunk_count), remainder)

    def add_dynamic_product(self, term_count: Value, load_left: FragmentLoader, load_right: FragmentLoader) -> None:
        """Add a product whose terms have a chunk size of 1, and whose `term_count` is known only at run time."""
        for counter, offset in self.builder.for_unrolled_range(term_count, self.unroll_factor):
            self._add_terms(load_left, load_right, Chunk(counter, offset), 1)

    def load_results(self) -> Iterator[tuple[Chunk, Chunk, list[Value]]]:
        """Yield (row chunk, column chunk, vectors), with one vector per row of the chunk."""
        height = self.shape.rows.chunk_size
        width = self.shape.columns.chunk_size
        for (row_index, row), (column_index, column) in product(enumerate(self.rows), enumerate(self.columns)):
            vectors = []
            for accumulators in self.accumulators[row_index * height : (row_index + 1) * height]:
                lanes = accumulators[column_index * width : (column_index + 1) * width]
                vectors.append(build_vector(list(map(Pointer.load, lanes))))
            yield row, column, vectors

    def _add_terms(self, load_left: FragmentLoader, load_right: FragmentLoader, terms: Chunk, term_count: int) -> None:
        left_rows = [scalars for row in self.rows for scalars in load_left(row, terms)]
        right_fragments = [load_right(terms, column) for column in self.columns]
        sums = [list(map(Pointer.load, accumulators)) for accumulators in self.accumulators]
        for term in range(term_count):
            right_row = [scalar for fragment in right_fragments for scalar in fragment[term]]
            for row_sums, left_row in zip(sums, left_rows, strict=True):
                row_sums[:] = map(left_row[term].fma, right_row, row_sums)
        self._store_sums(sums)

    def _store_sums(self, sums: Fragment) -> None:
        for accumulators, row_sums in zip(self.accumulators, sums, strict=True):
            for accumulator, total in zip(accumulators, row_sums, strict=True):
                accumulator.store(total)


@contextmanager
def assign_tile(tiling: Tiling, thread_index: Value) -> Iterator[tuple[Value, Value]]:
    """Yield (tile_row, tile_column) for `thread_index` among the threads of one net. Idle threads skip the body."""
    quad_height, quad_width = tiling.quad_shape
    quads_per_row = ceil(tiling.column_tile_count / quad_width)
    quad_index = thread_index // (quad_height * quad_width)
    tile_row = quad_index // quads_per_row * quad_height + thread_index // quad_width % quad_height
    tile_column = quad_index % quads_per_row * quad_width + thread_index % quad_width
    with thread_index.builder.if_then((tile_row < tiling.row_tile_count) & (tile_column < tiling.column_tile_count)):
        yield tile_row, tile_column


def _list_chunks(axis: Axis, tile_count: int, tile_index: Value) -> list[Chunk]:
    chunks = []
    for offset in range(0, axis.chunk_count, tile_count):
        remaining_count = axis.chunk_count - offset
        if remaining_count >= tile_count:
            chunks.append(Chunk(tile_index, offset))
        else:
            base = (tile_index < remaining_count).select(tile_index, tile_index - tile_count)
            chunks.append(Chunk(base, offset, in_bounds=tile_index < remaining_count))
    return chunks
