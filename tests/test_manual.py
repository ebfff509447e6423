"""Every example of the README and the manual, run on a small table and with a small budget."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers.projects import REPOSITORY_ROOT, TINY_STUDY, read_doc_examples, write_csv

import netsize
from netsize.config.loading import parse_study

COLUMNS = "longitude latitude housing_median_age total_rooms total_bedrooms population households median_income"
HOUSE = [-122.23, 37.88, 41, 880, np.nan, 322, 126, 8.3252]  # as in the tutorial's C program
PAGES_WITH_OWN_TESTS = {"tutorial.md", "tutorial-study.md", "python.md", "export.md", "snakemake.md"}
OTHER_PAGES = sorted(
    path.name
    for path in (REPOSITORY_ROOT / "docs").glob("*.md")
    if path.name not in PAGES_WITH_OWN_TESTS and re.search(r"(?m)^```(sh|python)$", path.read_text())
)


@pytest.fixture
def housing(project):
    """Write synthetic tables with the columns of housing.csv."""
    rng = np.random.default_rng(0)
    numbers = np.nan_to_num(HOUSE, nan=129)
    houses = pd.DataFrame(numbers * rng.uniform(0.9, 1.1, (200, len(numbers))), columns=COLUMNS.split())
    houses["median_house_value"] = 40_000 * houses["median_income"] + rng.normal(0, 9000, len(houses))
    houses["ocean_proximity"] = rng.choice(["INLAND", "NEAR BAY", "<1H OCEAN"], len(houses))
    houses.to_csv("housing.csv", index=False)
    houses[:30].to_csv("new_houses.csv", index=False)


def run_shell(command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.check_output(command, shell=True, env=environment, text=True)


def run_page(page):
    """Run the page's shell and Python blocks in order, and return the commands' outputs and the Python namespace."""
    outputs = []
    namespace = {}
    text = (REPOSITORY_ROOT / "docs" / page).read_text()
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        else:
            outputs += [run_shell(line + " --budget 0.01" * ("--target" in line)) for line in code.splitlines()]
    return outputs, namespace


@pytest.mark.slow
def test_readme_commands_run(project):
    run_shell("netsize init .")
    write_csv("houses.csv", 60).rename(columns={"y": "price"}).to_csv("houses.csv", index=False)
    readme = (REPOSITORY_ROOT / "README.md").read_text()
    study_command, table_command = re.findall(r"\| `((?:snakemake|netsize) [^`]*)`", readme)
    assert "Model: " in run_shell(table_command)
    run_shell(study_command)
    assert len(pd.read_csv("results/default/tables/runs.csv")) == 1008
    assert Path("results/default/report.html").exists()


@pytest.mark.slow
def test_table_tutorial_c_program_matches_predict(housing):
    Path("main.c").write_text(*read_doc_examples("tutorial.md", "c"))
    outputs, namespace = run_page("tutorial.md")
    house = dict(zip(COLUMNS.split(), HOUSE, strict=True), ocean_proximity="NEAR BAY")
    with pytest.warns(UserWarning, match="missing cell"):
        assert float(outputs[-1]) == pytest.approx(namespace["model"].predict(house)[0], abs=1)
    assert pd.read_csv("predictions.csv").shape == (3, 3)


@pytest.mark.slow
def test_study_tutorial_prints_the_quoted_answer(project):
    Path("first.yaml").write_text(*read_doc_examples("tutorial-study.md", "yaml"))
    outputs, namespace = run_page("tutorial-study.md")
    [quoted_answer] = read_doc_examples("tutorial-study.md", "text")
    assert quoted_answer.split()[:20] == outputs[1].split()[:20]
    assert len(namespace["runs"]) == 144 + 48


@pytest.mark.slow
def test_python_guide_runs(housing):
    _, namespace = run_page("python.md")
    assert namespace["estimator"].score(namespace["X"], namespace["y"]) > 0.4
    assert namespace["weights"].shape == (2, 3)
    rows = namespace["data"].X_test
    np.testing.assert_array_equal(netsize.Model.load("net.json").predict(rows), namespace["net"].predict(rows))


@pytest.mark.slow
def test_export_guide_runs_and_quotes_the_header(housing):
    run_page("export.md")
    [declarations] = read_doc_examples("export.md", "c")
    for line in declarations.splitlines():
        assert line.partition(";")[0] in Path("net.h").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHER_PAGES)
def test_page_examples_run(housing, page):
    outputs, namespace = run_page(page)
    assert all(outputs)
    assert outputs or namespace


@pytest.mark.parametrize("fragment", read_doc_examples("study.md", "yaml"))
def test_study_reference_fragment_is_valid(fragment):
    keys = yaml.safe_load(fragment)
    assert keys.keys() <= parse_study(TINY_STUDY | keys).model_fields_set


def test_links_outside_the_manual_have_targets():
    """MkDocs checks those within it."""
    for page in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "benchmarks/README.md", "benchmarks/results.md"):
        path = REPOSITORY_ROOT / page
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
            target_path = path.parent / target if target else path
            assert target_path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target_path.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], page
