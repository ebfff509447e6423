"""Whatever stops a run, the next run ends with the same bits."""

import os
import random
import resource
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers.projects import TINY_STUDY

from netsize.engines.cpu import engine
from netsize.exceptions import UserError
from netsize.training import archive, cost_model, job
from netsize.workflow.session import get_start_marker, lock_study

KILL_COUNT = int(os.environ.get("NETSIZE_TEST_KILLS", 3))
LONG_STUDY = {"sizes": [2000], "widths": [24], "depths": [3], "seeds": 8, "training": {"epochs": 256, "patience": None}}
RUN_TABLES_ARGUMENTS = ("run", "study.yaml", "--", "--", "tables")
# A sitecustomize module. Training blocks after an eighth of its epochs, so it cannot finish before the signal.
BLOCK_UNTIL_STOPPED = """
import time
from netsize.training.job import Job

def train_until_stopped(job, assignment, train=Job._train):
    def should_stop(fraction_done):
        while fraction_done > 0.1 and not assignment.should_stop(fraction_done):
            time.sleep(0.01)
        return assignment.should_stop(fraction_done)

    train(job, assignment._replace(should_stop=should_stop))

Job._train = train_until_stopped
"""


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.02)


def format_test_errors(runs):
    return [f"{error:.9g}" for error in runs["test_rmse"]]


def compute_reference_runs(project, study):
    """Return the table of runs of an uninterrupted run, from another output directory."""
    return project.compute_tables(**study, name="reference")["runs"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_run_stopped_by_signal_resumes_from_checkpoint(project, signal_number):
    project.write_study(**LONG_STUDY)
    Path("sitecustomize.py").write_text(BLOCK_UNTIL_STOPPED, encoding="utf-8")
    variables = {"PYTHONPATH": os.pathsep.join(map(str, [project.checkout / "src", project.directory]))}
    process = project.start_process(project.build_netsize_command(*RUN_TABLES_ARGUMENTS), env=variables)
    wait_until(project.is_training, process)
    os.killpg(process.pid, signal_number)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode
    while psutil.pid_exists(process.pid) or project.is_training():
        time.sleep(0.05)

    Path("sitecustomize.py").unlink()
    project.run_netsize(*RUN_TABLES_ARGUMENTS)
    assert "resuming 8 nets after epoch" in next(project.output_directory.glob("logs/train/*.log")).read_text()
    assert not any(project.output_directory.glob("store/checkpoints/*"))
    assert format_test_errors(project.read_table()) == format_test_errors(compute_reference_runs(project, LONG_STUDY))


@pytest.mark.slow
def test_run_random_kills_lose_no_finished_net(project):
    """Set NETSIZE_TEST_KILLS=50 for a longer test."""
    study = LONG_STUDY | {"seeds": 2, "depths": [1, 2, 3], "job_per": ["depth"], "training": {"epochs": 300}}
    project.write_study(**study)
    expected_errors = format_test_errors(compute_reference_runs(project, study))
    start_marker = get_start_marker(project.output_directory)
    rng = random.Random(0)
    kill_count = 0
    while kill_count < KILL_COUNT:
        start_marker.unlink(missing_ok=True)
        initial_run_count = project.count_stored_runs()
        process = project.start_process(project.build_netsize_command(*RUN_TABLES_ARGUMENTS))
        while process.poll() is None and not start_marker.exists():  # jobs start after the marker is written
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 2.5))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode in (0, -signal.SIGKILL)
        assert project.count_stored_runs() >= initial_run_count
        kill_count += process.returncode != 0
        if process.returncode == 0 or kill_count == KILL_COUNT:
            project.run_netsize(*RUN_TABLES_ARGUMENTS)
            assert format_test_errors(project.read_table()) == expected_errors
            assert project.count_stored_runs() == 6
            project.output_directory.rename(project.directory / f"done-{time.monotonic()}")


def test_job_crash_repeats_only_work_since_last_save(project, monkeypatch):
    study = {"seeds": 5, "training": {"epochs": 12, "patience": None}}
    expected_runs = compute_reference_runs(project, study)
    monkeypatch.setattr(job, "SAVE_SECONDS", 0)
    monkeypatch.setattr(cost_model, "get_callback_interval", lambda run_set, run_count: 3)
    monkeypatch.setattr(cost_model, "get_max_stack_runs", lambda run_set: 2)
    train_epochs = engine.train_epochs
    call_count = 0
    net_epoch_count = 0

    def train_or_crash(stack, state, epochs):
        nonlocal call_count, net_epoch_count
        call_count += 1
        if call_count % 7 == 0:
            raise MemoryError
        net_epoch_count += len(stack.splits) * len(epochs)
        return train_epochs(stack, state, epochs)

    monkeypatch.setattr(engine, "train_epochs", train_or_crash)
    for _ in range(20):
        with suppress(MemoryError):
            runs = project.compute_tables(**study)["runs"]
            break
    assert net_epoch_count == 20 * 12  # no epoch of any net ran twice
    assert runs.equals(expected_runs)


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:900] + b"?" + data[901:]]
)
def test_store_corrupt_file_is_trained_again(project, corrupt):
    expected_runs = project.compute_tables(job_per=["width"])["runs"]
    path = min(project.output_directory.glob("store/runs/*/n*.npz"))
    path.write_bytes(corrupt(path.read_bytes()))
    assert project.count_stored_runs() == 6
    assert project.compute_tables(job_per=["width"])["runs"].equals(expected_runs)
    assert project.count_stored_runs() == 12


@pytest.mark.slow
def test_run_full_disk_reports_error_and_resumes(project):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    study = {"seeds": 60, "sizes": [20], "datasets": [TINY_STUDY["datasets"][0] | {"test_rows": 5}]}
    expected_errors = format_test_errors(compute_reference_runs(project, study))
    project.write_study(**study)
    project.run_snakemake("--until", "check")
    assert "Free some disk space" in project.run_netsize(
        "run", "study.yaml", expect_success=False, preexec_fn=limit_file_size
    )
    assert "logs/train/bump-" in project.run_netsize("status", "study.yaml")
    project.run_and_count_trained_nets()
    assert format_test_errors(project.read_table()) == expected_errors


@pytest.mark.slow
def test_locked_study_is_refused_while_other_studies_run(project):
    other_names = ("one", "two")
    project.write_study()
    for name in other_names:
        project.write_study(f"{name}.yaml", name=name)
    with lock_study(project.output_directory):
        commands = [project.build_snakemake_command("--", "tables", file=f"{name}.yaml") for name in other_names]
        processes = list(map(project.start_process, commands))
        assert "another run is using" in project.run_netsize("run", "study.yaml", expect_success=False)
        assert "another run is using" in project.run_snakemake(expect_success=False)
    for process in processes:
        assert process.communicate()[0]
        assert process.returncode == 0
    assert len({Path(f"results/{name}/tables/runs.csv").read_text() for name in other_names}) == 1


def test_read_archive_newer_format_raises_user_error(tmp_path):
    archive.write_archive(tmp_path / "new.npz", {"format": archive.FORMAT_VERSION + 1})
    with pytest.raises(UserError, match="Upgrade netsize"):
        archive.read_archive(tmp_path / "new.npz")
