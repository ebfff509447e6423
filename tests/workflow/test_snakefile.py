"""The Snakefile, run directly and through `netsize run`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.projects import REPOSITORY_ROOT


@pytest.mark.parametrize("program", ["snakemake", "netsize"])
def test_invalid_study_prints_one_line_and_starts_no_job(project, program):
    project.write_study(widhts=[3])
    if program == "snakemake":
        output = project.run_snakemake(expect_success=False)
    else:
        output = project.run_netsize("run", "study.yaml", expect_success=False)
    assert output.splitlines()[-1] == "netsize: unknown key 'widhts'. Did you mean 'widths'?"
    assert not project.output_directory.exists()


def test_snakefile_invalid_yaml_is_rejected(project):
    Path("study.yaml").write_text('{\n\t"name": "tiny"\n}')  # valid JSON, which Snakemake's parser accepts
    assert "study.yaml is not valid YAML" in project.run_snakemake(expect_success=False)


def test_snakefile_study_ignores_default_config_and_allows_job_per_net(project):
    Path("study.yaml").write_text(
        "{name: tiny, datasets: [{name: a, function: bowl}], seeds: 2, job_per: [dataset, width, depth, seed]}"
    )
    output = project.run_snakemake("--dry-run", "--quiet", "rules")
    assert re.search(r"^train +54$", output, re.MULTILINE)  # the schema's default 3 sizes, 3 widths and 3 depths


@pytest.mark.slow
def test_snakemake_starts_longest_jobs_first(project):
    project.write_study(widths=[8, "d", 40, "5d"], job_per=["width"])
    output = project.run_snakemake("--cores", "1", "--", "tables")
    assert re.findall(r"wildcards: job=w(\w+)-", output) == ["40", "5d", "8", "d"]


@pytest.mark.slow
def test_snakemake_interpreter_path_with_space_runs_jobs(project):
    environment_link = project.directory / "My Projects" / "venv"
    environment_link.parent.mkdir()
    environment_link.symlink_to(sys.prefix)
    interpreter = environment_link / Path(sys.executable).relative_to(sys.prefix)
    project.write_study()
    project.run_command([interpreter, *project.build_snakemake_command("--until", "generate")[1:]])
    assert len(list(project.output_directory.glob("work/generated/*.json"))) == 1


def test_training_job_imports_no_heavy_library():
    program = "import sys, netsize.workflow.stages.train, netsize.engines.cpu.engine; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=REPOSITORY_ROOT / "src", text=True).split()
    assert not {"torch", "pandas", "scipy", "seaborn", "openml", "numba"} & set(modules)
