"""Quantized layers and their stored form."""

import numpy as np
import pytest

from netsize.nn.architecture import Architecture
from netsize.nn.sparse import compress_layers, expand_layers, quantize_layers

# Input 1 feeds only unit 1, whose outgoing weight rounds to 0.
LAYERS = [
    np.array([[127, 0, 0], [0, 900, 0], [-3.4, 0, 20], [1000, 5, -7.6]]) / 4,
    np.array([[254], [0.9], [-100], [8]]),
]


def test_compress_layers_keeps_only_live_inputs_and_units():
    layers, scales = quantize_layers(LAYERS)
    hidden, output = compress_layers(layers, scales)
    assert scales == [0.25, 2]
    assert hidden.input_indices.tolist() == hidden.unit_indices.tolist() == output.input_indices.tolist() == [0, 2]
    assert hidden.mask.tolist() == [[True, False], [True, True]]
    assert (hidden.values.tolist(), hidden.biases.tolist()) == ([127, -3, 20], [1000, -8])
    assert (output.values.tolist(), output.biases.tolist()) == ([127, -50], [4])
    expected = np.concatenate([layer.ravel() for layer in layers])
    np.testing.assert_array_equal(expand_layers([hidden, output], Architecture(3, 3, 1)), expected)


def test_quantize_layers_large_bias_sets_scale():
    layers, scales = quantize_layers([np.array([[1.0], [-2 * 32_767]])])
    assert compress_layers(layers, scales)[0].biases.tolist() == [-32_767]


def test_compress_layers_constant_net_has_no_live_hidden_units():
    hidden, output = compress_layers(*quantize_layers([LAYERS[0], np.array([[0], [0], [0], [8.0]])]))
    assert hidden.mask.shape == (0, 0)
    assert output.biases * output.scale == pytest.approx([8])


def test_compress_layers_unquantized_weights_raise_value_error():
    with pytest.raises(ValueError, match="int8 weights"):
        compress_layers(LAYERS, [0.25, 2])
