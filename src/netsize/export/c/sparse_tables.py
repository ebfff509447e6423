"""The layers of a sparse net as the C source stores them: one bitmap, the nonzero weights and the biases."""

from typing import NamedTuple

import numpy as np

from netsize.export.c.tables import Tables, downcast
from netsize.export.export_model import ExportModel
from netsize.nn.mlp import get_layers
from netsize.nn.sparse import compress_layers


class LiveLayer(NamedTuple):
    """A layer without its dead units. A real weight or bias is the integer times `scale`."""

    weights: np.ndarray  # int64 [fan_in, unit]
    biases: np.ndarray  # int64 [unit]
    scale: float


def extract_live_layers(model: ExportModel, input_order: list[int]) -> list[LiveLayer]:
    """Return the layers of a sparse `model`, or none for a dense one.

    The first layer has all inputs, in `input_order`: skipping those without weights would take more code than it saves.
    """
    if model.layer_scales is None:
        return []
    layers = []
    input_indices = np.array(input_order)
    dense_layers = get_layers(model.weights, model.architecture)
    for dense, sparse in zip(dense_layers, compress_layers(dense_layers, model.layer_scales), strict=True):
        weights = np.zeros((len(dense) - 1, len(sparse.unit_indices)), np.int64)
        rows, units = np.nonzero(sparse.mask)
        weights[sparse.input_indices[rows], units] = sparse.values
        layers.append(LiveLayer(weights[input_indices], sparse.biases.astype(np.int64), sparse.scale))
        input_indices = sparse.unit_indices
    return layers


def build_sparse_tables(layers: list[LiveLayer]) -> Tables:
    """Return the constants that both arithmetics share, which are all but the scales.

    The bitmap runs through all layers in unit-major order, from the lowest bit of each byte, without padding. One more
    set bit ends it, so that the search for the next weight needs no bounds check.
    """
    weights = np.concatenate([layer.weights.T.ravel() for layer in layers])
    nonzero_weights = weights[weights != 0] if weights.any() else np.zeros(1)  # C has no empty arrays
    return {
        "unit_counts": downcast([len(layer.biases) for layer in layers]),
        "weight_bitmap": np.packbits(np.append(weights != 0, True), bitorder="little"),
        "weights": nonzero_weights.astype(np.int8),
        "biases": np.concatenate([layer.biases for layer in layers]).astype(np.int16),
    }
