"""The training option `select: last`."""

import numpy as np
import pytest
from helpers.projects import TINY_STUDY
from helpers.stacks import make_stack

from netsize.engines.cpu import engine
from netsize.nn.architecture import Architecture
from netsize.nn.mlp import predict
from netsize.nn.training_config import TrainingConfig
from netsize.training.trainer import Trainer

OVERFITTING_STUDY = {
    "datasets": [TINY_STUDY["datasets"][0] | {"noise": 1}],
    "sizes": [20],
    "widths": [24],
    "depths": [2],
}


def test_select_last_several_rates_keeps_rate_with_best_final_error():
    architecture = Architecture(3, 24, 2)
    learning_rates = [0.0003, 0.03]
    stack, _ = make_stack(architecture, TrainingConfig(), 8, (12, 12, 30))

    def train_runs(learning_rate, select="last"):
        config = TrainingConfig(epochs=150, learning_rate=learning_rate, select=select)
        trainer = Trainer.initialize_state(architecture, config, stack.splits, list(range(8)))
        return trainer.run_training(engine).compute_results()

    outcomes, weights = train_runs(learning_rates)
    best_indices = np.argmin([train_runs(rate)[0]["validation_rmse"] for rate in learning_rates], axis=0)
    assert list(outcomes["learning_rate"]) == [learning_rates[index] for index in best_indices]
    assert (outcomes["learning_rate"] != train_runs(learning_rates, "best")[0]["learning_rate"]).any()
    for outcome, run_weights, split in zip(outcomes, weights, stack.splits, strict=True):
        predictions = predict(run_weights, architecture, split.test.features)
        residuals = (predictions - split.test.targets[:, 0]) * split.target_scale
        assert outcome["test_rmse"] == pytest.approx(np.sqrt(np.square(residuals).mean()), rel=1e-4)


def test_select_last_noisy_data_overfits(project):
    tables = project.compute_tables(**OVERFITTING_STUDY, training={"epochs": 400}, sweep={"select": ["best", "last"]})
    best, last = tables["summary"].itertuples()
    min_epochs = tables["runs"].groupby("select")["epochs_trained"].min()
    assert min_epochs["last"] == 400 > min_epochs["best"]
    assert last.train_rmse_mean < best.train_rmse_mean / 3
    assert last.rmse_mean > 1.2 * best.rmse_mean


def test_select_last_paper_protocol_reports_last_epoch_not_oracle(project):
    training = {"epochs": 400, "optimizer": "adamw", "select": "last"}
    tables = project.compute_tables(**OVERFITTING_STUDY, protocol="paper", training=training)
    assert tables["summary"]["rmse_mean"].item() == pytest.approx(tables["runs"]["test_rmse"].mean())
    assert tables["runs"]["oracle_rmse"].mean() < 0.8 * tables["runs"]["test_rmse"].mean()
