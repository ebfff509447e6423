"""Trained bits and run keys stay the same until NUMERICS_VERSION is raised.

After raising it, run `PYTHONPATH=tests python tests/training/test_golden.py` to record the new version.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.stacks import make_stack

from netsize.engines import levenberg_marquardt
from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.cpu.compiler import get_target_processor
from netsize.engines.cuda.engine import CudaEngine
from netsize.engines.devices import list_visible_devices
from netsize.engines.torch import reference
from netsize.engines.torch.batched import BatchedEngine
from netsize.nn.architecture import Architecture
from netsize.nn.losses import CROSS_ENTROPY
from netsize.nn.tasks import infer_task
from netsize.nn.training_config import TrainingConfig
from netsize.training.run_config import NUMERICS_VERSION, RunConfig
from netsize.training.trainer import Trainer
from netsize.utils.hardware import get_processor_name

GOLDEN_FILE = Path(__file__).with_name(f"golden-{NUMERICS_VERSION}.json")
FAMILIES = {
    "adamw": {"learning_rate": [0.01, 0.03]},
    "early stopping": {"learning_rate": 0.5, "schedule": "constant", "patience": 0.1, "epochs": 16},
    "sgd": {"optimizer": "sgd", "init": "he", "schedule": "step", "step_every": 2},
    "momentum": {"optimizer": "sgd", "momentum": 0.9, "schedule": "constant"},
    "near_identity": {"output_bias": False, "weight_decay": 0},
    "own optimizer": {"optimizer": "torch.optim:RMSprop"},
    "lm": {"optimizer": "lm", "init": "fan_in", "activation": "tanh"},
    **{activation: {"activation": activation} for activation in ("silu", "tanh", "gelu", "leaky_relu")},
    "skip": {"skip": True},
    "cross-entropy": {},
    "several targets": {},
}
OUTPUT_LAYERS = {"cross-entropy": {"output_count": 3, "loss": CROSS_ENTROPY}, "several targets": {"output_count": 3}}
SINGLE_ENGINE_FAMILIES = {"own optimizer": "torch", "lm": "lm"}
CASES = [
    f"{engine}, {family}"
    for engine in ("cpu", "batched", "torch")
    for family in FAMILIES
    if family not in SINGLE_ENGINE_FAMILIES
]
CASES += [f"{engine}, {family}" for family, engine in SINGLE_ENGINE_FAMILIES.items()]
PLATFORM = f"{get_processor_name()}, torch {torch.__version__}, NumPy {np.__version__}"


def create_engine(name):
    if name == "batched":
        return BatchedEngine("cpu", "CPU")
    return {"cpu": cpu_engine, "lm": levenberg_marquardt, "torch": reference}[name]


def train_case(case, engine=None):
    engine_name, family = case.split(", ")
    config = TrainingConfig(**{"epochs": 3, "batch_size": 6} | FAMILIES[family])
    output_layer = OUTPUT_LAYERS.get(family, {})
    architecture = Architecture(2, 3, 2, activation=config.activation, skip=config.skip, **output_layer)
    stack, _ = make_stack(architecture, config, 1, (11, 4, 3))
    initializer = "near_identity" if family == "near_identity" else "recipe"
    trainer = Trainer.initialize_state(architecture, config, stack.splits, [7], initializer)
    trainer.run_training(engine or create_engine(engine_name))
    outcomes, weights = trainer.compute_results(infer_task(architecture))
    bits = hashlib.sha256(weights.tobytes() + trainer.loss_history.tobytes()).hexdigest()[:16]
    return {"bits": bits, "test_error": outcomes["test_rmse"].item(), "epochs": outcomes["epochs_trained"].item()}


def compute_keys():
    return {family: RunConfig(TrainingConfig(**options), "auto").key for family, options in FAMILIES.items()}


@pytest.mark.parametrize("case", CASES)
def test_training_same_numerics_version_gives_golden_bits(case):
    golden = json.loads(GOLDEN_FILE.read_text())
    actual = train_case(case)
    assert actual["test_error"] == pytest.approx(golden[case]["test_error"], rel=1e-3)
    # The CPU engine rounds identically on any processor with fused multiply-add. Libraries select code by processor.
    processor = get_target_processor()
    lacks_fma = processor.is_x86 and processor.lane_count == 4
    if golden["platform"] == PLATFORM or (case.startswith("cpu") and not lacks_fma):
        assert actual["bits"] == golden[case]["bits"], "raise NUMERICS_VERSION; see this module's docstring"


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("cpu")])
def test_gpu_kernel_each_family_matches_cpu_bits(driver, case):
    assert train_case(case, CudaEngine(list_visible_devices()[0])) == train_case(case)


def test_run_config_each_family_keeps_golden_key():
    assert compute_keys() == json.loads(GOLDEN_FILE.read_text())["keys"], "add the new option to OMITTED_KEY_VALUES"


def test_run_config_explicit_default_gives_same_key():
    default = RunConfig(TrainingConfig(), "auto")
    assert default.key == RunConfig(TrainingConfig(batch_size=32), "auto").key
    assert default.serialized["batch_size"] == 32
    assert default.key != RunConfig(TrainingConfig(), "auto", initializer="near_identity").key


if __name__ == "__main__":
    results = {case: train_case(case) for case in CASES}
    with GOLDEN_FILE.open("x") as file:  # a version is recorded once
        json.dump({"platform": PLATFORM, "keys": compute_keys()} | results, file, indent=1)
