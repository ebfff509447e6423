"""`netsize.run` and `netsize.run_study`, as docs/python.md and docs/own-table.md describe them."""

import errno
import gc
import os
import shutil
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers.projects import TINY_STUDY, write_csv
from threadpoolctl import threadpool_info
from typer.testing import CliRunner

import netsize
from netsize.cli.app import app
from netsize.search.search_result import SearchResult
from netsize.workflow import in_process
from netsize.workflow.session import is_running, lock_study

# It runs in a new interpreter, where `netsize.run` is the first to import scikit-learn and seaborn.
RUN_FRAME_PROGRAM = """
import gc, logging, os, signal, sys, warnings
import matplotlib, pandas as pd
from netsize import run

def get_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    logging_state = [[*logging.root.handlers], logging.root.level, warnings.showwarning]
    plot_state = [dict(dict.items(matplotlib.rcParams)), matplotlib.colors.to_rgb("b")]
    return [[*warnings.filters], dict(os.environ), [*sys.path], gc.get_threshold(), handlers, logging_state, plot_state]

def check_event(event, arguments):
    assert event != "os.chdir" and not (event == "subprocess.Popen" and arguments[0] == sys.executable), arguments

del pd.read_parquet
expected_state = get_state()
sys.addaudithook(check_event)
result = run(pd.read_csv("a.csv"), "y", out="out", budget=0.01, cores=1)
for actual, expected in zip(get_state(), expected_state):
    assert actual == expected, (actual, expected)
assert not {"netsize.cli", "snakemake", "torch"} & sys.modules.keys()
"""


def get_process_state():
    thread_limits = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    return [*warnings.filters], dict(os.environ), [*sys.path], gc.get_threshold(), thread_limits


def forbid_chdir(monkeypatch):
    monkeypatch.setattr(os, "chdir", lambda path: pytest.fail(f"chdir to {path}"))


@pytest.mark.slow
def test_run_frame_in_time_order_tests_on_last_rows(project, houses):
    target = houses.columns[-1]
    original_frame = houses.copy()
    result = netsize.run(houses, target=target, time="sold", budget=0.02, cores=1)
    assert houses.equals(original_frame)
    assert result.report.exists()
    assert result.folder.parent == project.directory / "results"
    assert result.tables["answer"]["folds"].eq(5).all()
    assert "later rows" in result.answer
    is_test_row = houses["sold"] >= houses["sold"].quantile(0.8, interpolation="higher")
    assert sorted(result.tables["predictions"]["target"]) == sorted(houses.loc[is_test_row, target])
    assert np.corrcoef(result.model.predict(houses), houses[target])[0, 1] > 0.7
    assert "<script>" not in result._repr_html_()


@pytest.mark.slow
def test_run_frame_stays_in_process_and_saved_study_gives_same_model(project):
    write_csv("a.csv", row_count=60)
    assert project.run_command([sys.executable, "-c", RUN_FRAME_PROGRAM]) == ""
    expected_model = Path("out/model.json").read_bytes()
    shutil.rmtree("out/work")
    Path("out/model.json").unlink()
    project.run_netsize("run", "out/study.yaml", "--cores", "1")
    assert Path("out/model.json").read_bytes() == expected_model
    assert not Path("out/logs/snakemake.log").exists()


@pytest.mark.slow
def test_run_interrupted_releases_lock_and_resumes(project, monkeypatch):
    def run_table():
        return netsize.run("a.csv", "y", out="out", budget=0.01, cores=1)

    def raise_full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_csv("a.csv", row_count=60)
    project.output_directory = Path("out")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SearchResult, "load", lambda *arguments: signal.raise_signal(signal.SIGINT))
        run_table()
    assert not is_running(Path("out"))
    assert not Path("out/model.json").exists()
    stored_files = {path: path.stat().st_mtime_ns for path in Path("out/work/search").iterdir()}
    assert stored_files

    with monkeypatch.context() as patch, pytest.raises(netsize.UserError, match="Free some disk space"):
        patch.setattr(in_process, "render_report", raise_full_disk)
        run_table()
    assert not Path("out/model.json").exists()
    assert all(path.stat().st_mtime_ns == time for path, time in stored_files.items())

    monkeypatch.delattr(in_process, "fit_answer")  # its tables are staged
    assert run_table().report.exists()


def test_run_locked_directory_raises_user_error(project):
    write_csv("a.csv")
    with lock_study(Path("out")), pytest.raises(netsize.UserError, match="another run is using"):
        netsize.run("a.csv", "y", out="out")


