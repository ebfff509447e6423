"""Results are replaced whole or not at all."""

import errno
import os
import shutil
import signal
import threading
from itertools import count
from pathlib import Path

import pytest
from helpers.models import QUICK_STUDY_OPTIONS, fit_quick_model
from helpers.projects import write_csv

import netsize
from netsize.utils import files
from netsize.workflow.manifest import RUN_FILES, read_manifest
from netsize.workflow.stages.publish import publish_stages

OUTPUT_DIRECTORY = Path("out")
# Each version has a table that the other lacks.
TABLE_NAMES = {1: ["tables/a.csv", "tables/old.csv", "model.json"], 2: ["tables/a.csv", "tables/new.csv", "model.json"]}
REPORT_NAMES = ["answer.txt", "report.html", "figures/a.png"]
# Runs in every process of a rerun, and injects the failure when the new report is partly written.
FAILURE_INJECTION = """
import errno, os, signal, sys

def inject_failure(event, arguments):
    if event == "open" and str(arguments[0]).endswith("answer.txt") and arguments[2] & os.O_WRONLY:
        if os.environ["FAILURE"] == "ENOSPC":
            raise OSError(errno.ENOSPC, "No space left on device")
        os.killpg(0, getattr(signal, os.environ["FAILURE"]))

sys.addaudithook(inject_failure)
"""


class SimulatedKill(BaseException):
    pass


def get_expected_files(version):
    return dict.fromkeys([*TABLE_NAMES[version], *REPORT_NAMES], f"version\n{version}\n".encode())


def publish_version(version, stages=("tables", "report")):
    names_by_stage = {"tables": TABLE_NAMES[version], "report": REPORT_NAMES}
    markers = []
    for stage in stages:
        staging_directory = OUTPUT_DIRECTORY / "work" / "staged" / f"{stage}-{version:016}"
        markers.append(staging_directory / "complete")
        for name in names_by_stage[stage]:
            (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / name).write_bytes(get_expected_files(version)[name])
    result_names = [name for stage in stages for name in names_by_stage[stage]]
    publish_stages(markers, result_names, OUTPUT_DIRECTORY / "work" / "markers" / markers[-1].parent.name)


def read_results(directory=OUTPUT_DIRECTORY):
    paths = [*directory.glob("tables/*"), *directory.glob("figures/*")]
    paths += [directory / name for name in ("model.json", "answer.txt", "report.html", ".netsize-study.json")]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths if path.exists()}


def simulate_kill(monkeypatch, operation_limit):
    """Make every rename and deletion fail after the first `operation_limit`."""
    operation_counter = count()

    def wrap_operation(operation):
        def run_operation(*arguments, **options):
            if next(operation_counter) >= operation_limit:
                raise SimulatedKill
            return operation(*arguments, **options)

        return run_operation

    for name in ("replace", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, wrap_operation(getattr(os, name)))


@pytest.fixture
def _published(project):
    publish_version(1)


