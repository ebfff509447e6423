"""A model as one compiled function from raw values to the net's outputs, in float64 after the preprocessing.

Rows are preprocessed one by one into a block. The layers then hold the block's rows in the lanes of a vector, so a
row's outputs depend on no other row.
"""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from math import ceil

import numpy as np
from llvmlite import ir

from netsize.engines.codegen.activations import ACTIVATION_EMITTERS
from netsize.engines.codegen.ir_builder import DOUBLE, FLOAT_POINTER, INT64, FunctionBuilder, Pointer, Value
from netsize.engines.cpu.compiler import compile_function, get_target_processor
from netsize.model.kernel_ops import ConstantTable, KernelArray, KernelOps
from netsize.nn.architecture import Architecture
from netsize.nn.mlp import get_layers
from netsize.preprocessing.preprocessor import Preprocessor
from netsize.preprocessing.range_check import RangeCheck

KERNEL_NAME = "predict"
SIGNATURE = {
    "constants": INT64.as_pointer(),
    "values": DOUBLE.as_pointer(),
    "results": DOUBLE.as_pointer(),  # [row, output + 1]. The last column is 1 if the row may be out of range
    "scratch": DOUBLE.as_pointer(),  # two buffers [unit, row of the block], and the scratch of `KernelOps`
    **dict.fromkeys(["row_count", "row_stride", "column_stride"], INT64),
}
TILE_UNITS = 4  # whose sums are in registers together
MAX_CERTAIN_BOX_DISTANCE = 0.99  # nearer to a box's boundary, the float32 rounding of `RangeCheck` decides
MAX_CACHED_KERNELS = 64


