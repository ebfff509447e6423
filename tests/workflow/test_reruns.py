"""Each change trains exactly the nets that it affects."""

import shutil
from pathlib import Path

import pytest
import yaml
from helpers.projects import TINY_STUDY, write_csv

TABLE_DATASET = {"name": "mine", "path": "mine.csv", "target": "y"}
FUNCTION_DATASET = {"name": "own", "function": "own:f", "test_rows": 50}
RENDER_RULES = {"render", "publish_results", "declare_results"}


def parse_executed_rules(output):
    rules = {line.split()[1].rstrip(":") for line in output.splitlines() if line.startswith(("rule ", "localrule "))}
    return rules - {"all"}


def replace_text(path, old_text, new_text):
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text))


@pytest.mark.slow
def test_rerun_after_change_without_numerical_effect_trains_nothing(project):
    project.copy_checkout()
    project.write_study(training={"epochs": 4, "batch_size": 16})
    project.run_snakemake()
    expected_runs = project.read_table_text()

    reordered_study = dict(reversed((TINY_STUDY | {"training": {"batch_size": 16, "epochs": 4}}).items()))
    Path("study.yaml").write_text("# a comment\n" + yaml.safe_dump(reordered_study, sort_keys=False))
    assert "Nothing to be done" in project.run_snakemake()

    project.write_study(**reordered_study, figures={"dpi": 50})
    assert parse_executed_rules(project.run_snakemake()) == RENDER_RULES
    replace_text(project.checkout / "src/netsize/nn/initializers.py", "OUTPUT_GAIN = ", "OUTPUT_GAIN = 1 * ")
    assert "render" in parse_executed_rules(project.run_snakemake("--dry-run"))
    assert project.run_and_count_trained_nets() == 0
    assert project.read_table_text() == expected_runs

    project.write_study(**reordered_study | {"job_per": ["width"]})
    assert project.run_and_count_trained_nets("--cores", "1") == 0
    assert project.read_table_text() == expected_runs


@pytest.mark.slow
def test_rerun_without_snakemake_metadata_updates_any_target(project):
    write_csv("{mine}.csv")
    dataset = TABLE_DATASET | {"path": "{mine}.csv"}
    study = {"datasets": [dataset], "sizes": ["all"], "answer": {}, "figures": {"dpi": 30}}
    Path("own.smk").write_text(
        f"include: {str(project.checkout / 'Snakefile')!r}\n"
        "rule copy:\n    input: 'results/tiny/tables/candidates.csv'\n    output: 'copy.csv'\n"
        "    shell: 'cp {input} {output}'"
    )

    def list_scheduled_rules(*arguments):
        shutil.rmtree(".snakemake")
        return parse_executed_rules(project.run_snakemake("-s", "own.smk", "--dry-run", *arguments))

    project.write_study(**study)
    project.run_snakemake("-s", "own.smk", "--", "all", "copy")
    project.write_study(**study | {"answer": {"tolerance": 0.5}})
    assert list_scheduled_rules("--", "results/tiny/model.json") == {"answer", *RENDER_RULES}
    project.write_study(**study, training={"epochs": 5})
    assert list_scheduled_rules("--until", "answer") == {"answer"}
    project.write_study(**study | {"figures": {"dpi": 40}})
    assert list_scheduled_rules("--", "results/tiny/figures/predictions.pdf") == RENDER_RULES
    project.write_study(**study)
    assert list_scheduled_rules("--", "all", "copy") == set()  # the dry runs changed nothing

    old_candidates = project.read_table_text("candidates")
    project.write_study(**study, training={"epochs": 4, "activation": "gelu"})
    project.run_snakemake("-s", "own.smk", "--", "copy")
    assert old_candidates != project.read_table_text("candidates") == Path("copy.csv").read_text()


@pytest.mark.slow
def test_rerun_after_resizing_grid_trains_only_new_nets(project):
    write_csv("mine.csv")
    project.write_study()
    assert project.run_and_count_trained_nets() == 12
    small_grid_runs = project.read_table_text()

    large_grid = {
        "seeds": 4,
        "widths": ["d", 6, "d+1"],
        "depths": [1, 2, 3],
        "sizes": [60, 70],
        "datasets": [*TINY_STUDY["datasets"], TABLE_DATASET],
    }
    project.write_study(**large_grid)
    assert project.run_and_count_trained_nets() == 4 * 3 * 3 * 2 * 2 - 12
    large_grid_runs = project.read_table_text()
    assert set(small_grid_runs.splitlines()) < set(large_grid_runs.splitlines())

    project.write_study()
    assert project.run_and_count_trained_nets() == 0
    assert project.read_table_text() == small_grid_runs
    assert "would delete 132 unused runs" in project.run_netsize("prune", "study.yaml")
    project.write_study(**large_grid, job_per=[])
    assert project.run_and_count_trained_nets() == 0
    assert project.read_table_text() == large_grid_runs

    project.write_study()
    project.run_netsize("prune", "study.yaml", "--yes")
    assert project.count_stored_runs() == 12
    assert project.run_and_count_trained_nets("--forcerun", "train") == 0
    assert project.read_table_text() == small_grid_runs


@pytest.mark.slow
def test_rerun_without_snakemake_metadata_detects_config_data_and_code_changes(project):
    project.copy_checkout()
    write_csv("mine.csv")
    function_file = Path("own.py")
    function_file.write_text("def f(rows): return rows[:, 0]\ndef unused(): return 1\n")
    datasets = [TABLE_DATASET, FUNCTION_DATASET]
    project.write_study(datasets=datasets, recipes={"a": {}, "b": {"epochs": 5}})
    assert project.run_and_count_trained_nets() == 48

    def rerun_study(expected_net_count, expected_reason=None):
        """Return "DATASET RECIPE" of the runs whose errors changed."""
        old_runs = project.read_table()
        shutil.rmtree(".snakemake")
        if expected_reason:
            plan_output = project.run_netsize("plan", "study.yaml")
            assert f"{expected_net_count} train again because {expected_reason}" in plan_output
        assert project.run_and_count_trained_nets() == expected_net_count
        changed_runs = old_runs[old_runs["validation_rmse"] != project.read_table()["validation_rmse"]]
        return set(changed_runs["dataset"] + " " + changed_runs["recipe"])

    project.write_study(datasets=datasets, recipes={"a": {}, "b": {"epochs": 9}})
    assert rerun_study(24, "epochs changed from 5 to 9") == {"mine b", "own b"}
    write_csv("mine.csv", seed=1)
    replace_text(function_file, "return 1", "return 22")
    assert rerun_study(24, "the data changed") == {"mine a", "mine b"}
    replace_text(function_file, "rows[:, 0]", "rows[:, 1] ** 2")
    assert rerun_study(24) == {"own a", "own b"}
    package_directory = project.checkout / "src" / "netsize"
    replace_text(package_directory / "nn/initializers.py", "OUTPUT_GAIN = ", "OUTPUT_GAIN = 2 * ")
    replace_text(package_directory / "training/run_config.py", "NUMERICS_VERSION = ", "NUMERICS_VERSION = 1 + ")
    assert len(rerun_study(48, "netsize's numerics changed")) == 4
