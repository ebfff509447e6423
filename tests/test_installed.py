"""netsize as users install it, in a new environment outside the checkout."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from helpers.projects import REPOSITORY_ROOT, write_csv

pytestmark = pytest.mark.skipif(
    not os.environ.get("NETSIZE_TEST_INSTALL"), reason="installing takes minutes; set NETSIZE_TEST_INSTALL=1"
)


def run_command(directory, *command):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    process = subprocess.run(list(map(str, command)), cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    """One environment for both sources, since installing the dependencies takes most of the time."""
    directory = tmp_path_factory.mktemp("environment")
    run_command(directory, sys.executable, "-m", "venv", ".")
    return directory / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_table_and_study(bin_directory, tmp_path, source):
    pip = bin_directory / "pip"
    netsize = bin_directory / "netsize"
    requirement = f"git+{REPOSITORY_ROOT.as_uri()}"
    if source == "wheel":
        run_command(tmp_path, pip, "wheel", "--no-deps", REPOSITORY_ROOT)
        [requirement] = tmp_path.glob("*.whl")
    run_command(tmp_path, pip, "uninstall", "--yes", "netsize")
    constraints_file = REPOSITORY_ROOT / "constraints.txt"
    run_command(tmp_path, pip, "install", "--no-compile", "--constraint", constraints_file, requirement)
    package_file = run_command(tmp_path, bin_directory / "python", "-c", "import netsize; print(netsize.__file__)")
    assert str(bin_directory.parent) in package_file

    row_count = len(write_csv(tmp_path / "mine.csv"))
    output = run_command(tmp_path, netsize, "run", "mine.csv", "--target", "y", "--out", "out", "--budget", "0.01")
    assert "Model: " in " ".join(output.split())
    assert (tmp_path / "out" / "report.html").exists()
    assert len(run_command(tmp_path, netsize, "predict", "out", "mine.csv").splitlines()) == row_count + 1
    run_command(tmp_path, netsize, "export", "out", "net.onnx")
    for options in ([], ["--int8"]):
        run_command(tmp_path, netsize, "export", "out", "net.c", *options)
        run_command(tmp_path, "gcc", "-DNET_SELF_CHECK_MAIN", "net.c", "-lm", "-o", "check")
        run_command(tmp_path, tmp_path / "check")

    run_command(tmp_path, netsize, "init", "lab")
    run_command(tmp_path / "lab", bin_directory / "snakemake", "--cores", "2", "--config", "seeds=2", "depths=[1]")
    assert pd.read_csv(tmp_path / "lab/results/default/tables/runs.csv")["test_rmse"].notna().all()
