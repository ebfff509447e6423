"""Stopping and resuming a job, and jobs without torch."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.stacks import make_stack

from netsize.engines.cpu import engine
from netsize.exceptions import StoppedError, UserError
from netsize.nn.architecture import Architecture
from netsize.nn.training_config import TrainingConfig
from netsize.preprocessing.scaling import Split
from netsize.training.archive import read_archive
from netsize.training.job import train_with_weights
from netsize.training.run_config import RunConfig
from netsize.training.run_set import RunSet
from netsize.training.run_store import RunStore
from netsize.utils import optional

CONFIG = TrainingConfig(epochs=16, batch_size=6)


def make_run_set(engine_name="cpu", row_count=11):
    architecture = Architecture(2, 3, 2)
    [split] = make_stack(architecture, CONFIG, 1, (row_count, 4, 3))[0].splits
    return RunSet.from_split(RunConfig(CONFIG, engine_name), architecture, Split(*split[:3]), [0])


def test_job_stop_event_in_worker_thread_saves_resumable_checkpoint(tmp_path, monkeypatch):
    [expected] = train_with_weights([make_run_set()], RunStore(tmp_path / "uninterrupted"))
    store = RunStore(tmp_path / "interrupted")
    stop_event = threading.Event()
    train_epochs = engine.train_epochs
    epoch_ranges = []

    def train_and_request_stop(stack, state, epochs):
        stop_event.set()
        epoch_ranges.append(epochs)
        return train_epochs(stack, state, epochs)

    monkeypatch.setattr(engine, "train_epochs", train_and_request_stop)
    with ThreadPoolExecutor(1) as pool, pytest.raises(StoppedError):
        pool.submit(train_with_weights, [make_run_set()], store, stop_event).result()
    [checkpoint_path] = store.list_checkpoints()
    _, arrays = read_archive(checkpoint_path)
    assert set(arrays) == {"curves", "weights", "moments", "best_weights", "best_error", "optimizer_json"}

    [actual] = train_with_weights([make_run_set()], store)
    assert epoch_ranges == [range(2), range(2, 16)]
    np.testing.assert_array_equal(actual.weights, expected.weights)
    assert not store.list_checkpoints()


def test_job_torch_engine_without_torch_raises_before_any_training(tmp_path, monkeypatch):
    monkeypatch.setattr(optional, "find_spec", lambda name: None)
    monkeypatch.setattr(engine, "train_epochs", lambda *_: pytest.fail("a net was trained"))
    with pytest.raises(UserError, match=r"^`engine: torch` needs torch"):
        train_with_weights([make_run_set("cpu"), make_run_set("torch", row_count=12)], RunStore(tmp_path))


def test_run_config_user_optimizer_without_torch_raises(monkeypatch):
    monkeypatch.setattr(optional, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"^`optimizer: torch\.optim:Adam` needs torch"):
        RunConfig.from_training_config(TrainingConfig(optimizer="torch.optim:Adam"), "auto")
