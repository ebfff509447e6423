"""The report on how often the guarantees fail."""

import math
import textwrap
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from netsize.experiments.coverage.computation import CASE_COLUMNS
from netsize.experiments.coverage.config import CoverageConfig
from netsize.experiments.plots import draw_line_with_band, draw_panels, set_log_sample_axis
from netsize.reporting.axes import GRAY
from netsize.reporting.formatting import (
    ReportSummary,
    format_integer,
    format_number,
    format_range,
    format_ratio,
    format_with_interval,
)
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables

CLASSIFIER_LABELS = {
    "grid": "a grid of cuts",
    "independent": "independent classifiers",
    "network": "a one-unit network",
}
TITLE_LINE_LENGTH = 30


def build_summary(config: CoverageConfig, tables: Tables) -> ReportSummary:
    cases = tables["summary"]
    headline = (
        f"At their own sample sizes, {(cases['verdict'] == 'holds').sum()} of {len(cases)} guarantees are shown to "
        f"hold. They fail in {format_range(cases['failure_share'], _format_percent)} of {config.trials:,} trials, "
        f"where {config.eta:.1%} is allowed."
    )
    findings = []
    for classifiers, group in cases.dropna(subset="slack").groupby("classifiers", sort=False):
        ratios = format_range(group["slack"], format_ratio)
        findings.append(
            f"For {CLASSIFIER_LABELS[classifiers]}, the bounds ask for {ratios} times the samples that proved enough."
        )
    unconfirmed = cases[cases["verdict"] != "holds"]
    failure_rates = format_with_interval(unconfirmed, "failure_share", _format_percent)
    cautions = [
        f"{_format_case(case)} is {case.verdict}: it fails in {failure_rate} of trials."
        for case, failure_rate in zip(unconfirmed.itertuples(), failure_rates, strict=True)
    ]
    return ReportSummary("Coverage", headline, findings, cautions)


def build_sections(config: CoverageConfig, tables: Tables) -> Iterator[Section]:
    cases = tables["summary"]
    table = pd.DataFrame(
        {
            "guarantee": [_format_case(case) for case in cases.itertuples()],
            "ε": cases["epsilon"],
            "p₀": cases["bayes_error"],
            "asks for": cases["guaranteed"].map(format_integer),
            "failures there": format_with_interval(cases, "failure_share", _format_percent),
            "ε reached": cases["accuracy"].mask(cases["classifiers"] == "independent").map(format_number),
            "verdict": cases["verdict"],
            "enough": cases["enough"].map(format_integer),
            "ratio": cases["slack"].map(format_ratio),
        }
    )
    caption = (
        "The fraction of trials in which a guarantee fails, on a logarithmic axis that ends in 0. Theorem 2's "
        "curves jump wherever one more training error is allowed. "
        "“ε reached” is what all but η of the trials achieve at the size asked for. “Enough” is the least "
        "size tried from which at most η of the trials fail."
    )
    figure = draw_panels(tables["curves"], CASE_COLUMNS, _format_title, partial(_draw_failure_rates, config))
    yield Section("coverage", "Do the guarantees hold, and by what margin?", caption, figure, table)


def _draw_failure_rates(config: CoverageConfig, axes: Axes, curve: pd.DataFrame) -> None:
    draw_line_with_band(axes, curve, "size", "failure_share", "C0", "measured")
    axes.axhline(config.eta, ls=":", color=GRAY, label=f"allowed, η = {config.eta:g}")
    axes.axvline(curve["guaranteed"].iloc[0], ls="--", color="C1", label="size that the theorem asks for")
    linear_threshold = 10 ** -math.ceil(math.log10(config.trials))
    axes.set_yscale("symlog", linthresh=linear_threshold, linscale=0.5)
    axes.set(ylabel="trials that fail", ylim=(-0.3 * linear_threshold, 1.3))
    axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%"))
    set_log_sample_axis(axes)


def describe_method(config: CoverageConfig) -> Iterator[str]:
    yield (
        "The input is uniform on [0, 1] and the label 1[x ≥ 1/2] is flipped with probability p₀, so every true error "
        f"is known exactly. The grid has {config.functions} equally spaced cuts. The network has one input and one "
        "hidden unit, is searched exhaustively, and gets the valid bounds with the tight count."
    )
    yield (
        f"The {config.functions} independent classifiers each err with probability just above ε, which is the union "
        f"bound's worst case. Theorem 2 and the exact tail have r = {config.r:g}. Theorem 3 is judged by the worst "
        "minimiser. Intervals are Clopper and Pearson's, and a guarantee holds when its whole interval is within η."
    )


def _format_case(case: Any) -> str:
    theorem = "Exact tail" if case.theorem == "exact_tail" else f"Theorem {case.theorem}"
    return f"{theorem} for {CLASSIFIER_LABELS[case.classifiers]}"


def _format_title(case: Any) -> str:
    return f"{textwrap.fill(_format_case(case), TITLE_LINE_LENGTH)}\nε = {case.epsilon:g}, p₀ = {case.bayes_error:g}"


def _format_percent(fraction: float) -> str:
    return f"{fraction:.2%}"