class PredictionKernel:
    def __init__(
        self, preprocessor: Preprocessor, architecture: Architecture, weights: np.ndarray, range_check: RangeCheck
    ) -> None:
        emitter = _KernelEmitter(preprocessor, architecture, weights, range_check)
        self._function = _compile_kernel(emitter.generate_llvm_ir())
        self._constants = (ctypes.c_int64 * len(emitter.constants.entries))(*emitter.constants.entries)
        self._constant_arrays = emitter.constants.arrays
        self._scratch_type = ctypes.c_double * emitter.scratch_size
        self._column_count = len(preprocessor.encoders)
        self._output_count = architecture.output_count

    def compute_outputs(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `mlp.predict` for values[row, column], and the indices of rows that may be out of range.

        All other rows pass the range check.
        """
        if values.dtype != np.float64 or values.ndim != 2 or values.shape[1] != self._column_count:
            raise ValueError(f"values must be float64 [row, {self._column_count}], got {values.dtype} {values.shape}.")
        results = np.empty((len(values), self._output_count + 1))
        strides = [stride // values.itemsize for stride in values.strides]
        addresses = values.ctypes.data, results.ctypes.data
        self._function(self._constants, *addresses, self._scratch_type(), len(values), *strides)
        outputs = results[:, 0] if self._output_count == 1 else results[:, :-1]
        return outputs, results[:, -1].nonzero()[0]


@lru_cache(MAX_CACHED_KERNELS)
def _compile_kernel(llvm_ir: str) -> Callable[..., None]:
    """The disk cache is not used, since a server that only predicts may have no writable directory."""
    argument_types = [ctypes.c_int64 if parameter == INT64 else ctypes.c_void_p for parameter in SIGNATURE.values()]
    return compile_function(KERNEL_NAME, llvm_ir, argument_types)


class _KernelEmitter:
    def __init__(
        self, preprocessor: Preprocessor, architecture: Architecture, weights: np.ndarray, range_check: RangeCheck
    ) -> None:
        self.preprocessor = preprocessor
        self.architecture = architecture
        self.layers = get_layers(weights, architecture)
        self.range_check = range_check
        self.block_rows = get_target_processor().lane_count  # two vectors of float64
        self.builder = FunctionBuilder(ir.Module(), KERNEL_NAME, **SIGNATURE)
        self.arguments = self.builder.arguments
        self.constants = ConstantTable(self.arguments["constants"])
        max_unit_count = max(range_check.box_biases.size, *map(max, architecture.layer_shapes))
        self.buffer_size = (max_unit_count + TILE_UNITS) * self.block_rows
        self.buffer_stride = self.constants.add_integer(self.buffer_size)
        self.output_count = self.constants.add_integer(architecture.output_count)
        row_scratch = self.builder.llvm.bitcast(self._locate_buffer(2).llvm, FLOAT_POINTER)
        self.ops = KernelOps(self.builder, self.constants, Pointer(self.builder, row_scratch))

    @property
    def scratch_size(self) -> int:
        return 2 * self.buffer_size + ceil(self.ops.scratch_size / 2)

    def generate_llvm_ir(self) -> str:
        builder = self.builder
        with builder.for_range(0, self.arguments["row_count"], self.block_rows) as first_row:
            row_count = (self.arguments["row_count"] - first_row).clamp_max(self.block_rows)
            with builder.for_range(0, row_count) as lane:
                self._preprocess_row(first_row + lane, lane)
            box_distances = self._measure_box_distances()
            outputs = self._run_layers()
            with builder.for_range(0, row_count) as lane:
                result = self._locate_result(first_row + lane)
                with builder.for_range(0, self.output_count) as output:
                    (result + output).store((outputs + output * self.block_rows + lane).load())
                box_distance = Value(builder, builder.llvm.extract_element(box_distances.llvm, lane.llvm))
                flag = result + self.output_count
                flag.store((box_distance <= MAX_CERTAIN_BOX_DISTANCE).select(flag.load(), 1.0))
        builder.emit_return()
        return str(builder.module)

    def _preprocess_row(self, row: Value, lane: Value) -> None:
        """Write the row's inputs to `lane` of the first buffer, and flag the row if a column is out of range."""
        row_start = self.arguments["values"] + row * self.arguments["row_stride"]
        column_count = len(self.preprocessor.encoders)
        values = KernelArray(column_count, lambda index: (row_start + index * self.arguments["column_stride"]).load())
        inputs = self.preprocessor.transform(values, self.ops)
        with self.builder.for_range(0, self.constants.add_integer(inputs.column_count)) as index:
            (self._locate_buffer(0) + index * self.block_rows + lane).store(inputs.emit_column(index).cast(DOUBLE))

        ops = self.ops
        lower, upper = map(ops.constant, self.range_check.column_bounds)
        present_flags = ops.where((values >= lower) & (values <= upper), ops.constant(0), ops.constant(1))
        flags = ops.where(ops.is_present(values), present_flags, ops.constant(~self.range_check.allows_missing))
        flag = self.builder.create_variable(self.builder.as_value(0.0, DOUBLE))
        with self.builder.for_range(0, self.constants.add_integer(column_count)) as index:
            flag.store(flag.load().clamp_min(flags.emit_column(index)))
        (self._locate_result(row) + self.output_count).store(flag.load())

    def _measure_box_distances(self) -> Value:
        """Return the result of `measure_box_distances` for the block's rows, or 0 if there are no boxes."""
        builder = self.builder
        zeros = builder.create_zeros(self.block_rows, DOUBLE)
        box_count, feature_count, direction_count = self.range_check.box_weights.shape
        if not box_count:
            return zeros
        layer = np.vstack([np.hstack(list(self.range_check.box_weights)), self.range_check.box_biases.ravel()])
        coordinates = self._locate_buffer(1)
        sizes = map(self.constants.add_integer, (feature_count, box_count * direction_count))
        self._emit_layer(self._locate_buffer(0), coordinates, self._add_layers([layer]), *sizes)
        min_distance = builder.create_variable(zeros + np.inf)
        directions = self.constants.add_integer(direction_count)
        with builder.for_range(0, self.constants.add_integer(box_count)) as box:
            distance = builder.create_variable(zeros)
            with builder.for_range(box * directions, (box + 1) * directions) as index:
                distance.store(abs(self._load_unit(coordinates, index)).clamp_min(distance.load()))
            min_distance.store(min_distance.load().clamp_max(distance.load()))
        return min_distance.load()

    def _run_layers(self) -> Pointer:
        """Pass the first buffer through the net, and return the buffer that has the outputs."""
        builder = self.builder
        architecture = self.architecture
        activation = ACTIVATION_EMITTERS[architecture.activation]
        weights = self._add_layers(self.layers)
        unit_counts = [architecture.input_count, *architecture.hidden_widths, architecture.output_count]
        sizes = self.constants.add_array(unit_counts, np.int64)
        depth = self.constants.add_integer(architecture.depth)
        offset = builder.create_variable(builder.as_value(0, INT64))
        with builder.for_range(0, depth + 1) as layer:
            inputs = self._locate_buffer(layer & 1)
            outputs = self._locate_buffer((layer + 1) & 1)
            fan_in, fan_out = ((sizes + layer + side).load() for side in range(2))
            self._emit_layer(inputs, outputs, weights + offset.load(), fan_in, fan_out)
            offset.store(offset.load() + (fan_in + 1) * ((fan_out + (TILE_UNITS - 1)) & -TILE_UNITS))
            with builder.if_then(layer < depth), builder.for_range(0, fan_out) as unit:
                result, _ = activation.forward(self._load_unit(outputs, unit))
                if architecture.skip:
                    result = (layer > 0).select(result + self._load_unit(inputs, unit), result)
                (outputs + unit * self.block_rows).store(result)
        return self._locate_buffer((depth + 1) & 1)

    def _emit_layer(self, inputs: Pointer, outputs: Pointer, weights: Pointer, fan_in: Value, fan_out: Value) -> None:
        """Emit the preactivations of a layer from `_add_layers`."""
        builder = self.builder
        with builder.for_range(0, fan_out, TILE_UNITS) as first_unit:
            tile = weights + first_unit * (fan_in + 1)

            def load_weights(row: Value) -> list[Value]:
                start = tile + row * TILE_UNITS
                return [(start + unit).load().broadcast(self.block_rows) for unit in range(TILE_UNITS)]

            sums = list(map(builder.create_variable, load_weights(fan_in)))
            with builder.for_range(0, fan_in) as index:
                input_vector = self._load_unit(inputs, index)
                for total, weight in zip(sums, load_weights(index), strict=True):
                    total.store(input_vector.fma(weight, total.load()))
            for unit, total in enumerate(sums):
                (outputs + (first_unit + unit) * self.block_rows).store(total.load())

    def _add_layers(self, layers: list[np.ndarray]) -> Pointer:
        """Store each of `layers` [fan_in + 1, fan_out] as [tile, fan_in + 1, unit of the tile], padded with zeros."""
        padded_layers = [np.pad(layer, [(0, 0), (0, -layer.shape[1] % TILE_UNITS)]) for layer in layers]
        tiles = [layer.reshape(len(layer), -1, TILE_UNITS).swapaxes(0, 1).ravel() for layer in padded_layers]
        return self.constants.add_array(np.concatenate(tiles))

    def _load_unit(self, buffer: Pointer, unit: Value) -> Value:
        return (buffer + unit * self.block_rows).load(self.block_rows)

    def _locate_buffer(self, index: Value | int) -> Pointer:
        return self.arguments["scratch"] + self.buffer_stride * index

    def _locate_result(self, row: Value) -> Pointer:
        return self.arguments["results"] + row * (self.output_count + 1)