def test_run_invalid_frame_writes_no_files(project, houses):
    with pytest.raises(netsize.UserError, match="Provide at least 30"):
        netsize.run(houses.head(20), "area")
    assert not any(project.directory.iterdir())


@pytest.mark.slow
def test_run_concurrent_calls_return_their_own_results(project):
    """The two tables have the same default directory, and two calls use the same table."""
    frames = {}
    for offset in (0, 100):
        Path(str(offset)).mkdir()
        frames[offset] = write_csv(f"{offset}/data.csv", row_count=60)
        frames[offset]["y"] += offset
        frames[offset].to_csv(f"{offset}/data.csv", index=False)
    calls = [(0, 5000), (100, 5000), (0, 110)]
    run_table = netsize.run
    expected_state = get_process_state()
    with pytest.MonkeyPatch.context() as monkeypatch, ThreadPoolExecutor(len(calls)) as executor:
        forbid_chdir(monkeypatch)
        futures = [
            executor.submit(run_table, f"{offset}/data.csv", "y", max_bytes=max_bytes, budget=0.01, cores=1)
            for offset, max_bytes in calls
        ]
        results = [future.result() for future in futures]
    assert get_process_state() == expected_state
    assert results[0].folder == results[2].folder != results[1].folder
    assert results[0].model.bytes > 110 >= results[2].model.bytes
    for (offset, _), result in zip(calls, results, strict=True):
        assert result.model.predict(frames[offset]).mean() == pytest.approx(offset, abs=1)
        assert result.tables["answer"]["bytes"][0] == result.model.bytes
        assert f"{result.model.bytes:,} bytes" in " ".join(result.answer.split())


@pytest.mark.slow
def test_run_study_concurrent_calls_import_their_own_modules(project):
    offsets = (0, 100)
    study = TINY_STUDY | {"results": ".", "datasets": [{"name": "own", "function": "offset_function:f"}]}
    for offset in offsets:
        Path(str(offset)).mkdir()
        Path(f"{offset}/offset.txt").write_text(str(offset))
        Path(f"{offset}/offset_function.py").write_text(
            "import pathlib\ndef f(rows): return rows[:, 0] + int(pathlib.Path('offset.txt').read_text())"
        )
        Path(f"{offset}/study.yaml").write_text(yaml.safe_dump(study | {"figures": {"dpi": 30}}))
    run_study = netsize.run_study
    expected_state = get_process_state()
    with pytest.MonkeyPatch.context() as monkeypatch, ThreadPoolExecutor(len(offsets)) as executor:
        forbid_chdir(monkeypatch)
        results = list(executor.map(lambda offset: run_study(f"{offset}/study.yaml", cores=1), offsets))
    assert get_process_state() == expected_state
    assert "offset_function" not in sys.modules
    for offset, result in zip(offsets, results, strict=True):
        net = result.net(width="d", depth=1, seed=0)
        assert net.predict([[0.5, 0.5, 0.5]])[0] == pytest.approx(offset, abs=5)


def test_run_study_missing_table_raises_user_error(project):
    with pytest.raises(netsize.UserError, match=r"there is no file absent\.csv"):
        netsize.run_study(TINY_STUDY | {"datasets": [{"name": "a", "path": "absent.csv", "target": "y"}]})


@pytest.mark.parametrize("interface", ["python", "command"])
def test_run_duplicates_option_is_written_only_if_given(project, monkeypatch, interface):
    def stop_before_training(**arguments):
        raise netsize.UserError("stopped before training")

    def get_error_message(**options):
        if interface == "command":
            flags = [f"--{name}={value}" for name, value in options.items()]
            return str(CliRunner().invoke(app, ["run", "a.csv", "--target=y", "--out=out", *flags]).exception)
        with pytest.raises(netsize.UserError) as error:
            netsize.run("a.csv", "y", out="out", **options)
        return str(error.value)

    monkeypatch.setattr(in_process, "fit_answer", stop_before_training)
    write_csv("a.csv")
    assert "split.duplicates: this must be" in get_error_message(duplicates="apart")
    assert not Path("out").exists()
    for options, expected_split in (({}, None), ({"duplicates": "anywhere"}, {"duplicates": "anywhere"})):
        assert "stopped before training" in get_error_message(**options)
        assert yaml.safe_load(Path("out/study.yaml").read_bytes()).get("split") == expected_split
