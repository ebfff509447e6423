"""`fit_table` as a library call: its stages, its stored search, and interruption."""

import json
import signal
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.models import build_table_study
from helpers.projects import write_csv

from netsize.config.fit_config import build_fit_config
from netsize.config.loading import parse_study
from netsize.data.prepare import prepare_dataset
from netsize.search import fit_table as fit_table_module
from netsize.search import net_training
from netsize.search.fit_table import fit_table

pytestmark = pytest.mark.usefixtures("project")


def prepare_arguments(search=True, **training_options):
    write_csv("t.csv", 120)
    study = parse_study(build_table_study("t.csv", "y", study={"training": training_options}))
    data = prepare_dataset(study.datasets[0], ["all"], [0], study.split)
    return data, build_fit_config(study, data.info, search)


def test_fit_table_stored_search_is_reused_and_gives_same_model(monkeypatch):
    data, config = prepare_arguments(optimizer="lm", epochs=5)
    search_file = Path("search.json")
    stages = []
    expected = fit_table(data, config, search_file=search_file, on_progress=stages.append)
    assert stages == ["search", "refit"]
    assert list(expected.tables) == ["candidates"]
    assert list(json.loads(search_file.read_text())) == ["models", "blend", "teacher_error"]

    monkeypatch.delattr(fit_table_module, "run_search")
    actual = fit_table(data, config, cores=2, search_file=search_file, evaluate=True, on_progress=stages.append)
    assert stages[2:] == ["search", "refit", "evaluate"]
    np.testing.assert_array_equal(actual.model.weights, expected.model.weights)
    pd.testing.assert_frame_equal(actual.tables["candidates"], expected.tables["candidates"])


def test_fit_table_fixed_architecture_returns_no_tables_and_rejects_evaluate():
    data, config = prepare_arguments(search=False, steps=20)
    model, tables = fit_table(data, config)
    assert (model.shape.width, model.shape.depth, tables) == (16, 1, {})
    with pytest.raises(ValueError, match="evaluate=True requires a search"):
        fit_table(data, config, evaluate=True)


def test_fit_table_sigint_stops_training_and_leaves_no_threads_or_files(monkeypatch):
    data, config = prepare_arguments(steps=20)
    temporary_directory = Path("temporary").absolute()
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    # Unless it is stopped, this trains for minutes.
    overrides = {"optimizer": "adamw", "steps": 50_000_000, "patience": None}
    config = replace(config, method=replace(config.method, uses_teacher=False, training_overrides=overrides))
    train_with_weights = net_training.train_with_weights
    interrupt_once = threading.Lock()

    def interrupt_and_train(*arguments):
        if interrupt_once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return train_with_weights(*arguments)

    monkeypatch.setattr(net_training, "train_with_weights", interrupt_and_train)
    threads_before = set(threading.enumerate())
    start_time = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        fit_table(data, config)
    assert time.monotonic() - start_time < 30
    assert set(threading.enumerate()) <= threads_before
    assert not list(temporary_directory.iterdir())
