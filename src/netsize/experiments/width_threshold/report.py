"""The report on width d against d + 1."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from netsize.experiments.least_squares_text import describe_failed_fits, describe_fitting, describe_theory_mismatch
from netsize.experiments.plots import draw_line_with_band, draw_panels, set_log_ticks
from netsize.experiments.width_threshold.config import WidthThresholdConfig
from netsize.reporting.axes import GRAY, set_log_scale
from netsize.reporting.formatting import ReportSummary, format_count, format_number, format_range, format_with_interval
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables
from netsize.theory import NARROW_SUP_FLOOR


def build_summary(config: WidthThresholdConfig, tables: Tables) -> ReportSummary:
    narrow_cases, wide_cases = _split_by_width(tables["summary"])
    narrow_trials, _ = _split_by_width(tables["trials"])
    narrow_errors = narrow_trials["sup_error"]
    best_cases = wide_cases.loc[wide_cases.groupby("inputs")["sup_error_median"].idxmin()]
    headline = (
        f"Of {len(narrow_errors):,} nets of width d, {(narrow_errors < NARROW_SUP_FLOOR).sum() or 'none'} got their "
        f"worst error below the floor of {NARROW_SUP_FLOOR}; the least was {format_number(narrow_errors.min())}. "
        f"At its best depth, width d + 1 has a median of {format_range(best_cases['sup_error_median'])}."
    )
    findings = []
    for case, error in zip(best_cases.itertuples(), format_with_interval(best_cases, "sup_error_median"), strict=True):
        narrow_group = narrow_cases[narrow_cases["inputs"] == case.inputs]
        floor = narrow_group["rmse_floor"].max()
        comparison = f"against a floor of {floor:.4f}" if floor else "on which theory sets no floor"
        findings.append(
            f"With {format_count(case.inputs, 'input')}, width {case.width} does best at depth {case.depth}, with a "
            f"worst error of {error}. Width {case.inputs} gets its RMSE down to "
            f"{narrow_group['rmse_least'].min():.4f}, {comparison}."
        )
    cautions = describe_theory_mismatch(config)
    for case in wide_cases[wide_cases["sup_error_median"] >= NARROW_SUP_FLOOR].itertuples():
        cautions.append(
            f"With {format_count(case.inputs, 'input')}, width {case.width} at depth {case.depth} trains no better "
            f"than width d's floor: its median worst error is {format_number(case.sup_error_median)}."
        )
    cautions.extend(describe_failed_fits(tables["summary"]))
    return ReportSummary("The width threshold", headline, findings, cautions)


def _split_by_width(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of width d and the rows of width d + 1."""
    return table.query("width == inputs"), table.query("width > inputs")


def build_sections(config: WidthThresholdConfig, tables: Tables) -> Iterator[Section]:
    yield _build_sup_error_section(tables["summary"])
    yield _build_rmse_section(tables["summary"])


def _build_sup_error_section(summary: pd.DataFrame) -> Section:
    details = summary[["inputs", "width", "depth"]].copy()
    details["worst error"] = format_with_interval(summary, "sup_error_median")
    details["least"] = summary["sup_error_least"].map(format_number)
    details["RMSE"] = format_with_interval(summary, "rmse_median")
    details["collapsed or diverged"] = summary["failed"]
    caption = (
        "The median over trials of the largest error on the ball inside the cube. The built net takes the maximum of "
        "tangent planes, one for each layer, and needs no training; its line is the error that it is proved to have "
        "on the whole cube."
    )
    figure = draw_panels(summary, ["inputs"], _format_title, _draw_sup_errors)
    return Section("width-threshold", "Can depth make up for width?", caption, figure, details=details)


def _build_rmse_section(summary: pd.DataFrame) -> Section:
    caption = (
        "The median RMSE on the cube. It has a floor only for d = 1: with more inputs, large errors can be confined "
        "to a thin region."
    )
    figure = draw_panels(summary, ["inputs"], _format_title, _draw_rmse)
    return Section("width-threshold-rmse", "Does the average error show it?", caption, figure)


def _format_title(case: Any) -> str:
    return f"d = {case.inputs}"


def _draw_sup_errors(axes: Axes, cases: pd.DataFrame) -> None:
    _, wide_cases = _split_by_width(cases)
    axes.plot(wide_cases["depth"], wide_cases["built_sup_error"], ".:", color="C2", label="width d + 1, built")
    _draw_errors(axes, cases, "sup_error_median", cases["sup_floor"].max(), "worst error")


def _draw_rmse(axes: Axes, cases: pd.DataFrame) -> None:
    _draw_errors(axes, cases, "rmse_median", cases["rmse_floor"].max(), "RMSE")


def _draw_errors(axes: Axes, cases: pd.DataFrame, column: str, floor: float, y_label: str) -> None:
    narrow_cases, wide_cases = _split_by_width(cases)
    draw_line_with_band(axes, narrow_cases, "depth", column, "C1", "width d, trained")
    draw_line_with_band(axes, wide_cases, "depth", column, "C0", "width d + 1, trained")
    if floor:
        axes.axhline(floor, ls="--", color=GRAY, lw=1, label="floor for width d")
    axes.set(xlabel="hidden layers", ylabel=y_label)
    set_log_ticks(axes, cases["depth"])
    set_log_scale(axes, axes.yaxis)


def describe_method(config: WidthThresholdConfig) -> Iterator[str]:
    yield (
        f"The target is the squared distance from the centre of [0, 1]ᵈ, at {config.size:,} uniform, noiseless "
        "points. The worst error is taken over the centre, points on the inscribed sphere and a grid within it, so "
        "it can only understate the true one."
    )
    yield describe_fitting(config)
