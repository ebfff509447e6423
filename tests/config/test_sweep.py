"""The `sweep` key, compared with studies that each set one of its values."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers.projects import TINY_STUDY, write_csv
from scipy import stats

import netsize
from netsize.config.loading import parse_study
from netsize.exceptions import UserError
from netsize.grid.sweeps import get_errors_along_key, select_shown_variants
from netsize.stats.metric_columns import strip_metric_names
from netsize.workflow.preflight import open_study

SYNTHETIC_DATASET = TINY_STUDY["datasets"][0]
TABLE_DATASET = {"name": "mine", "path": "mine.csv", "target": "y"}
SWEEP = {"weight_decay": [0, "3e-1"], "inputs": [1, 2]}
COMPARED_COLUMNS = {
    "runs": ["width", "depth", "seed", "best_epoch", "validation_rmse", "test_rmse"],
    "summary": ["width", "rmse_mean", "rmse_low"],
}


@pytest.mark.slow
def test_sweep_each_combination_matches_separate_study(project):
    tables = project.compute_tables(sweep=SWEEP)
    assert len(tables["runs"]) == tables["runs"]["test_rmse"].nunique() == 4 * 12
    for weight_decay, input_count in product([0, 0.3], [1, 2]):
        datasets = [SYNTHETIC_DATASET | {"inputs": input_count}]
        training = {"epochs": 4, "weight_decay": weight_decay}
        expected_tables = project.compute_tables(name="separate", datasets=datasets, training=training)
        for name, columns in COMPARED_COLUMNS.items():
            rows = tables[name].query(f"weight_decay == {weight_decay} and inputs == {input_count}")
            actual = rows[columns].reset_index(drop=True)
            pd.testing.assert_frame_equal(actual, expected_tables[name][columns], check_exact=True)


def test_sweep_new_value_trains_only_new_runs(project):
    project.compute_tables(training={"epochs": 4, "weight_decay": 0.3}, datasets=[SYNTHETIC_DATASET | {"inputs": 2}])
    project.compute_tables(sweep=SWEEP)
    assert project.count_stored_runs() == 4 * 12
    project.compute_tables(sweep={"inputs": [4, 1, 2], "weight_decay": [0, 0.1, 0.3]})
    assert project.count_stored_runs() == 9 * 12


def test_sweep_comparisons_vary_one_key_and_pair_seeds(project):
    tables = project.compute_tables(sweep={"init": ["he", "active"], "noise": [0.1, 1]}, depths=[1], widths=[4])
    errors = tables["runs"].groupby(["init", "noise"])["test_rmse"].apply(list)
    comparisons = tables["comparisons"]
    expected_rows = [["init", "he", "active"]] * 2 + [["noise", "0.1", "1"]] * 2
    assert comparisons[["axis", "first", "second"]].to_numpy().tolist() == expected_rows
    pairs = [(("he", noise), ("active", noise)) for noise in (0.1, 1)]
    pairs += [((init, 0.1), (init, 1)) for init in ("he", "active")]
    expected_p_values = [stats.ttest_rel(errors[first], errors[second]).pvalue for first, second in pairs]
    np.testing.assert_allclose(comparisons["p"], expected_p_values)


def test_sweep_optimizer_and_rate_shows_best_rate_of_each_optimizer(project):
    sweep = {"optimizer": ["adamw", "sgd"], "learning_rate": [1e-4, 0.03, 0.5]}
    summary = project.compute_tables(sweep=sweep, widths=[8], depths=[1], training={"epochs": 100})["summary"]
    best_rows = summary.loc[summary.groupby("optimizer")["validation_rmse_mean"].idxmin()]
    generic_summary = strip_metric_names(summary)
    variants = list(select_shown_variants(project.study, generic_summary))
    assert [recipe for _, recipe in variants] == list(best_rows["recipe"])
    assert best_rows["learning_rate"].nunique() == 2
    errors = get_errors_along_key(project.study, generic_summary, variants[0], "optimizer")
    assert list(errors["error_mean"]) == list(best_rows["rmse_mean"])


@pytest.mark.slow
def test_results_net_swept_values_select_run(project):
    dataset = {"name": "wave", "function": "sine", "inputs": 1, "test_rows": 20}
    sweep = {"parameters.frequency": [0.5, 2], "box": [[0, 1], [-1, 1]], "patience": [None, 0.5]}
    project.write_study(datasets=[dataset], sweep=sweep, widths=[3], depths=[1], seeds=1, job_per=[])
    project.run_snakemake("--", "tables")
    results = netsize.load(project.output_directory)
    runs = project.read_table()
    run = runs[(runs["parameters.frequency"] == 2) & (runs["box"] == "[-1.0, 1.0]") & runs["patience"].isna()].iloc[0]
    net = results.net(dataset="wave", box=[-1, 1], patience=None, **{"parameters.frequency": np.int64(2)})
    assert net.weights.tolist() == results.net(dataset=run["dataset"], recipe=run["recipe"]).weights.tolist()
    assert net.weights.tolist() != results.net(box=[0, 1], patience=0.5, **{"parameters.frequency": 2}).weights.tolist()
    with pytest.raises(UserError, match=r"2 nets match. Give parameters.frequency \(0.5, 2\)"):
        results.net(box=[0, 1], patience="5e-1")


def test_variant_name_unsafe_values_give_distinct_file_names():
    sweep = {"target": ["y", "Y", "../a b", "x" * 99]}
    study = parse_study(TINY_STUDY | {"datasets": [TABLE_DATASET], "sweep": sweep})
    assert len({name.lower() for name in study.datasets_by_name if re.fullmatch(r"mine-\w{1,59}", name)}) == 4


@pytest.mark.parametrize(
    ("sweep", "overrides", "expected_phrase"),
    [
        ({"weight_decy": [0]}, {}, "Did you mean 'weight_decay'"),
        ({"zzz": [0]}, {}, "'zzz' is not a training or dataset key"),
        ({"width": [3]}, {}, "List its values under `widths`"),
        ({"parameters": [{"a": 1}]}, {}, "`parameters.frequency`"),
        ({"batch_size": [8, 0]}, {}, "sweep.batch_size[1]: this must be an integer of at least 1, or all, not 0"),
        ({"batch_size": ["full"]}, {}, "or all, not 'full'"),
        ({"batch_size": [True]}, {}, "or all, not True"),
        ({"batch_size": []}, {}, "List from 1 to 32"),
        ({"learning_rate": [[0.1, 0.2]]}, {}, "a single number"),
        ({"learning_rate": [0.01, "1e-2"]}, {}, "0.01 more than once"),
        ({"optimizer": ["sgd", "SGD"]}, {}, "sgd more than once"),
        ({"momentum": [0, 0.9]}, {}, "with momentum = 0.9, training: momentum is a setting of sgd"),
        (
            {"inputs": [1, 2]},
            {"datasets": [SYNTHETIC_DATASET, TABLE_DATASET]},
            "dataset mine: inputs does not apply to a table",
        ),
        ({"inputs": [5, 2]}, {"datasets": [SYNTHETIC_DATASET | {"function": "friedman"}]}, "needs `inputs: 5` or more"),
        ({key: list(range(1, 12)) for key in ("inputs", "epochs", "batch_size")}, {}, "1,331 combinations"),
        ({"init": ["he"]}, {"recipes": {"a": {"init": "he"}}}, "recipes.a sets init too"),
        ({"init": ["he"]}, {"datasets": [TABLE_DATASET], "answer": {}}, "cannot be combined with `answer`"),
        ({"select": ["last"]}, {"training": {"patience": 0.2}}, "Remove patience"),
    ],
)
def test_open_study_invalid_sweep_raises_before_any_job(project, sweep, overrides, expected_phrase):
    write_csv("mine.csv")
    with pytest.raises(UserError) as error:
        open_study(TINY_STUDY | overrides | {"sweep": sweep})
    assert expected_phrase in str(error.value)
    assert len(str(error.value)) < 170
    assert not (project.directory / "results").exists()
