"""The forward and backward pass of a pack of nets over one batch. The depth and the row count are run-time values."""

from itertools import product

from llvmlite import ir

from netsize.engines.codegen.activations import ACTIVATION_EMITTERS, needs_saved_buffer
from netsize.engines.codegen.compilation import KernelSpec
from netsize.engines.codegen.ir_builder import (
    FLOAT_POINTER,
    INT64,
    FunctionBuilder,
    Index,
    Pointer,
    Value,
    transpose_vectors,
)
from netsize.engines.codegen.optimizers import HyperparameterLoader
from netsize.engines.codegen.training_options import scale_hyperparameters
from netsize.engines.cpu.layout import Layout
from netsize.engines.cpu.matmul import Epilogue, MatmulEmitter, Matrix, transpose_weights
from netsize.engines.option_arrays import LAYER_FACTOR_ARRAY
from netsize.nn.parametrization import LAYER_FACTORS

SIGNATURE = {
    **dict.fromkeys(["batch", "weights", "activations", "outputs", "scratch", "hyperparameters"], FLOAT_POINTER),
    **dict.fromkeys(["row_count", "depth", "weight_floats"], INT64),
}


class PassEmitter:
    """Emits one pass as the function `name`. Layer 0 reads the batch, and layer `depth` writes the outputs.

    `scratch` holds two buffers of preactivation gradients, one for the skip connections' gradient, and a transposed
    panel of weights.
    """

    def __init__(self, module: ir.Module, name: str, spec: KernelSpec[Layout]) -> None:
        signature = SIGNATURE | dict.fromkeys(spec.option_arrays, FLOAT_POINTER)
        self.builder = FunctionBuilder(module, name, **signature)
        self.arguments = self.builder.arguments
        self.spec = spec
        self.layout = layout = spec.layout
        self.depth = self.arguments["depth"]
        self.row_count = self.arguments["row_count"]
        self.has_skip = layout.architecture.skip
        self.activation = ACTIVATION_EMITTERS[layout.architecture.activation]
        self.has_saved_buffer = needs_saved_buffer(layout.architecture)
        self.batch = Matrix(self.arguments["batch"], layout.data_stride, layout.network_count)
        self.outputs = Matrix(self.arguments["outputs"], layout.network_count, layout.output_stride)
        self.outputs_per_chunk = layout.register_count * 3 // 8

    def emit_forward(self, saves_for_backward: bool) -> FunctionBuilder:
        layout = self.layout
        self._emit_hidden_layer(self.batch, 0, layout.input_count, False, saves_for_backward)
        with self.builder.for_range(1, self.depth) as layer:
            inputs = self._view_units(self._locate_activations(layer - 1))
            self._emit_hidden_layer(inputs, layer, layout.width, self.has_skip, saves_for_backward)
        self.builder.for_chunks(layout.output_count, self.outputs_per_chunk, self._emit_output_chunk)
        self.builder.emit_return()
        return self.builder

    def emit_backward(self) -> FunctionBuilder:
        """Backpropagate the gradient in `outputs`, and update each layer after its old weights have been used."""
        if self.layout.output_count == 1:
            self._backpropagate_single_output()
        else:
            self._backpropagate_outputs()
        with self.builder.for_range(1, self.depth) as reverse_index:
            layer = self.depth - reverse_index
            self._backpropagate_hidden_layer(layer)
            self._update_hidden_layer(self._view_units(self._locate_activations(layer - 1)), layer, self.layout.width)
        self._update_hidden_layer(self.batch, 0, self.layout.input_count)
        self.builder.emit_return()
        return self.builder

    def _emit_hidden_layer(
        self, inputs: Matrix, layer: Index, fan_in: int, has_skip: bool, saves_for_backward: bool
    ) -> None:
        activations = self._locate_activations(layer)
        saved_values = self._locate_saved_values(layer)

        def store_activation(offset: Index, preactivation: Value, _: bool) -> None:
            activation, saved_value = self.activation.forward(preactivation)
            destination = activations + offset
            if has_skip:
                activation += (inputs.start + offset).load(self.layout.lane_count)
            destination.store(activation)
            if saves_for_backward:
                (saved_values + offset).store(saved_value)

        weights = self._view_vectors(self._locate_weights(layer))
        biases = weights.locate(fan_in, 0)
        matmul = MatmulEmitter(self.builder, self.layout, inputs, weights.get_panel, store_activation, biases)
        matmul.emit_pass(self.row_count, fan_in)

    def _emit_output_chunk(self, first_output: Index, output_count: int, _: bool) -> None:
        """Emit `output_count` outputs. They cannot fill a vector, so here a vector holds adjacent rows of the batch."""
        builder = self.builder
        layout = self.layout
        rows_per_vector = layout.units_per_vector
        weights = self._view_units(self._locate_weights(self.depth)).slice_from(first_output, 0)
        biases = [self._load_broadcast(self._locate_output_bias(first_output + index)) for index in range(output_count)]
        with builder.for_range(0, self.row_count, layout.output_tile_height) as first_row:
            tile_rows = range(0, layout.output_tile_height, rows_per_vector)
            tile = {row: list(map(builder.create_variable, biases)) for row in tile_rows}

            def accumulate_units(first_unit: Index, unit_count: int, _: bool) -> None:
                inputs = self._view_units(self._locate_activations(self.depth - 1)).slice_from(first_row, first_unit)
                for row, accumulators in tile.items():
                    rows = [inputs.locate(row + index, 0).load(layout.lane_count) for index in range(rows_per_vector)]
                    columns = transpose_vectors(rows)
                    for unit, output in product(range(unit_count), range(output_count)):
                        weight = self._load_broadcast(weights.slice_from(0, first_unit).locate(output, unit))
                        accumulators[output].store(columns[unit].fma(weight, accumulators[output].load()))

            builder.for_chunks(layout.width, layout.units_per_vector, accumulate_units)
            for row, accumulators in tile.items():
                for output, accumulator in enumerate(accumulators):
                    self.outputs.slice_from(first_row, first_output).locate(row, output).store(accumulator.load())

    def _backpropagate_single_output(self) -> None:
        """Emit one loop over the batch that both backpropagates and sums the gradient of the single weight row."""
        builder = self.builder
        layout = self.layout
        lane_count = layout.lane_count
        weights = self._locate_weights(self.depth)
        activations = self._locate_activations(self.depth - 1)
        backpropagate_activation = self._create_backward_epilogue(self.depth - 1)
        zeros = builder.create_zeros(lane_count)

        def emit_panel(column: Index, width: int, is_last: bool) -> None:
            weight_offsets = [(column + index) * lane_count for index in range(width)]
            weight_vectors = [(weights + offset).load(lane_count) for offset in weight_offsets]
            weight_gradients = [builder.create_variable(zeros) for _ in range(width)]
            bias_gradient = builder.create_variable(zeros)
            with builder.for_range(0, self.row_count) as row:
                output_gradient = self._load_broadcast(self.outputs.locate(row, 0))
                for index, gradient in enumerate(weight_gradients):
                    offset = row * layout.row_stride + column * lane_count + index * lane_count
                    gradient.store((activations + offset).load(lane_count).fma(output_gradient, gradient.load()))
                    backpropagate_activation(offset, output_gradient.fma(weight_vectors[index], zeros), False)
                bias_gradient.store(bias_gradient.load() + output_gradient)
            for weight_offset, gradient in zip(weight_offsets, weight_gradients, strict=True):
                self._update_parameter(self.depth, weights + weight_offset, gradient.load(), is_weight=True)
            if is_last and self.spec.output_bias:
                self._update_parameter(self.depth, self._locate_output_bias(0), bias_gradient.load(), is_weight=False)

        builder.for_chunks(layout.vectors_per_row, layout.register_count // 4, emit_panel, peel_last=True)

    def _backpropagate_outputs(self) -> None:
        builder = self.builder
        layout = self.layout
        weights = self._locate_weights(self.depth)
        activations = self._view_vectors(self._locate_activations(self.depth - 1))

        def update_weight(offset: Index, gradient: Value, _: bool) -> None:
            self._update_parameter(self.depth, weights + offset, gradient, is_weight=True)

        epilogue = self._create_backward_epilogue(self.depth - 1)
        matmul = MatmulEmitter(builder, layout, self.outputs, self._view_vectors(weights).get_panel, epilogue)
        matmul.emit_pass(self.row_count, layout.output_count)
        matmul = MatmulEmitter(builder, layout, self.outputs.transpose(), activations.get_panel, update_weight)
        matmul.emit_gradient(self.row_count, layout.output_count, has_bias_row=False)
        if self.spec.output_bias:
            builder.for_chunks(layout.output_count, self.outputs_per_chunk, self._update_output_biases)

    def _update_output_biases(self, first_output: Index, output_count: int, _: bool) -> None:
        network_count = self.layout.network_count
        zeros = self.builder.create_zeros(network_count)
        gradients = [self.builder.create_variable(zeros) for _ in range(output_count)]
        with self.builder.for_range(0, self.row_count) as row:
            for output, gradient in enumerate(gradients):
                total = gradient.load()
                gradient.store(total + self.outputs.slice_from(row, first_output).locate(0, output).load(network_count))
        for output, gradient in enumerate(gradients):
            bias = self._locate_output_bias(first_output + output)
            self._update_parameter(self.depth, bias, gradient.load(), is_weight=False)

    def _backpropagate_hidden_layer(self, layer: Value) -> None:
        layout = self.layout
        weights = self._view_vectors(self._locate_weights(layer))
        get_panel = transpose_weights(layout, weights, self.arguments["scratch"] + 3 * layout.buffer_floats)
        epilogue = self._create_backward_epilogue(layer - 1, self.has_skip)
        gradients = self._view_units(self._locate_gradients(layer))
        MatmulEmitter(self.builder, layout, gradients, get_panel, epilogue).emit_pass(self.row_count, layout.width)

    def _create_backward_epilogue(self, layer: Index, adds_skip_gradient: bool = False) -> Epilogue:
        """Return an epilogue that converts the gradient of the activations of `layer` to that of its preactivations."""
        lane_count = self.layout.lane_count
        saved_values = self._locate_saved_values(layer)
        preactivation_gradients = self._locate_gradients(layer)
        skip_gradients = self.arguments["scratch"] + 2 * self.layout.buffer_floats  # of the next layer's activations

        def backpropagate_activation(offset: Index, gradient: Value, _: bool) -> None:
            if adds_skip_gradient:
                gradient += (skip_gradients + offset).load(lane_count)
            preactivation_gradient = self.activation.backward(gradient, (saved_values + offset).load(lane_count))
            if self.has_skip:
                (skip_gradients + offset).store(gradient)
            (preactivation_gradients + offset).store(preactivation_gradient)

        return backpropagate_activation

    def _update_hidden_layer(self, inputs: Matrix, layer: Index, fan_in: int) -> None:
        weights = self._locate_weights(layer)
        gradients = self._view_vectors(self._locate_gradients(layer))

        def update_weight(offset: Index, gradient: Value, is_bias: bool) -> None:
            self._update_parameter(layer, weights + offset, gradient, is_weight=not is_bias)

        matmul = MatmulEmitter(self.builder, self.layout, inputs.transpose(), gradients.get_panel, update_weight)
        matmul.emit_gradient(self.row_count, fan_in + 1)

    def _update_parameter(self, layer: Index, parameter: Pointer, gradient: Value, is_weight: bool) -> None:
        optimizer = self.spec.optimizer
        moments = [parameter + self.arguments["weight_floats"] * (1 + index) for index in range(optimizer.moment_count)]

        def load_hyperparameter(index: int) -> Value:
            return (self.arguments["hyperparameters"] + index * self.layout.lane_count).load(gradient.type.count)

        load: HyperparameterLoader = load_hyperparameter
        if LAYER_FACTOR_ARRAY in self.arguments:
            factors = self.arguments[LAYER_FACTOR_ARRAY] + layer * len(LAYER_FACTORS)
            load = scale_hyperparameters(load, lambda index: (factors + index).load(), is_weight)
        optimizer.update_parameter(parameter, gradient, moments, load, has_decay=is_weight)

    def _load_broadcast(self, pointer: Pointer) -> Value:
        """Load one value per net, and repeat them to fill a vector."""
        return pointer.load(self.layout.network_count).broadcast(self.layout.lane_count)

    def _locate_weights(self, layer: Index) -> Pointer:
        """Return the address of the weights of `layer`, which is either the int 0 or a Value of at least 1."""
        first_row = 0 if isinstance(layer, int) else self.layout.count_hidden_rows(layer)
        return self.arguments["weights"] + first_row * self.layout.row_stride

    def _locate_output_bias(self, output: Index) -> Pointer:
        biases = self._locate_weights(self.depth) + self.layout.output_count * self.layout.row_stride
        return biases + output * self.layout.network_count

    def _locate_activations(self, layer: Index) -> Pointer:
        return self.arguments["activations"] + layer * ((1 + self.has_saved_buffer) * self.layout.buffer_floats)

    def _locate_saved_values(self, layer: Index) -> Pointer:
        return self._locate_activations(layer) + self.has_saved_buffer * self.layout.buffer_floats

    def _locate_gradients(self, layer: Index) -> Pointer:
        return self.arguments["scratch"] + (layer & 1) * self.layout.buffer_floats  # double buffering

    def _view_units(self, start: Pointer) -> Matrix:
        return Matrix(start, self.layout.row_stride, self.layout.network_count)

    def _view_vectors(self, start: Pointer) -> Matrix:
        return Matrix(start, self.layout.row_stride, self.layout.lane_count)