@pytest.mark.usefixtures("project")
def test_publish_killed_at_any_operation_never_mixes_versions(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # it would take most of the time
    recovered_versions = []
    for operation_limit in count():
        shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
        publish_version(1)
        with monkeypatch.context() as patch:
            simulate_kill(patch, operation_limit)
            try:
                publish_version(2)
                break
            except SimulatedKill:
                pass
        remaining_files = read_results()
        assert "model.json" in remaining_files and len(set(remaining_files.values())) == 1
        version = netsize.load(OUTPUT_DIRECTORY).tables["a"]["version"].item()
        assert read_results() == get_expected_files(version)
        assert read_manifest(OUTPUT_DIRECTORY) - RUN_FILES == get_expected_files(version).keys()
        assert all(marker.name.endswith(str(version)) for marker in OUTPUT_DIRECTORY.glob("work/markers/*"))
        recovered_versions.append(version)
        publish_version(2)
        assert read_results() == get_expected_files(2)
    assert recovered_versions == sorted(recovered_versions) and set(recovered_versions) == {1, 2}


@pytest.mark.usefixtures("_published")
def test_publish_full_disk_keeps_old_results(monkeypatch):
    copy_file = shutil.copyfile

    def copy_until_full(source, destination):
        if source.name == "report.html":
            raise OSError(errno.ENOSPC, "No space left on device")
        copy_file(source, destination)

    monkeypatch.setattr(shutil, "copyfile", copy_until_full)
    with pytest.raises(OSError, match="No space"):
        publish_version(2)
    assert read_results() == get_expected_files(1)
    assert [path.name for path in OUTPUT_DIRECTORY.glob(".*")] == [".netsize-files"]


@pytest.mark.usefixtures("_published")
def test_publish_keyboard_interrupt_completes_transaction(monkeypatch):
    replace = os.replace

    def interrupt_and_replace(source, destination):
        if source != destination and Path(destination) == OUTPUT_DIRECTORY / "model.json":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        replace(source, destination)

    threads_before = set(threading.enumerate())
    monkeypatch.setattr(os, "replace", interrupt_and_replace)
    with pytest.raises(KeyboardInterrupt):
        publish_version(2)
    for thread in set(threading.enumerate()) - threads_before:  # as the interpreter does before it exits
        thread.join()
    assert read_results() == get_expected_files(2)


@pytest.mark.usefixtures("_published")
def test_publish_file_open_on_windows_keeps_old_results(monkeypatch):
    replace = os.replace

    def replace_unless_open(source, destination):
        if OUTPUT_DIRECTORY / "tables/a.csv" in (source, destination):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_unless_open)
    monkeypatch.setattr(files, "REPLACE_RETRY_DELAYS", [0])
    with pytest.raises(netsize.UserError, match=r"a\.csv\. Close any program"):
        publish_version(2)
    assert read_results() == get_expected_files(1)


@pytest.mark.usefixtures("_published")
def test_publish_user_file_created_during_run_is_not_overwritten():
    (OUTPUT_DIRECTORY / "tables/new.csv").write_bytes(b"mine")
    with pytest.raises(netsize.UserError, match=r"new\.csv, which it did not write"):
        publish_version(2)
    assert read_results() == get_expected_files(1) | {"tables/new.csv": b"mine"}


@pytest.mark.usefixtures("_published")
def test_publish_tables_only_removes_report_of_other_tables():
    publish_version(1, stages=["tables"])
    assert read_results() == get_expected_files(1)
    publish_version(2, stages=["tables"])
    assert read_results() == {name: get_expected_files(2)[name] for name in TABLE_NAMES[2]}


@pytest.mark.usefixtures("_published")
def test_result_is_unchanged_by_later_run():
    write_csv("a.csv")
    model, _ = fit_quick_model("a.csv", "y")
    model.save(OUTPUT_DIRECTORY / "model.json")
    result = netsize.load(OUTPUT_DIRECTORY)
    publish_version(2)
    assert result.answer == "version\n1\n" and result.tables.keys() == {"a", "old"}
    assert result.model.weights.tolist() == model.weights.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("route", ["table", "grid"])
def test_rerun_interrupted_keeps_old_results(project, route):
    """`netsize run` runs a table in its own process, and a grid with Snakemake."""
    if route == "table":
        write_csv("a.csv", row_count=60)
        study = QUICK_STUDY_OPTIONS | {
            "datasets": [{"name": "a", "path": "a.csv", "target": "y"}],
            "sizes": ["all"],
            "answer": {},
        }
        command = project.build_netsize_command("run", "study.yaml", "--cores", "1")
    else:
        study = {"figures": {"dpi": 30}}
        command = project.build_snakemake_command()
    project.write_study(**study)
    project.run_command(command)
    old_results = read_results(project.output_directory)
    Path("sitecustomize.py").write_text(FAILURE_INJECTION)
    python_path = os.pathsep.join([str(project.directory), str(project.checkout / "src")])
    project.write_study(**study, training={"epochs": 7, "learning_rate": 0.003})
    for failure in ("SIGKILL", "SIGINT", "ENOSPC"):
        process = project.start_process(command, env={"FAILURE": failure, "PYTHONPATH": python_path})
        output = process.communicate()[0]
        assert process.returncode and ("No space left" in output) == (failure == "ENOSPC"), output
        assert read_results(project.output_directory) == old_results
    assert "not present when the DAG was created" not in project.run_command(command)
    new_results = read_results(project.output_directory)
    assert new_results.keys() == old_results.keys() and new_results["answer.txt"] != old_results["answer.txt"]

    (project.output_directory / "report.html").unlink()
    project.run_snakemake()
    assert read_results(project.output_directory) == new_results
