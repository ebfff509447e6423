"""The examples of docs/snakemake.md."""

import re
import sys
from pathlib import Path

import pytest
from helpers.projects import read_doc_examples, write_csv

import netsize

[STUDY] = read_doc_examples("snakemake.md", "yaml")
USER_RULE, MODULE_SNAKEFILE = read_doc_examples("snakemake.md", "snakemake")
INIT_COMMAND, RUN_COMMAND, REPORT_COMMAND, MODULE_COMMAND = (
    [sys.executable, "-m", *line.split()] for line in read_doc_examples("snakemake.md", "sh")
)


@pytest.mark.slow
def test_project_runs_user_rule_and_writes_snakemake_report(project):
    Path("study.yaml").write_text(STUDY)
    project.run_command(INIT_COMMAND)
    with Path("Snakefile").open("a") as snakefile:
        snakefile.write(f"\n\n{USER_RULE}")
    project.run_command(RUN_COMMAND)
    expected_lines = Path("results/small/tables/runs.csv").read_text().splitlines()[:3]
    assert Path("first_runs.csv").read_text().splitlines() == expected_lines

    project.run_command(REPORT_COMMAND)
    page = Path("snakemake-report.html").read_text()
    captions = dict(re.findall(r'"filename": "([^"]+)".*?"caption": "(.*?)"', page))
    assert {path.name for path in Path("results/small/figures").glob("*.png")} | {"runs.csv"} <= captions.keys()
    assert all(captions.values())


@pytest.mark.parametrize("prefix", ["nets", ""])
@pytest.mark.slow
def test_module_writes_results_under_prefix(project, prefix):
    Path("study.yaml").write_text(STUDY)
    snakefile = MODULE_SNAKEFILE if prefix else MODULE_SNAKEFILE.replace('    prefix:\n        "nets"\n', "")
    Path("Snakefile").write_text(snakefile)
    project.run_command(MODULE_COMMAND)
    assert Path(prefix, "results/small/report.html").exists()
    assert Path("results").exists() != bool(prefix)
    assert "Nothing to be done" in project.run_command(MODULE_COMMAND)

    Path("study.yaml").write_text(STUDY.replace("seeds: 2", "seeds: 3"))
    project.run_command([*MODULE_COMMAND, "sizes_tables"])
    assert len(Path(prefix, "results/small/tables/runs.csv").read_text().splitlines()) == 1 + 6


@pytest.mark.slow
def test_module_with_answer_writes_model_under_prefix(project):
    write_csv("mine.csv")
    project.write_study(datasets=[{"name": "mine", "path": "mine.csv", "target": "y"}], sizes=["all"], answer={})
    Path("Snakefile").write_text(MODULE_SNAKEFILE)
    project.run_command(MODULE_COMMAND)
    results = netsize.load("nets/results/tiny")
    assert results.tables["answer"]["bytes"][0] == results.model.bytes
    assert not Path("results").exists()
