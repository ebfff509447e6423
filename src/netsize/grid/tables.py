"""Build all result tables of a grid study."""

from collections.abc import Iterable, Mapping

import pandas as pd

from netsize.config.schema import Study
from netsize.data.dataset import DatasetInfo
from netsize.grid.claims import judge_claims
from netsize.grid.collect import collect_runs
from netsize.grid.comparisons import compare_grid_points, compare_with_baselines
from netsize.grid.failures import mark_worse_than_constant, mask_early_divergence
from netsize.grid.generalization_gap import build_gap_tables
from netsize.grid.job_output import JobOutput
from netsize.grid.outputs import has_scaling_law
from netsize.grid.published import compare_with_published
from netsize.grid.scaling import build_scaling_tables, fit_floors
from netsize.grid.summary import (
    POINT_KEY,
    find_failed_seeds,
    get_score_column,
    pivot_seeds,
    restrict_oracle_to_last_epoch,
    select_depths,
    summarize_architectures,
    summarize_baselines,
    summarize_histories,
    summarize_widths,
)
from netsize.grid.sweeps import add_swept_columns
from netsize.stats.metric_columns import Tables, apply_metric_names, strip_all_metric_names


def build_tables(
    study: Study, infos: Mapping[str, DatasetInfo], outputs: Iterable[JobOutput], baseline_tables: Tables
) -> Tables:
    """Return the tables by name, from the jobs' `outputs` and the baseline fits of each dataset."""
    runs, histories = collect_runs(study, infos, outputs)
    baseline_runs = pd.concat(strip_all_metric_names(baseline_tables), names=["dataset"]).reset_index("dataset")
    baselines = summarize_baselines(study, infos, baseline_runs)
    runs["status"] = mark_worse_than_constant(study, infos, restrict_oracle_to_last_epoch(study, runs), baseline_runs)
    scored_runs = mask_early_divergence(study, infos, restrict_oracle_to_last_epoch(study, runs), baselines)
    selected_runs = select_depths(study, scored_runs)
    scores = pivot_seeds(selected_runs, POINT_KEY, get_score_column(study))
    failed_seeds = find_failed_seeds(study, selected_runs)
    summary = summarize_widths(study, infos, scored_runs, selected_runs)
    floor_points = summary[summary["seeds_failed"] == 0] if "error_falls" in study.claims else summary[:0]
    tables = {
        "runs": runs,
        "summary": summary,
        "baselines": baselines,
        "baseline_comparisons": compare_with_baselines(study, infos, scores, failed_seeds, baseline_runs),
        "grid": summarize_architectures(study, infos, scored_runs),
        "curves": summarize_histories(selected_runs, histories),
        "devices": runs.groupby(["engine", "device"], observed=True).size().reset_index(name="nets"),
        "claims": judge_claims(study, infos, scores, failed_seeds),
        "published": compare_with_published(study, infos, summary),
        "floors": fit_floors(floor_points, study.confidence),
    }
    if study.generalisation_gap:
        tables |= build_gap_tables(study, infos, runs, study.generalisation_gap)
    if has_scaling_law(study):
        tables |= build_scaling_tables(study, infos, scored_runs)
    tables = {name: add_swept_columns(study, table) for name, table in tables.items()}
    tables["comparisons"] = compare_grid_points(study, infos, scores, failed_seeds)
    metrics = {name: info.task.metric for name, info in infos.items()}
    return {name: apply_metric_names(table, metrics) for name, table in tables.items()}
