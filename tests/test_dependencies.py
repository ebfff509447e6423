"""`make lower-bounds` also runs these with the oldest libraries that pyproject.toml allows."""

import re
import tomllib

import onnx
import pytest
import yaml
from helpers.projects import REPOSITORY_ROOT, write_csv
from typer.main import get_command
from typer.testing import CliRunner

from netsize.cli.app import app

CONDA_NAMES = {"matplotlib-base": "matplotlib", "pytorch-cpu": "torch", "seaborn-base": "seaborn"}


@pytest.mark.parametrize("path", sorted((REPOSITORY_ROOT / "envs").glob("*.yaml")), ids=lambda path: path.stem)
def test_conda_environment_bounds_match_pyproject(path):
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    entries = yaml.safe_load(path.read_text())["dependencies"]
    listed = [line for entry in entries for line in (entry["pip"] if isinstance(entry, dict) else [entry])]
    requirements = {re.sub(r"^[\w-]+", lambda name: CONDA_NAMES.get(name[0], name[0]), line) for line in listed}
    assert requirements - {"python=3.11", "pip"} <= {
        *project["dependencies"],
        *project["optional-dependencies"]["torch"],
    }


@pytest.mark.parametrize("command", ["", *get_command(app).commands])
def test_command_help_prints_usage(command):
    result = CliRunner().invoke(app, [*command.split(), "--help"], catch_exceptions=False)
    assert result.exit_code == 0
    assert "Usage" in result.output


@pytest.mark.slow
def test_table_run_predict_and_export_succeed(project):
    row_count = len(write_csv("mine.csv"))
    project.run_netsize("run", "mine.csv", "--target", "y", "--out", "out", "--budget", "0.01")
    assert "<img" in (project.directory / "out" / "report.html").read_text()
    assert len(project.run_netsize("predict", "out", "mine.csv").splitlines()) == row_count + 1
    project.run_netsize("export", "out", "net.onnx")
    onnx.checker.check_model("net.onnx")
