"""The matrix product of every hidden layer, and the transpose that the backward pass needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from netsize.engines.codegen.ir_builder import FunctionBuilder, Index, Pointer, Value, transpose_vectors
from netsize.engines.cpu.layout import Layout

MAX_PRELOADED_TERMS = 6  # a row's multiply-adds form a dependency chain, whose latency shows if it is longer


class Matrix(NamedTuple):
    """A strided view of memory."""

    start: Pointer
    row_stride: int
    column_stride: int

    def locate(self, row: Index, column: Index) -> Pointer:
        return self.start + row * self.row_stride + column * self.column_stride

    def slice_from(self, row: Index, column: Index) -> "Matrix":
        return self._replace(start=self.locate(row, column))

    def transpose(self) -> "Matrix":
        return Matrix(self.start, self.column_stride, self.row_stride)

    def get_panel(self, first_column: Index, _width: int) -> "Matrix":
        return self.slice_from(0, first_column)

    def load_row(self, row: Index, vector_count: int, lane_count: int) -> list[Value]:
        return [self.slice_from(row, 0).locate(0, column).load(lane_count) for column in range(vector_count)]


PanelGetter = Callable[[Index, int], Matrix]  # (first column, width) -> a matrix that starts with those columns
Epilogue = Callable[[Index, Value, bool], None]  # consumes (offset, vector, is_bias_row) of the result


@dataclass
class MatmulEmitter:
    """Emits bias + left @ right one tile at a time, with each accumulator in a register.

    An element of `left` is one unit of every net, and an element of the right operand is a whole vector.
    """

    builder: FunctionBuilder
    layout: Layout
    left: Matrix
    get_right_panel: PanelGetter
    epilogue: Epilogue
    bias: Pointer | None = None

    def emit_pass(self, row_count: Value, term_count: int) -> None:
        """Emit a pass of `row_count` batch rows through a layer, whose weights are the right operand."""
        tiling = self.layout.select_pass_tiling(term_count)

        def emit_panel(column: Index, width: int, _: bool) -> None:
            right = self.get_right_panel(column, width)
            if term_count <= MAX_PRELOADED_TERMS and (term_count + 2) * width + 2 <= self.layout.register_count:
                self._emit_preloaded_panel(right, row_count, column, width, term_count)
            else:
                with self.builder.for_range(0, row_count, tiling.height) as row:
                    self._emit_tile(right, row, tiling.height, column, width, term_count, has_bias_row=False)

        self.builder.for_chunks(self.layout.vectors_per_row, tiling.width, emit_panel)

    def emit_gradient(self, row_count: Value, weight_row_count: int, has_bias_row: bool = True) -> None:
        """Emit a weight gradient, summed over `row_count` batch rows. The bias row uses 1 instead of `left`."""
        tiling = self.layout.select_gradient_tiling(weight_row_count)

        def emit_panel(column: Index, width: int, _: bool) -> None:
            right = self.get_right_panel(column, width)

            def emit_tile(row: Index, height: int, is_last: bool) -> None:
                self._emit_tile(right, row, height, column, width, row_count, is_last and has_bias_row)

            self.builder.for_chunks(weight_row_count, tiling.height, emit_tile, peel_last=has_bias_row)

        self.builder.for_chunks(self.layout.vectors_per_row, tiling.width, emit_panel)

    def _emit_preloaded_panel(
        self, right: Matrix, row_count: Value, column: Index, width: int, term_count: int
    ) -> None:
        """Emit a panel whose weights are few enough to stay in registers."""
        initial_sums = self._load_initial_sums(column, width)
        weights = [right.load_row(term, width, self.layout.lane_count) for term in range(term_count)]
        with self.builder.for_range(0, row_count) as row:
            sums = initial_sums
            for term, vectors in enumerate(weights):
                sums = self._multiply_add(sums, self.left.slice_from(row, 0).locate(0, term), vectors)
            self._emit_epilogue(row, column, [sums], has_bias_row=False)

    def _emit_tile(
        self, right: Matrix, row: Index, height: int, column: Index, width: int, term_count: Index, has_bias_row: bool
    ) -> None:
        initial_sums = self._load_initial_sums(column, width)
        tile = [list(map(self.builder.create_variable, initial_sums)) for _ in range(height)]
        with self.builder.for_range(0, term_count) as term:
            left = self.left.slice_from(row, term)
            vectors = right.load_row(term, width, self.layout.lane_count)
            for tile_row, accumulators in enumerate(tile):
                factor = None if has_bias_row and tile_row == height - 1 else left.locate(tile_row, 0)
                sums = self._multiply_add(list(map(Pointer.load, accumulators)), factor, vectors)
                for accumulator, total in zip(accumulators, sums, strict=True):
                    accumulator.store(total)
        results = [list(map(Pointer.load, accumulators)) for accumulators in tile]
        self._emit_epilogue(row, column, results, has_bias_row)

    def _load_initial_sums(self, column: Index, width: int) -> list[Value]:
        lane_count = self.layout.lane_count
        if self.bias:
            return [(self.bias + column * lane_count + index * lane_count).load(lane_count) for index in range(width)]
        return [self.builder.create_zeros(lane_count)] * width

    def _multiply_add(self, sums: list[Value], factor: Pointer | None, vectors: list[Value]) -> list[Value]:
        """Return sums + factor * vectors, where a `factor` of None means 1."""
        if not factor:
            return [total + vector for total, vector in zip(sums, vectors, strict=True)]
        multiplier = factor.load(self.layout.network_count).broadcast(self.layout.lane_count)
        return [multiplier.fma(vector, total) for total, vector in zip(sums, vectors, strict=True)]

    def _emit_epilogue(self, row: Index, column: Index, tile: list[list[Value]], has_bias_row: bool) -> None:
        layout = self.layout
        tile_offset = row * layout.row_stride + column * layout.lane_count
        for tile_row, sums in enumerate(tile):
            is_bias_row = has_bias_row and tile_row == len(tile) - 1
            for tile_column, total in enumerate(sums):
                offset = tile_row * layout.row_stride + tile_column * layout.lane_count
                self.epilogue(tile_offset + offset, total, is_bias_row)


def transpose_weights(layout: Layout, weights: Matrix, scratch: Pointer) -> PanelGetter:
    """Return a hidden layer's `weights` as [fan_out, fan_in]. If units share a vector, panels go through `scratch`."""
    builder = scratch.builder
    unit_count = layout.units_per_vector
    lane_count = layout.lane_count
    if unit_count == 1:
        return weights.transpose().get_panel

    def copy_panel(first_column: Index, width: int) -> Matrix:
        panel = Matrix(scratch, width * lane_count, lane_count)
        with builder.for_range(0, width) as block, builder.for_range(0, layout.vectors_per_row) as column:
            source = weights.slice_from((block + first_column) * unit_count, column)
            destination = panel.slice_from(column * unit_count, block)
            vectors = [source.locate(row, 0).load(lane_count) for row in range(unit_count)]
            for row, vector in enumerate(transpose_vectors(vectors)):
                destination.locate(row, 0).store(vector)
        return panel

    return copy_panel
