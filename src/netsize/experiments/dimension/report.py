"""The report on the curse of dimension."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from netsize.experiments.dimension.computation import LONG_TRAINING_FACTOR, TEST_ROW_COUNT
from netsize.experiments.dimension.config import DimensionConfig
from netsize.experiments.plots import draw_line_with_band, draw_panels
from netsize.reporting.axes import GRAY
from netsize.reporting.formatting import ReportSummary, format_count, format_range, format_with_interval
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables

STALLED_ERROR_RATIO = 0.95  # training had stalled if more steps multiply the error by less than this


def build_summary(config: DimensionConfig, tables: Tables) -> ReportSummary:
    cases = tables["summary"]
    headline = (
        f"With {format_range(cases['inputs'], str)} inputs, the nets' error falls as the rows to the power of minus "
        f"{format_range(cases['rate_mean'], _format_decimal)}. "
        f"The minimax rates are {format_range(cases['minimax_rate'], _format_decimal)}."
    )
    findings = [_describe_rates(smoothness, group) for smoothness, group in cases.groupby("smoothness")]
    findings.append(
        f"With {config.sizes[-1]:,} rows, the nets have {format_range(cases['over_best_mean'], _format_decimal)} "
        f"times the least possible error. {LONG_TRAINING_FACTOR} times the steps give "
        f"{format_range(cases['longer_mean'], _format_decimal)} times theirs."
    )
    is_stalled = (cases["longer_mean"] < STALLED_ERROR_RATIO) & (cases["longer_high"] < 1)
    cautions = [
        f"Training may have stalled at smoothness {case.smoothness:g} with {format_count(case.inputs, 'input')}: "
        f"more steps lower the error by {1 - case.longer_mean:.0%}."
        for case in cases[is_stalled].itertuples()
    ]
    return ReportSummary("The curse of dimension", headline, findings, cautions)


def _describe_rates(smoothness: float, cases: pd.DataFrame) -> str:
    """Describe the rates at the smallest and the largest input count."""
    extreme_cases = cases.iloc[[0, -1]].drop_duplicates("inputs")
    rates = format_with_interval(extreme_cases, "rate_mean", _format_decimal)
    clauses = [
        f"{rate} with {format_count(case.inputs, 'input')} (minimax {case.minimax_rate:.2f})"
        for case, rate in zip(extreme_cases.itertuples(), rates, strict=True)
    ]
    return f"At smoothness {smoothness:g}, the rate is {', and '.join(clauses)}."


def build_sections(config: DimensionConfig, tables: Tables) -> Iterator[Section]:
    cases = tables["summary"]
    details = pd.DataFrame(
        {
            "smoothness": cases["smoothness"],
            "inputs": cases["inputs"],
            "minimax": cases["minimax_rate"].map(_format_decimal),
            "rate": format_with_interval(cases, "rate_mean", _format_decimal),
            "best predictor's": format_with_interval(cases, "best_rate_mean", _format_decimal),
            "error over the best": format_with_interval(cases, "over_best_mean", _format_decimal),
            f"{LONG_TRAINING_FACTOR} times the steps": format_with_interval(cases, "longer_mean", _format_decimal),
            "training RMSE over the noise": cases["train_over_noise"].map(_format_decimal),
        }
    )
    caption = (
        "The RMSE falls as the rows to the power of minus the rate. For smoothness s and d inputs, the minimax rate is "
        "s / (2s + d). It is a limit for many rows, so with these the best predictor need not follow it."
    )
    figure = draw_panels(cases, ["smoothness"], lambda row: f"smoothness {row.smoothness:g}", _draw_rates)
    yield Section("dimension", "How fast does the error fall?", caption, figure, details=details)


def _draw_rates(axes: Axes, cases: pd.DataFrame) -> None:
    draw_line_with_band(axes, cases, "inputs", "rate_mean", "C0", "nets")
    draw_line_with_band(axes, cases, "inputs", "best_rate_mean", "C1", "best possible predictor")
    axes.plot(cases["inputs"], cases["minimax_rate"], "--", color=GRAY, label="minimax rate")
    axes.set(xlabel="inputs", ylabel="rate", xticks=cases["inputs"], ylim=(0, 0.6))


def describe_method(config: DimensionConfig) -> Iterator[str]:
    yield (
        f"Each of {config.trials} trials draws a function on the unit cube from a Gaussian process with Matérn's "
        f"kernel of length 1, and adds noise of {config.noise:g}. The trials share their points. Errors are on "
        f"{TEST_ROW_COUNT:,} noiseless ones. A rate is the slope of a trial's log RMSE on its log rows."
    )
    yield (
        f"Nets have {format_count(config.depth, 'hidden layer')} of width {config.width}, and get {config.steps:,} "
        "steps of AdamW. Additional validation rows, a quarter as many, select the epoch, ReLU or SiLU, and one of "
        "two weight decays."
    )


def _format_decimal(value: float) -> str:
    return f"{value:.2f}"
