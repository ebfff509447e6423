"""A user's code is tracked through the files that it reads, and called only when there are rows to generate."""

import json
import sys
from pathlib import Path

import pytest
from helpers.projects import TINY_STUDY

from netsize.data import synthetic
from netsize.exceptions import UserError
from netsize.utils.hashing import compute_digest, compute_source_digest
from netsize.utils.user_code import compute_code_digest
from netsize.workflow.preflight import open_study
from netsize.workflow.stages.data import write_prepared_dataset
from netsize.workflow.stages.experiments import run_experiment_job

DATASET = {"name": "own", "function": "sim_main:f"}
GRID_STUDY = TINY_STUDY | {"datasets": [DATASET]}
SMALL_CONFIG = {
    "sizes": 16,
    "trials": 2,
    "restarts": 2,
    "test_rows": 500,
    "outlier_trials": 2,
    "training": {"steps": 10},
}
EXPERIMENT_STUDY = {"name": "tiny", "experiments": {"consistency": SMALL_CONFIG | {"problems": [DATASET]}}}
SIMULATOR_SOURCE = """
import importlib, os, pathlib, sys
sys.path.append(os.path.abspath("lib"))
import sim_library
from sim_consts import HEIGHT
OFFSET = float(pathlib.Path("on_import.txt").read_text())

def f(rows):
    with open("calls.log", "a") as log:
        log.write("call ")
    pathlib.Path("scratch.txt").write_text(str(rows[0, 0]))
    os.system("echo $$ > from_a_program.txt")
    pathlib.Path("scratch.txt").read_text(), pathlib.Path("from_a_program.txt").read_text()
    if len(rows) > 100:
        from sim_parts.late import SCALE
        importlib.import_module("sim_" + "dynamic")
        return rows[:, 0] + (rows[:, 1] > 0.98) * HEIGHT * SCALE * float(pathlib.Path("rare.txt").read_text())
    return rows[:, 0] + OFFSET
"""
DEPENDENCIES = {
    "sim_consts.py": "HEIGHT = 1",
    "sim_parts/late.py": "from .deeper import SCALE; A = 1",
    "sim_parts/deeper.py": "SCALE = 1",
    "lib/sim_library.py": "A = 1",
    "sim_dynamic.py": "A = 1",
    "on_import.txt": "1",
    "rare.txt": "1",
}


def remove_simulator_modules():
    for name in [name for name in sys.modules if name.startswith("sim_")]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def _simulator(project, monkeypatch):
    for name, text in (DEPENDENCIES | {"sim_main.py": SIMULATOR_SOURCE}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(project.directory)
    yield
    remove_simulator_modules()


def get_tables_marker(study):
    return open_study(study).published_markers["tables"]


def run_generating_jobs(study):
    """Run the jobs that call the user's function, and return the marker that their results would get."""
    files = open_study(study)
    remove_simulator_modules()  # a real job starts in a new process
    for job_id, spec in files.experiment_jobs.items():
        run_experiment_job(json.dumps(spec), str(files.store.directory), files.work_directory / "measured" / job_id)
    for name in files.dataset_specs:
        write_prepared_dataset(files.serialize_dataset_spec(name), files.get_info_file(name))
    return files.published_markers["tables"]


@pytest.mark.parametrize("study", [GRID_STUDY, EXPERIMENT_STUDY], ids=["grid", "experiment"])
def test_open_study_detects_edited_dependency_without_calling_function(study):
    marker = run_generating_jobs(study)
    Path("sim_consts.py").write_text("HEIGHT = 1  # a comment")
    for name in ("calls.log", "scratch.txt", "from_a_program.txt"):
        Path(name).unlink()
    assert get_tables_marker(study) == marker
    assert not Path("calls.log").exists()
    for name, text in DEPENDENCIES.items():
        Path(name).write_text(text.replace("1", "22"))
        assert get_tables_marker(study) != marker, name
        Path(name).write_text(text)
    Path("rare.txt").write_text("22")
    assert marker != run_generating_jobs(study) == get_tables_marker(study)


def test_job_dependency_edited_during_run_raises_user_error(monkeypatch):
    generate_rows = synthetic.generate_rows

    def generate_and_touch(*arguments):
        rows = generate_rows(*arguments)
        Path("rare.txt").touch()
        return rows

    monkeypatch.setattr(synthetic, "generate_rows", generate_and_touch)
    with pytest.raises(UserError, match=r"rare\.txt changed during the run"):
        run_generating_jobs(GRID_STUDY)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(rows) return", "cannot load"),
        ("import numpy\ndef f(rows): return numpy.random.random(len(rows))", "same answer each time"),
    ],
)
def test_open_study_invalid_function_raises_user_error(source, message):
    Path("sim_main.py").write_text(source)
    with pytest.raises(UserError, match=message):
        open_study(GRID_STUDY)


def test_code_digest_without_user_imports_keeps_released_value():
    path = Path("sim_plain.py")
    path.write_text("import math\nclass Mine: pass")
    assert compute_code_digest("optimizer", "sim_plain:Mine") == compute_digest([compute_source_digest(path)])


def test_code_digest_changes_with_imported_module():
    Path("sim_step.py").write_text("class Mine:\n    def step(self):\n        from sim_consts import HEIGHT")
    old_digest = compute_code_digest("optimizer", "sim_step:Mine")
    Path("sim_consts.py").write_text("HEIGHT = 22")
    assert compute_code_digest("optimizer", "sim_step:Mine") != old_digest
