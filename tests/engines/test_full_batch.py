"""`batch_size: all`, against a numeric batch size that holds every training row."""

import numpy as np
import pytest
from helpers.projects import TINY_STUDY
from helpers.stacks import make_stack, train_copy

from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.cuda.engine import CudaEngine
from netsize.engines.devices import list_visible_devices
from netsize.engines.torch import reference
from netsize.engines.torch.batched import BatchedEngine
from netsize.nn.architecture import Architecture
from netsize.nn.training_config import TrainingConfig
from netsize.planning.estimate import TimeEstimator
from netsize.training import cost_model
from netsize.workflow.inventory import Inventory, gather_dataset_infos
from netsize.workflow.preflight import open_study


@pytest.mark.parametrize("engine_name", ["cpu", "gpu", "torch", "batched"])
def test_engine_full_batch_equals_batch_of_all_rows(driver, engine_name):
    engines = {"cpu": cpu_engine, "torch": reference, "batched": BatchedEngine("cpu", "CPU", 1)}
    engine = engines.get(engine_name) or CudaEngine(list_visible_devices()[0])

    def train_with_batch_size(batch_size):
        config = TrainingConfig(batch_size=batch_size, epochs=2)
        return train_copy(engine, *make_stack(Architecture(2, 3, 1), config, 1, (41, 4, 3)))

    np.testing.assert_equal(train_with_batch_size("all"), train_with_batch_size(41))


def test_sweep_full_batch_uses_all_rows_at_each_size(project):
    study = {"sizes": [40, 60], "widths": [3], "depths": [1], "training": {"steps": 20}}
    runs = project.compute_tables(**study, sweep={"batch_size": [40, 60, "All"]})["runs"]
    errors = runs.groupby(["size", "batch_size"], sort=False)["test_rmse"].apply(list)
    assert errors[40, "all"] == errors[40, 40]
    assert errors[60, "all"] == errors[60, 60] != errors[60, 40]
    assert set(runs.loc[runs["batch_size"] == "all", "epochs"]) == {20}


def test_cost_model_full_batch_counts_every_row(project):
    def make_inventory(batch_size):
        training = {"optimizer": "sgd", "batch_size": batch_size}
        files = open_study(TINY_STUDY | {"sizes": [100_000], "widths": [3], "depths": [1], "training": training})
        return Inventory(files, gather_dataset_infos(files))

    full, numeric, small = (make_inventory(batch_size).grid_points[0].run_set for batch_size in ("all", 100_000, 32))
    full_seconds, numeric_seconds, small_seconds = map(cost_model.estimate_total_seconds, (full, numeric, small))
    assert full_seconds == numeric_seconds > 1000 * small_seconds
    assert cost_model.estimate_batch_bytes(full, 1) > 4 * 100_000 * 3 > cost_model.estimate_batch_bytes(small, 1)
    assert np.isfinite(TimeEstimator(make_inventory("all"), 2).calibrate_speed().estimate_seconds())
