"""The report on the gap between the sample sizes that bounds require and those that training needs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from netsize.experiments.gap.computation import PROBLEM_COLUMNS
from netsize.experiments.gap.config import GapConfig
from netsize.experiments.plots import draw_line_with_band, draw_panels, set_log_sample_axis, set_log_ticks
from netsize.reporting.axes import GRAY, set_log_scale
from netsize.reporting.formatting import ReportSummary, format_count, format_integer, format_range, format_ratio
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables

PANEL_COLUMNS = ["bayes_error", "hidden"]
BOUND_COLORS = {"Theorem 1": "C4", "Theorem 2": "C1", "Theorem 3": "C2", "Baum-Haussler": GRAY}
STATUS_LINE_STYLES = {"proven": ".-", "printed": ".--", "unchecked": ".:"}
STATUS_SUFFIXES = {"proven": "", "printed": ", printed (unproven)", "unchecked": " (unchecked)"}


def build_summary(config: GapConfig, tables: Tables) -> ReportSummary:
    problems = tables["summary"]
    goal = f"come within {config.epsilon:g} of the Bayes error in {1 - config.eta:.0%} of trials"
    solved = problems.dropna(subset="needed")
    cautions = list(_list_cautions(config, problems))
    if solved.empty:
        return ReportSummary("The gap", f"No size up to {max(config.sizes):,} was enough to {goal}.", [], cautions)
    headline = (
        f"In {len(solved)} of {format_count(len(problems), 'problem')}, training needs "
        f"{format_range(solved['needed'], format_integer)} samples to {goal}. "
        f"The best proven bound asks for {format_range(solved['ratio'], format_ratio)} times as many."
    )
    return ReportSummary("The gap", headline, list(_list_findings(solved, tables["bounds"])), cautions)


def _list_findings(solved: pd.DataFrame, bounds: pd.DataFrame) -> Iterator[str]:
    converged = solved[~solved["trainer_limited"]]
    if 0 < len(converged) < len(solved):
        ratios = format_range(converged["ratio"], format_ratio)
        yield f"In the {len(converged)} where training rarely gets stuck, that ratio is {ratios}."
    for bayes_error, group in converged.sort_values("needed", kind="stable").groupby("bayes_error"):
        extremes = dict.fromkeys(_describe_required_size(group.iloc[index]) for index in (0, -1))
        yield f"At a Bayes error of {bayes_error:g}, the required size is {', and up to '.join(extremes)}."
    default_bounds = bounds[bounds["default"]].dropna(subset="ratio")
    clauses = [
        f"{name}, {format_range(group['ratio'], format_ratio)}" for name, group in default_bounds.groupby("bound")
    ]
    yield f"Each bound over the required size, by the tight count: {'; '.join(clauses)}."


def _describe_required_size(problem: Any) -> str:
    architecture = f"{format_count(problem.inputs, 'input')} and {format_count(problem.hidden, 'hidden unit')}"
    return f"{format_integer(problem.needed)} ({_format_interval(problem)}) with {architecture}"


def _format_interval(problem: Any) -> str:
    low = format_integer(problem.needed_low)
    high = format_integer(problem.needed_high)
    if pd.isna(problem.needed_low):
        return "no interval" if pd.isna(problem.needed_high) else f"at most {high}"
    return f"above {low}" if pd.isna(problem.needed_high) else f"{low} to {high}"


def _list_cautions(config: GapConfig, problems: pd.DataFrame) -> Iterator[str]:
    stuck = problems[problems["trainer_limited"]]
    if not stuck.empty:
        yield (
            f"In {format_count(len(stuck), 'problem')}, {format_range(stuck['stuck_share'], '{:.0%}'.format)} of the "
            "nets are stuck: their training error is over ε/2 above the Bayes rule's. That measures the trainer as "
            "well as the sample. More `restarts` or `steps` may help."
        )
    unsolved_count = (problems["needed"].isna() & ~problems["trainer_limited"]).sum()
    if unsolved_count:
        unsolved = format_count(unsolved_count, "problem")
        yield f"In {unsolved}, no size up to {max(config.sizes):,} was enough. Raise `sizes`."
    yield (
        "The bounds cover the worst distribution and exact minimisers. The required size is for one problem and one "
        "trainer."
    )


def build_sections(config: GapConfig, tables: Tables) -> Iterator[Section]:
    yield _build_bounds_section(tables["summary"], tables["bounds"])
    yield _build_success_section(config, tables["curves"])


def _build_bounds_section(problems: pd.DataFrame, bounds: pd.DataFrame) -> Section:
    is_plotted = bounds["default"] | (bounds["status"] == "printed") | (bounds["bound"] == "Baum-Haussler")
    plotted_bounds = bounds[is_plotted].merge(problems.drop(columns=["bound", "samples", "ratio"]))
    plotted_bounds = plotted_bounds.sort_values([*PANEL_COLUMNS, "inputs"])
    figure = draw_panels(plotted_bounds, PANEL_COLUMNS, _format_title, _draw_bounds)
    caption = (
        "The first size at which enough trials succeed, against the bounds. Its interval runs from the last size "
        "shown to be too few to the first shown to be enough. The table has the smallest of the proven bounds; the "
        "rest are folded below."
    )
    formatted_problems = problems.assign(
        needed=problems["needed"].map(format_integer),
        interval=[_format_interval(problem) for problem in problems.itertuples()],
        stuck=problems["stuck_share"].map("{:.0%}".format),
    )
    table = _format_bound_table(formatted_problems, ["needed", "interval", "stuck", "bound"])
    details = _format_bound_table(bounds, ["bound", "method", "status"])
    return Section("gap", "How far are the bounds from the required size?", caption, figure, table, details)


def _format_bound_table(bounds: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    table = bounds[[*PROBLEM_COLUMNS, *columns]].rename(columns={"bayes_error": "Bayes error"})
    table["asks for"] = bounds["samples"].map(format_integer)
    table["ratio"] = bounds["ratio"].map(format_ratio)
    return table


def _build_success_section(config: GapConfig, curves: pd.DataFrame) -> Section:
    caption = (
        f"The fraction of {config.trials} trials within {config.epsilon:g} of the Bayes error. The dotted line is "
        "the fraction required."
    )
    curves = curves.sort_values(PANEL_COLUMNS, kind="stable")
    figure = draw_panels(curves, PANEL_COLUMNS, _format_title, partial(_draw_success_rates, config.eta))
    return Section("gap-successes", "When does training succeed?", caption, figure)


def _format_title(problem: Any) -> str:
    return f"{format_count(problem.hidden, 'hidden unit')}, Bayes error {problem.bayes_error:g}"


def _draw_success_rates(eta: float, axes: Axes, curves: pd.DataFrame) -> None:
    for index, (input_count, curve) in enumerate(curves.groupby("inputs")):
        draw_line_with_band(axes, curve, "size", "success_share", f"C{index}", format_count(input_count, "input"))
    axes.axhline(1 - eta, ls=":", color=GRAY)
    axes.set(ylabel="trials that succeed", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    set_log_sample_axis(axes)


def _draw_bounds(axes: Axes, bounds: pd.DataFrame) -> None:
    _draw_required_sizes(axes, bounds.drop_duplicates("inputs"))
    for (bound, status), line in bounds.groupby(["bound", "status"]):
        label = bound + STATUS_SUFFIXES[status]
        line_style = STATUS_LINE_STYLES[status]
        axes.plot(line["inputs"], line["samples"], line_style, color=BOUND_COLORS[bound], lw=1.1, label=label)
    axes.set(xlabel="inputs", ylabel="samples")
    set_log_ticks(axes, bounds["inputs"])
    set_log_scale(axes, axes.yaxis)
    axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: format_integer(value)))


def _draw_required_sizes(axes: Axes, problems: pd.DataFrame) -> None:
    input_counts = problems["inputs"]
    sizes = problems["needed"]
    error_bars = [(sizes - problems["needed_low"]).fillna(0), (problems["needed_high"] - sizes).fillna(0)]
    axes.errorbar(
        input_counts, sizes, error_bars, fmt="o-", color="C0", markersize=4, capsize=3, label="samples needed"
    )
    marker_heights = sizes.fillna(problems["needed_low"])
    annotations: list[tuple[pd.Series, dict[str, Any]]] = [
        (problems["needed_high"].isna(), {"marker": 6, "color": "C0", "label": "no upper limit found"}),
        (problems["trainer_limited"], {"marker": "x", "color": "black", "label": "training often stuck"}),
    ]
    for mask, style in annotations:
        if mask.any():
            axes.plot(input_counts[mask], marker_heights[mask], linestyle="", markersize=8, markeredgewidth=1, **style)


def describe_method(config: GapConfig) -> Iterator[str]:
    yield (
        "Inputs are uniform on [-1, 1]ⁿ. The label is 1 inside a polygon in the first two inputs, with a side for each "
        "hidden unit, and is flipped with the Bayes error's probability. So the class contains the Bayes rule."
    )
    yield (
        f"Each net takes {config.steps:,} full-batch Adam steps with an ever steeper tanh for each threshold. The "
        f"best of {format_count(config.restarts, 'restart')}, by its training error with real thresholds, is scored "
        f"on {config.test_rows:,} fresh points. Sizes rise until failures are rare."
    )
    yield (
        "Theorem 1 is solved at ε/2, since it must cover both the net found and the best one. Theorem 2 (r = "
        f"{config.r:g}) and Baum and Haussler's size are given only for noiseless labels, and the latter only where "
        "it meets η."
    )
