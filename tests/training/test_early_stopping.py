"""Early stopping, and the skipping of dead and diverged nets, which must not change any result."""

from copy import deepcopy

import numpy as np
import pytest
from helpers.stacks import make_stack, train_copy

from netsize.data.config import DatasetConfig, SplitConfig
from netsize.data.prepare import prepare_dataset
from netsize.engines.cpu import engine
from netsize.nn.architecture import Architecture
from netsize.nn.losses import CROSS_ENTROPY
from netsize.nn.mlp import get_layers
from netsize.nn.training_config import TrainingConfig
from netsize.preprocessing.scaling import scale_split
from netsize.training.outcome import compute_outcomes
from netsize.training.trainer import Trainer

PAPER_OPTIONS = {"optimizer": "sgd", "init": "he", "scaling": "none", "schedule": "constant", "batch_size": 50}
VARIANT_OPTIONS = {"parametrization": "mup", "warmup": 0.3, "truncation": 0.1}


def create_trainer(architecture, seeds, size=100, noise=0.1, **options):
    config = TrainingConfig(**options)
    seeds = list(seeds)
    dataset = DatasetConfig(name="bump", function="wendland", noise=noise, test_rows=40, box=[-0.2, 1])
    data = prepare_dataset(dataset, [size], seeds, SplitConfig())
    splits = [scale_split(data.get_split(size, seed), config.scaling) for seed in seeds]
    return Trainer.initialize_state(architecture, config, splits, seeds)


def train_outcomes(architecture, seeds, callback_interval=None, **options):
    trainer = create_trainer(architecture, seeds, **options).run_training(engine, callback_interval)
    outcomes, _ = trainer.compute_results()
    return outcomes


@pytest.mark.parametrize(
    ("architecture", "learning_rate", "weight_decay", "options"),
    [
        (Architecture(3, 3, 7), 0.01, 0.001, {}),
        (Architecture(3, 2, 2), 0.1, 0.2, {}),
        (Architecture(3, 1, 1), 0.3, 0.05, {}),
        (Architecture(3, 6, 4), 0.4, 0.01, {}),
        (Architecture(3, 0, 0).replace_hidden_widths([5, 1, 2]), 0.1, 0.2, VARIANT_OPTIONS),
    ],
)
@pytest.mark.slow
def test_trainer_dead_and_diverged_nets_match_full_training(architecture, learning_rate, weight_decay, options):
    options = PAPER_OPTIONS | options | {"epochs": 130, "learning_rate": learning_rate, "weight_decay": weight_decay}
    trainer = create_trainer(architecture, range(96), **options)
    expected_state = deepcopy(trainer.state)
    expected_losses = engine.train_epochs(trainer.stack, expected_state, range(130))
    expected_outcomes, _ = compute_outcomes(trainer.stack, expected_state, expected_losses, np.zeros(96, int))
    outcomes, _ = trainer.run_training(engine, callback_interval=7).compute_results()
    np.testing.assert_array_equal(trainer.loss_history, expected_losses)
    assert outcomes.tobytes() == expected_outcomes.tobytes()
    is_active, is_constant = trainer.find_active_networks()
    assert is_active.any()
    assert is_constant.any()
    if learning_rate >= 0.4:  # some nets diverge
        assert not (is_active | is_constant).all()


def test_early_stopping_any_stack_or_callback_interval_stops_at_same_epoch():
    architecture = Architecture(3, 24, 2)
    options = {"size": 40, "noise": 0.5, "epochs": 400}
    stacked = train_outcomes(architecture, range(10), patience=0.1, **options)
    separate = [train_outcomes(architecture, [seed], 13, patience=0.1, **options) for seed in range(10)]
    assert stacked.tobytes() == np.concatenate(separate).tobytes()
    unstopped = train_outcomes(architecture, range(10), **options)
    assert stacked["epochs_trained"].mean() < 200
    assert set(unstopped["epochs_trained"]) == {400}
    assert (stacked["test_rmse"] == unstopped["test_rmse"]).mean() >= 0.8


def test_early_stopping_improving_nets_train_all_epochs():
    outcomes = train_outcomes(Architecture(3, 8, 2), range(4), size=400, noise=0, epochs=80, patience=0.1)
    assert set(outcomes["epochs_trained"]) == {80}


@pytest.mark.parametrize(
    ("options", "is_provable"),
    [
        ({"output_count": 3}, True),
        ({"output_count": 3, "loss": CROSS_ENTROPY}, True),
        ({"skip": True}, False),
        *[({"activation": name}, False) for name in ("leaky_relu", "tanh", "silu", "gelu")],
    ],
)
def test_trainer_very_negative_biases_skip_steps_only_for_plain_relu(options, is_provable):
    architecture = Architecture(2, 5, 2, **options)
    stack, state = make_stack(architecture, TrainingConfig(optimizer="sgd", epochs=3), 2)
    get_layers(state.weights[0], architecture)[-2][-1] = -30
    expected = train_copy(engine, stack, state)
    trainer = Trainer(stack, deepcopy(state), np.empty((2, 0, 3), np.float32))
    _, is_constant = trainer.find_active_networks()
    assert list(is_constant) == [is_provable, False]
    trainer.run_training(engine, callback_interval=1)
    np.testing.assert_array_equal(trainer.loss_history, expected["loss_history"])
    biases = slice(-architecture.output_count, None)
    for name in ("weights", "best_weights"):
        np.testing.assert_array_equal(getattr(trainer.state, name)[:, biases], expected[name][:, biases])
