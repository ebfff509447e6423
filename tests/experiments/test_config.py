from pathlib import Path

import pytest
import yaml

from netsize.config.loading import read_yaml
from netsize.exceptions import UserError
from netsize.workflow.preflight import open_study

STUDIES = Path(__file__).parents[2] / "studies"


def open_experiments(experiments, **options):
    return open_study({"name": "test", "experiments": yaml.safe_load(experiments)} | options)


@pytest.mark.parametrize("name", ["counting", "coverage", "gap", "consistency", "width-threshold"])
def test_open_study_shipped_file_and_bare_name_create_jobs(name):
    key = name.replace("-", "_")
    for files in (open_study(read_yaml(STUDIES / f"{name}.yaml")), open_experiments(f"{key}:")):
        assert {part.partition("-")[0] for part in files.experiment_jobs} == {key}


@pytest.mark.parametrize(
    ("experiments", "message"),
    [
        ("{}", "name at least one of consistency, counting, coverage, dimension, gap, least_width, width_threshold"),
        ("width-threshold: {}", "Did you mean 'width_threshold'"),
        ("counting: {points: 20, hidden: 4}", "Lower points, inputs or hidden"),
        ("coverage: {functions: 100}", "must be odd"),
        ("coverage: {cases: {theorem: 4}}", r"cases\[0\].theorem"),
        ("coverage: {cases: {theorem: exact_tail, classifiers: network}}", "only for a finite class"),
        ("coverage: {cases: {theorem: 3, classifiers: independent}}", "Use `grid`"),
        ("coverage: {cases: {theorem: 1, classifiers: network, epsilon: 0.001}}", "Raise the network's epsilon"),
        ("gap: {bayes_errors: 0.5}", "less than 0.5"),
        ("gap: {sizes: 1000000, trials: 1000}", "Lower sizes"),
        ("consistency: {theta: 0.3}", "between 0.1 and 0.25"),
        ("consistency: {depth_power: 0.4}", "below 0.5"),
        ("consistency: {problems: [{name: a, bundled: diabetes}]}", "give a a `function`"),
        ("consistency: {problems: [{name: a, function: kink}, {name: a, function: sine}]}", "same name"),
        ("consistency: {problems: [{name: a, function: kinc}]}", "Did you mean 'kink'"),
        ("width_threshold: {training: {output_bias: true}}", "no output bias"),
        ("width_threshold: {training: {optimizer: 'torch.optim:RMSprop'}}", "own engines"),
        ("width_threshold: {training: {steps: 1000000000}, trials: 1000}", "Lower trials"),
    ],
)
def test_open_study_invalid_config_names_fix(experiments, message):
    with pytest.raises(UserError, match=message):
        open_experiments(experiments)


def test_open_study_grid_key_is_refused():
    with pytest.raises(UserError, match="seeds: this key applies only to `datasets`"):
        open_experiments("counting:", seeds=3)


def test_job_names_change_only_for_affected_jobs():
    before = set(open_experiments("consistency: {sizes: [32, 64]}").experiment_jobs)
    assert before < set(open_experiments("consistency: {sizes: [32, 64, 128]}").experiment_jobs)
    assert before.isdisjoint(open_experiments("consistency: {sizes: [32, 64], training: {steps: 10}}").experiment_jobs)


def test_marker_name_changes_with_user_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    markers = set()
    for factor in (2, 3):
        Path("own_problem.py").write_text(f"def f(rows):\n    return {factor} * rows[:, 0]\n")
        markers.add(
            open_experiments("consistency: {problems: [{name: own, function: 'own_problem:f'}]}").published_markers[
                "tables"
            ]
        )
    assert len(markers) == 2
