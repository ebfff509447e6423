from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.projects import TINY_STUDY
from helpers.stacks import make_stack, train_copy, vary_architecture
from scipy.optimize import least_squares

import netsize
from netsize.engines import levenberg_marquardt
from netsize.engines.stack import TEST, TRAIN
from netsize.engines.torch.functional import ACTIVATIONS
from netsize.nn.architecture import Architecture
from netsize.nn.jacobians import Jacobians
from netsize.nn.losses import SQUARED_ERROR
from netsize.nn.mlp import get_layers, predict
from netsize.nn.training_config import TrainingConfig
from netsize.workflow.preflight import open_study

NOISELESS_STUDY = {
    "datasets": [{"name": "bowl", "function": "bowl", "inputs": 2, "test_rows": 200}],
    "sizes": [200],
    "seeds": 2,
    "widths": [8],
    "depths": [1],
    "training": {"activation": "tanh", "epochs": 80},
}


@pytest.mark.parametrize("seed", range(10))
def test_jacobians_match_autograd(seed):
    architecture = vary_architecture(Architecture(3, 5, 1 + seed % 3), seed)
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, 0.6, architecture.parameter_count)
    features = rng.normal(size=(7, 3))
    output_gradients = rng.random((7, architecture.output_count))

    def compute_outputs(weights, inputs):
        *hidden_layers, output_layer = get_layers(weights, architecture)
        for index, layer in enumerate(hidden_layers):
            activations = ACTIVATIONS[architecture.activation](inputs @ layer[:-1] + layer[-1])
            inputs = activations + inputs if architecture.skip and index > 0 else activations
        return inputs @ output_layer[:-1] + output_layer[-1]

    tensors = torch.tensor(weights), torch.tensor(features)
    weight_jacobian, input_jacobian = torch.autograd.functional.jacobian(compute_outputs, tensors)
    expected_gradient = np.einsum("ro,rop", output_gradients, weight_jacobian)
    jacobians = Jacobians(weights, architecture, features)
    output = architecture.output_count - 1
    np.testing.assert_allclose(jacobians.compute_weight_jacobian(output).T, weight_jacobian[:, output], atol=1e-12)
    np.testing.assert_allclose(jacobians.compute_input_jacobian(output), input_jacobian[:, output].sum(1), atol=1e-12)
    np.testing.assert_allclose(jacobians.compute_gradient(output_gradients), expected_gradient, atol=1e-12)


@pytest.mark.parametrize("output_count", [1, 2])
def test_lm_without_decay_converges_to_minpack_minimum(output_count):
    architecture = Architecture(2, 2, 1, output_count, activation="tanh")
    stack, state = make_stack(architecture, TrainingConfig(optimizer="lm", weight_decay=0, epochs=150), 1, (120, 0, 0))
    rows = stack.splits[0].train

    def compute_residuals(weights):
        return predict(weights, architecture, rows.features).ravel() - rows.targets.ravel()

    result = train_copy(levenberg_marquardt, stack, state)
    losses = result["loss_history"][0, :, TRAIN]
    minimum = least_squares(compute_residuals, result["weights"][0].astype(float), method="lm")
    assert (np.diff(losses) <= 0).all()
    assert losses[-1] == pytest.approx(np.square(minimum.fun).mean(), rel=5e-3)


def test_lm_evidence_decay_prevents_overfitting():
    def compute_test_rmse(weight_decay):
        config = TrainingConfig(optimizer="lm", weight_decay=weight_decay, epochs=60)
        stack, state = make_stack(Architecture(2, 30, 1, activation="tanh"), config, 3, (100, 0, 300))
        return np.median(train_copy(levenberg_marquardt, stack, state)["loss_history"][:, -1, TEST]) ** 0.5

    assert compute_test_rmse(0.01) < 0.2 < compute_test_rmse(0) / 2  # the noise is 0.1


@pytest.mark.parametrize("seed", range(4))
def test_lm_result_is_independent_of_resuming_other_nets_and_block_size(seed, monkeypatch):
    architecture = vary_architecture(Architecture(3, 4, 2), seed)._replace(
        loss=SQUARED_ERROR, output_count=1 + seed % 2
    )
    config = TrainingConfig(optimizer="lm", epochs=24, output_bias=bool(seed // 2))
    stack, state = make_stack(architecture, config, 2, seed=seed)
    expected = train_copy(levenberg_marquardt, stack, state)
    assert expected["weights"][:, -1].any() == config.output_bias

    resumed = train_copy(levenberg_marquardt, stack, state, range(9), range(9, 10), range(10, 24))
    np.testing.assert_equal(resumed, expected)

    mask = np.array([False, True])
    single_net = train_copy(levenberg_marquardt, stack.select_networks(mask), state.select_networks(mask))
    np.testing.assert_equal(single_net["weights"], expected["weights"][mask])

    short_stack = replace(stack, training_config=config.model_copy(update={"epochs": 2}))
    single_block = train_copy(levenberg_marquardt, short_stack, state)
    monkeypatch.setattr(levenberg_marquardt, "MAX_JACOBIAN_SIZE", 500)
    several_blocks = train_copy(levenberg_marquardt, short_stack, state)
    np.testing.assert_allclose(several_blocks["weights"], single_block["weights"], rtol=1e-4, atol=1e-6)


def test_study_sweep_lm_beats_adamw_and_is_stored(project):
    study = NOISELESS_STUDY | {"sweep": {"optimizer": ["adamw", "lm"]}}
    runs = project.compute_tables(**study)["runs"]
    errors = runs.groupby("optimizer")["test_rmse"].max()
    assert errors["lm"] < errors["adamw"] / 20
    assert set(runs["engine"]) == {"cpu", "lm"}
    stored_run_count = project.count_stored_runs()
    assert project.compute_tables(**study)["runs"].equals(runs)
    assert project.count_stored_runs() == stored_run_count


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"widths": [100]}, "the limit for lm is 5,000"),
        ({"engine": "gpu"}, "an engine of its own"),
        ({"datasets": [{"name": "board", "function": "checkerboard"}]}, "for squared error"),
    ],
)
def test_open_study_unsupported_lm_setting_raises(project, overrides, message):
    with pytest.raises(netsize.UserError, match=message):
        open_study(TINY_STUDY | {"training": {"optimizer": "lm"}} | overrides)
