"""Prune the weights that lower the loss least for each byte that they take."""

from itertools import pairwise

import numpy as np

from netsize.model import Model
from netsize.model.size import (
    BIN_BYTES,
    UNIT_BYTES,
    count_column_bytes,
    count_feature_bytes,
    count_fixed_bytes,
    count_layer_bytes,
)
from netsize.search.distillation.binning import BinnedInputs
from netsize.search.distillation.masked_net import MaskedNet

PRUNED_FRACTION_RANGE = (0.01, 0.1)  # of the remaining weights, before the costs are computed again
EXCESS_FRACTION = 0.7  # of the excess bytes are pruned at once, since dead inputs and units free more


class Pruner:
    """Prunes `net`, whose inputs are `inputs`. `model` has the preprocessor of all features."""

    def __init__(self, net: MaskedNet, inputs: BinnedInputs, model: Model) -> None:
        self._net = net
        self._inputs = inputs
        self._fixed_bytes = count_fixed_bytes(model)
        features = model.preprocessor.all_features
        column_bytes = count_column_bytes(model)
        self.feature_bytes = np.array(
            [count_feature_bytes(feature) + column_bytes[feature.column_index] for feature in features]
        )

    def estimate_bytes(self) -> float:
        """Return about the bytes that the net would have as a model."""
        masks = self._net.masks
        input_indices = self._net.input_indices[np.flatnonzero(masks[0].any(axis=1))]
        feature_indices = np.unique(self._inputs.feature_indices[input_indices])
        bin_count = int(self._inputs.is_bin[input_indices].sum())
        total = self._fixed_bytes + self.feature_bytes[feature_indices].sum() + BIN_BYTES * bin_count
        fan_in = len(feature_indices) + bin_count
        for mask in masks:
            unit_count = mask.shape[1] if mask is masks[-1] else int(mask.any(axis=0).sum())
            total += count_layer_bytes(fan_in, unit_count, int(np.count_nonzero(mask)))
            fan_in = unit_count
        return float(total)

    def prune_to(self, max_bytes: float) -> bool:
        """Prune until the estimate is within `max_bytes`. Return False if that would disconnect the outputs."""
        byte_count = self.estimate_bytes()
        while byte_count > max_bytes:
            if not self._prune_fraction(
                np.clip(EXCESS_FRACTION * (1 - max_bytes / byte_count), *PRUNED_FRACTION_RANGE)
            ):
                return False
            byte_count = self.estimate_bytes()
        return True

    def _prune_fraction(self, fraction: float) -> bool:
        net = self._net
        saliencies = [self._compute_saliencies(index) for index in range(len(net.masks))]
        remaining = np.concatenate([values[mask] for values, mask in zip(saliencies, net.masks, strict=True)])
        rank = int(fraction * len(remaining))
        threshold = np.partition(remaining, rank)[rank]
        masks = [mask & (values > threshold) for values, mask in zip(saliencies, net.masks, strict=True)]
        _prune_disconnected_units(masks)
        if not masks[-1].any():
            return False
        net.masks = masks
        return True

    def _compute_saliencies(self, layer_index: int) -> np.ndarray:
        """Return the loss increase for each byte freed, [fan_in, fan_out].

        AdamW's mean square gradient stands for the curvature. A weight takes one byte, and an equal part of the bytes
        of its input and of its unit, so nearly unused ones are pruned whole.
        """
        net = self._net
        mask = net.masks[layer_index]
        row_counts = np.count_nonzero(mask, axis=1)
        column_counts = np.count_nonzero(mask, axis=0)
        row_bytes = np.full(len(mask), np.count_nonzero(column_counts) / 8)
        feature_bytes_per_weight = np.zeros(len(mask))
        if layer_index:
            row_bytes += UNIT_BYTES + np.count_nonzero(net.masks[layer_index - 1].any(axis=1)) / 8
        else:
            input_count = len(net.input_indices)
            row_bytes[:input_count] += BIN_BYTES * self._inputs.is_bin[net.input_indices]
            feature_indices = self._inputs.feature_indices[net.input_indices]
            weight_counts = np.bincount(feature_indices, row_counts[:input_count], len(self.feature_bytes))
            feature_bytes_per_weight[:input_count] = (self.feature_bytes / weight_counts.clip(1))[feature_indices]
        column_bytes = UNIT_BYTES + np.count_nonzero(row_counts) / 8
        input_bytes_per_weight = row_bytes / row_counts.clip(1) + feature_bytes_per_weight
        bytes_per_weight = 1 + input_bytes_per_weight[:, None] + column_bytes / column_counts.clip(1)
        weights = net.layers[layer_index][:-1].astype(np.float64)
        return np.square(weights) * net.mean_square_gradients[layer_index][:-1] / bytes_per_weight


def _prune_disconnected_units(masks: list[np.ndarray]) -> None:
    """Mask every weight that is on no path from an input to an output."""
    layer_pairs = list(pairwise(masks))
    for incoming, outgoing in layer_pairs:
        outgoing &= np.any(incoming, axis=0, keepdims=True).T
    for incoming, outgoing in reversed(layer_pairs):
        incoming &= outgoing.any(axis=1)
