"""The row order, the learning-rate schedules and the parameter count."""

import numpy as np
import pytest
import torch
from helpers.stacks import make_stack
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from netsize.engines.schedule import compute_learning_rates
from netsize.engines.shuffle import compute_row_order
from netsize.nn.architecture import Architecture
from netsize.nn.training_config import TrainingConfig


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 70_000), st.integers(0, 999_999))
def test_row_order_any_epoch_is_permutation(row_count, epoch):
    assert np.array_equal(np.sort(compute_row_order(row_count, epoch)), np.arange(row_count))


def test_row_order_many_epochs_gives_uniform_independent_batches():
    orders = np.array([compute_row_order(500, epoch) for epoch in range(2000)])
    assert stats.chisquare(np.bincount(orders[:, 0] // 25)).pvalue > 1e-3
    batch_indices = np.argsort(orders, axis=1) // 50
    same_batch_rates = (batch_indices[:, :-1] == batch_indices[:, 1:]).mean(axis=0)  # of adjacent rows
    assert abs(same_batch_rates.mean() - 49 / 499) < 0.005
    assert same_batch_rates.max() < 0.14


@pytest.mark.parametrize(
    ("schedule", "create_scheduler"),
    [
        ("step", lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 10, 0.95)),
        ("cosine", lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 35)),
    ],
)
def test_schedule_every_epoch_matches_torch(schedule, create_scheduler):
    stack, _ = make_stack(Architecture(1, 1, 1), TrainingConfig(schedule=schedule, epochs=35), 1)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=stack.learning_rates[0])
    scheduler = create_scheduler(optimizer)
    for [learning_rate] in compute_learning_rates(stack, range(35)):
        assert learning_rate == pytest.approx(scheduler.get_last_lr()[0], rel=1e-6)
        optimizer.step()
        scheduler.step()


def test_parameter_count_three_hidden_layers_matches_torch():
    layers = [torch.nn.Linear(7, 5), torch.nn.Linear(5, 5), torch.nn.Linear(5, 5), torch.nn.Linear(5, 1)]
    expected = sum(parameter.numel() for parameter in torch.nn.Sequential(*layers).parameters())
    assert Architecture(7, 5, 3).parameter_count == expected
