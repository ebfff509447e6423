"""Training with frozen weights, against torch with an explicit mask."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.shuffle import compute_row_order
from netsize.nn.architecture import Architecture
from netsize.nn.losses import SOFT_CROSS_ENTROPY, SQUARED_ERROR
from netsize.nn.mlp import predict
from netsize.nn.rows import LabeledRows
from netsize.nn.training_config import TrainingConfig
from netsize.search.distillation.masked_net import MaskedNet
from netsize.search.net_training import pad_rows

CONFIG = TrainingConfig(batch_size=128, epochs=1, schedule="constant", weight_decay=0.1)
LEARNING_RATE = 0.02


def make_net(input_count, width, loss=SQUARED_ERROR):
    """Return a net of depth 2, and rows for it."""
    rng = np.random.default_rng(0)
    output_count = 1 if loss == SQUARED_ERROR else 2
    features = rng.normal(size=(640, input_count))
    probabilities = (1 + np.sin(features[:, :4].sum(axis=1, keepdims=True))) / 2
    targets = np.hstack([probabilities, 1 - probabilities])[:, :output_count]
    architecture = Architecture(input_count, width, 2, output_count, loss, activation="silu")
    return MaskedNet(architecture, np.full(output_count, 0.1), rng), LabeledRows(features, targets)


def select_inputs(net, rows):
    return pad_rows(LabeledRows(rows.features[:, net.input_indices], rows.targets), net.architecture.input_count)


def train_epoch(net, rows):
    net.train_epoch(select_inputs(net, rows), CONFIG, LEARNING_RATE, cpu_engine)


def compute_outputs(net, rows):
    weights = np.concatenate([layer.ravel() for layer in net.get_masked_layers()])
    return predict(weights, net.architecture, select_inputs(net, rows).features)


@pytest.mark.parametrize(
    ("loss", "compute_loss"),
    [(SQUARED_ERROR, torch.nn.functional.mse_loss), (SOFT_CROSS_ENTROPY, torch.nn.functional.cross_entropy)],
    ids=["squared_error", "soft_cross_entropy"],
)
def test_masked_net_pruned_between_epochs_matches_torch_adamw(loss, compute_loss):
    net, rows = make_net(20, 12, loss)
    padded_rows = select_inputs(net, rows)
    features, targets = torch.tensor(padded_rows.features), torch.tensor(padded_rows.targets)
    weights = [torch.tensor(layer[:-1], requires_grad=True) for layer in net.layers]
    biases = [torch.tensor(layer[-1], requires_grad=True) for layer in net.layers]
    groups = [{"params": weights, "weight_decay": CONFIG.weight_decay}, {"params": biases, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, LEARNING_RATE)
    rng = np.random.default_rng(1)
    for epoch in range(4):
        masks = [torch.tensor(mask) for mask in net.masks]
        for batch in torch.tensor(compute_row_order(len(rows), epoch)).long().split(CONFIG.batch_size):
            values = features[batch]
            for weight, bias, mask in zip(weights, biases, masks, strict=True):
                outputs = values @ (weight * mask) + bias
                values = torch.nn.functional.silu(outputs)
            optimizer.zero_grad()
            compute_loss(outputs, targets[batch]).backward()
            optimizer.step()
        train_epoch(net, rows)
        for layer, weight, bias, mask in zip(net.layers, weights, biases, masks, strict=True):
            np.testing.assert_allclose(layer, torch.vstack([weight * mask, bias]).detach(), atol=1e-4)
        net.masks = [mask & (rng.random(mask.shape) < 0.7) for mask in net.masks]


def test_shrink_dead_inputs_and_units_preserves_outputs_and_later_training():
    net, rows = make_net(60, 32)
    train_epoch(net, rows)
    rng = np.random.default_rng(1)
    net.masks[0] &= rng.random(net.masks[0].shape) < 0.7
    net.masks[0][1::2] = False
    for incoming, outgoing in zip(net.masks, net.masks[1:], strict=False):
        dead_indices = rng.permutation(32)[:20]
        incoming[:, dead_indices] = False
        outgoing[dead_indices] = False
    original = deepcopy(net)
    assert net.shrink()
    assert not net.shrink()
    assert net.architecture.parameter_count < original.architecture.parameter_count / 2
    assert net.input_indices.tolist() == list(range(0, 60, 2))
    np.testing.assert_allclose(compute_outputs(net, rows), compute_outputs(original, rows), atol=1e-6)
    train_epoch(net, rows)
    train_epoch(original, rows)
    np.testing.assert_allclose(compute_outputs(net, rows), compute_outputs(original, rows), atol=1e-4)
