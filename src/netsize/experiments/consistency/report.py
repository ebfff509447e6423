"""The report on whether the truncated estimator's excess risk falls."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from netsize.experiments.consistency.config import ConsistencyConfig
from netsize.experiments.least_squares_text import describe_failed_fits, describe_fitting, describe_theory_mismatch
from netsize.experiments.plots import draw_line_with_band, draw_panels, set_log_sample_axis
from netsize.reporting.axes import GRAY, set_log_scale
from netsize.reporting.formatting import (
    ReportSummary,
    describe_infinite_variance,
    format_count,
    format_integer,
    format_number,
    format_range,
    format_ratio,
    format_with_interval,
)
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables

MAX_MEAN_TO_MEDIAN_RATIO = 3  # a larger ratio of risks adds a caution


def build_summary(config: ConsistencyConfig, tables: Tables) -> ReportSummary:
    summary = tables["summary"]
    min_size = min(config.sizes)
    max_size = max(config.sizes)
    risks = summary.pivot(index="size", columns="problem", values="truncated_risk_median")
    final_risks = format_range(risks.loc[max_size])
    headline = f"At {max_size:,} samples the median excess risk is {final_risks}."
    findings = []
    if min_size < max_size:
        is_decreasing = (risks.diff().iloc[1:] < 0).all()
        headline = (
            f"From {min_size:,} to {max_size:,} samples, the median excess risk falls at every step in "
            f"{is_decreasing.sum()} of {format_count(len(is_decreasing), 'problem')}. It ends at {final_risks}."
        )
        ratios = format_range(risks.loc[min_size] / risks.loc[max_size], format_ratio)
        findings.append(f"The risk at {min_size:,} samples is {ratios} times that at {max_size:,}.")
        findings.extend(f"In {name} it rises at some step." for name in is_decreasing.index[~is_decreasing])
    findings.extend(_describe_truncation(summary))
    vacuous_count = len(summary) - (summary["lemma7_log_failure"] < 0).sum()
    findings.append(f"Lemma 7's bound is vacuous in {vacuous_count} of these {format_count(len(summary), 'case')}.")
    return ReportSummary("Consistency", headline, findings, list(_list_cautions(config, summary)))


def _describe_truncation(summary: pd.DataFrame) -> Iterator[str]:
    is_within_level = summary["largest_target"] <= summary["level"]
    for relation, cases in (("lies within", summary[is_within_level]), ("exceeds", summary[~is_within_level])):
        if not cases.empty:
            yield (
                f"Where the target {relation} the truncation level, truncating lowers the risk of "
                f"{cases['helped'].sum():,} of {cases['trials'].sum():,} fits and raises that of "
                f"{cases['hurt'].sum() or 'none'}."
            )
    gains = summary["raw_risk_mean"] / summary["truncated_risk_mean"]
    best_case = summary.loc[gains.idxmax()]
    if best_case["helped"]:
        yield (
            f"It helps most in {best_case['problem']} at {best_case['size']:,} samples, where the mean risk falls from "
            f"{format_number(best_case['raw_risk_mean'])} to {format_number(best_case['truncated_risk_mean'])}."
        )


def _list_cautions(config: ConsistencyConfig, summary: pd.DataFrame) -> Iterator[str]:
    for problem in config.problems:
        cause = describe_infinite_variance([problem])
        if cause:
            yield f"{cause} The theorem assumes a finite variance, so it does not cover {problem.name}."
    yield from describe_theory_mismatch(config)
    final_cases = summary[summary["size"] == max(config.sizes)]
    truncated = final_cases[final_cases["largest_target"] > final_cases["level"]]
    if not truncated.empty:
        yield (
            f"In {', '.join(truncated['problem'])} the target reaches {format_range(truncated['largest_target'])}, "
            f"and the last truncation level of {format_range(truncated['level'])} still cuts off part of it."
        )
    ratios = final_cases["truncated_risk_mean"] / final_cases["truncated_risk_median"]
    is_skewed = ratios > MAX_MEAN_TO_MEDIAN_RATIO
    if is_skewed.any():
        yield (
            f"In {', '.join(final_cases.loc[is_skewed, 'problem'])} some fits are far worse than the rest: the last "
            f"mean risk is {format_range(ratios[is_skewed], format_ratio)} times the median. More `restarts` may help."
        )
    yield from describe_failed_fits(summary)
    yield "The theorem is about exact minimisers as samples grow without limit. These are trained nets at finite sizes."


def build_sections(config: ConsistencyConfig, tables: Tables) -> Iterator[Section]:
    yield _build_risk_section(config, tables["summary"])
    yield _build_outlier_section(tables["outliers"])


def _build_risk_section(config: ConsistencyConfig, summary: pd.DataFrame) -> Section:
    details = pd.DataFrame(
        {
            "problem": summary["problem"],
            "size": summary["size"].map(format_integer),
            "depth": summary["depth"],
            "level": summary["level"].map(format_number),
            "truncated, median": format_with_interval(summary, "truncated_risk_median"),
            "mean": summary["truncated_risk_mean"].map(format_number),
            "not truncated, median": summary["raw_risk_median"].map(format_number),
        }
    )
    factor = "" if config.level_factor == 1 else f"{config.level_factor:g} "
    caption = (
        "Mean squared distance from the true function, with and without truncation. "
        f"Depth is ⌈m^{config.depth_power:g}⌉ and the truncation level is {factor}m^{config.level_power:g}, "
        "for m samples."
    )
    figure = draw_panels(
        summary, ["problem"], lambda row: f"{row.problem}, {format_count(row.inputs, 'input')}", _draw_risks
    )
    final_cases = details[summary["size"] == max(config.sizes)]
    return Section("consistency", "Does the excess risk fall?", caption, figure, final_cases, details)


def _build_outlier_section(outliers: pd.DataFrame) -> Section:
    caption = (
        "No training here. The target is 0, and a thin tent through the largest noise value fits the sample better "
        "than the target does, so least squares may prefer it. Shown is its median risk without truncation over that "
        "with it."
    )
    figure = draw_panels(outliers.assign(panel=0), ["panel"], lambda _: "A tent through one outlier", _draw_tent_ratios)
    return Section("consistency-outliers", "Why truncate?", caption, figure)


def _draw_risks(axes: Axes, cases: pd.DataFrame) -> None:
    draw_line_with_band(axes, cases, "size", "raw_risk_median", "C1", "not truncated, median")
    draw_line_with_band(axes, cases, "size", "truncated_risk_median", "C0", "truncated, median")
    axes.plot(cases["size"], cases["truncated_risk_mean"], "--", color="C0", lw=0.9, label="truncated, mean")
    axes.axhline(cases["constant_risk"].iloc[0], ls=":", color=GRAY, label="best constant")
    axes.set_ylabel("excess risk")
    set_log_sample_axis(axes)
    set_log_scale(axes, axes.yaxis)


def _draw_tent_ratios(axes: Axes, outliers: pd.DataFrame) -> None:
    for index, (noise, curve) in enumerate(outliers.groupby("noise")):
        draw_line_with_band(axes, curve, "size", "ratio_median", f"C{index}", f"{noise} noise")
    axes.set_ylabel("risk, raw over truncated")
    set_log_sample_axis(axes)
    set_log_scale(axes, axes.yaxis)


def describe_method(config: ConsistencyConfig) -> Iterator[str]:
    yield (
        f"The nets have width d + 1 for d inputs. The schedule meets Theorem 1's conditions with θ = {config.theta:g}."
    )
    yield describe_fitting(config)
    yield (
        f"Risk is measured on {config.test_rows:,} fresh, noiseless points. If the inputs have an infinite mean "
        "square, the true risk of an untruncated net that keeps sloping is infinite, and such an estimate "
        "understates it."
    )
