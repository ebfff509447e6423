"""The report on the least width that works."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from netsize.experiments.least_width.config import LeastWidthConfig
from netsize.experiments.plots import draw_panels
from netsize.reporting.axes import GRAY
from netsize.reporting.formatting import ReportSummary, format_count, format_number
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables

ERROR_LABELS = {"rmse": "RMSE", "sup_error": "worst error"}


def build_summary(config: LeastWidthConfig, tables: Tables) -> ReportSummary:
    cases = tables["summary"]
    bounded_cases = cases.dropna(subset="threshold_low")
    equal_count = (bounded_cases["least_width"] == bounded_cases["threshold_low"]).sum()
    narrower_count = (bounded_cases["least_width"] < bounded_cases["threshold_low"]).sum()
    wider_count = len(bounded_cases) - equal_count - narrower_count
    headline = (
        f"With {format_count(config.inputs, 'input')}, training works at the least width that theory leaves possible "
        f"in {equal_count} of {len(bounded_cases)} cases without skips, and needs more in {wider_count}."
    )
    findings = [
        f"For the {ERROR_LABELS[error]} with {format_count(output_count, 'output')}, the least widths are "
        f"{_format_least_widths(group, config.widths[-1])}."
        for (error, output_count), group in cases.groupby(["error", "outputs"])
    ]
    cautions = []
    if narrower_count:
        cautions.append(
            f"In {format_count(narrower_count, 'case')} a narrower net worked: a threshold is for the hardest function."
        )
    return ReportSummary("The least width", headline, findings, cautions)


def _format_least_widths(cases: pd.DataFrame, max_width: int) -> str:
    clauses = []
    for case in cases.itertuples():
        name = f"{case.activation} with skips" if case.skip else case.activation
        width = f"over {max_width}" if np.isnan(case.least_width) else f"{case.least_width:.0f}"
        clauses.append(f"{name} {width}")
    return ", ".join(clauses)


def build_sections(config: LeastWidthConfig, tables: Tables) -> Iterator[Section]:
    figure = draw_panels(
        tables["summary"].sort_values("error", kind="stable"),
        ["error", "outputs"],
        lambda row: f"{ERROR_LABELS[row.error]}, {format_count(row.outputs, 'output')}",
        partial(_draw_least_widths, config),
    )
    caption = (
        f"The least width at which {config.depth} layers bring the median error to {config.tolerance:.0%} or less. "
        "A grey bar spans the widths within which a net of any depth is known to start approximating every function. "
        "No threshold is known for these skips."
    )
    widths = tables["widths"]
    details = widths[["activation", "skip", "outputs", "width"]].copy()
    for error, label in ERROR_LABELS.items():
        details[label] = widths[f"{error}_median"].map(format_number)
    yield Section("least-width", "How narrow can a net be?", caption, figure, details=details)


def _draw_least_widths(config: LeastWidthConfig, axes: Axes, cases: pd.DataFrame) -> None:
    positions = {activation: index for index, activation in enumerate(config.activations)}
    overflow_width = config.widths[-1] + 1  # where a case is drawn if no width worked
    for skip, group in cases.groupby("skip"):
        marker, color, label = ("s", "C1", "with skips") if skip else ("o", "C0", "plain")
        x_values = group["activation"].map(positions) + 0.28 * skip
        axes.plot(x_values, group["least_width"].fillna(overflow_width), marker, color=color, label=label)
    bounded_cases = cases.dropna(subset="threshold_low")
    if not bounded_cases.empty:
        bottom = bounded_cases["threshold_low"] - 0.2
        top = bounded_cases["threshold_high"] + 0.2
        x_values = bounded_cases["activation"].map(positions)
        axes.bar(x_values, top - bottom, 0.3, bottom, color=GRAY, alpha=0.3, label="where the threshold lies")
    axes.set_xticks(list(positions.values()), [activation.replace("_", "\n") for activation in positions])
    axes.set_yticks([*config.widths, overflow_width], [*map(str, config.widths), "more"])
    axes.set_ylabel("least width")
    axes.set_ylim(config.widths[0] - 0.5, overflow_width + 0.4)
    axes.set_xlim(-0.5, len(positions) - 0.3)


def describe_method(config: LeastWidthConfig) -> Iterator[str]:
    yield (
        "The first output is the squared distance from the centre of the cube, and each other is a sine wave, at "
        f"{config.size:,} uniform, noiseless points. On a grid, each output's RMSE is divided by its standard "
        "deviation, and its worst error by its range. The largest value over the outputs is reported."
    )
    yield (
        f"Each of {config.trials} trials keeps the least training error over "
        f"{format_count(config.restarts, 'restart')} and two learning rates, with {config.steps:,} steps of AdamW. "
        f"Then come {config.lm_steps} steps of Levenberg-Marquardt. A width that fails here may work with more layers "
        "or better training."
    )
