"""The report on counting labellings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from netsize.experiments.counting.config import CountingConfig
from netsize.experiments.plots import draw_panels
from netsize.reporting.axes import GRAY, set_log_scale
from netsize.reporting.formatting import ReportSummary, format_count, format_integer, format_range, format_ratio
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables

LAYOUT_STYLES: dict[str, dict[str, Any]] = {
    "curve": {
        "marker": "o",
        "color": "C0",
        "markersize": 6,
        "fillstyle": "none",
        "label": "counted, points on a curve",
    },
    "random": {"marker": "x", "color": "C3", "markersize": 4, "label": "counted, random points"},
}


def build_summary(config: CountingConfig, tables: Tables) -> ReportSummary:
    units = tables["units"]
    networks = tables["networks"]
    headline = (
        f"One unit makes exactly Cover's count in {(units['labellings'] == units['cover']).sum()} of {len(units)} "
        f"cases. Networks stay within the tight count, and that within Lemma 1, in {networks['bounds_hold'].sum()} of "
        f"{len(networks)}."
    )
    largest_cases = _select_largest_cases(networks)
    tight_ratios = np.exp(largest_cases["log_tight"] - largest_cases["log_labellings"])
    lemma1_ratios = np.exp(largest_cases["log_lemma1"] - largest_cases["log_labellings"])
    findings = [
        f"On {format_count(max(config.points), 'point')}, the tight count is "
        f"{format_range(tight_ratios, format_ratio)} times the most labellings found, and Lemma 1 is "
        f"{format_range(lemma1_ratios, format_ratio)} times."
    ]
    violations = units[units["labellings"] > units["printed"]]
    if not violations.empty:
        nontrivial_count = ((violations["inputs"] > 1) & (violations["points"] > 1)).sum()
        detail = "all with one input or one point"
        if nontrivial_count:
            detail = f"{nontrivial_count} of them with several points and inputs"
        findings.append(
            "A unit makes more than the mⁿ labellings that Lemma 1's proof allows it in "
            f"{format_count(len(violations), 'case')}, {detail}."
        )
    caution = (
        "A network's count is for these points. Others may allow more, so it is a lower bound on the growth function."
    )
    return ReportSummary("Counting", headline, findings, [caution])


def _select_largest_cases(networks: pd.DataFrame) -> pd.DataFrame:
    """For each architecture, select the row with the most points and then the most labellings."""
    sorted_networks = networks.sort_values(["inputs", "hidden", "points", "labellings"])
    return sorted_networks.drop_duplicates(["inputs", "hidden"], keep="last")


def build_sections(config: CountingConfig, tables: Tables) -> Iterator[Section]:
    yield _build_unit_section(tables["units"])
    yield _build_network_section(tables["networks"])


def _build_unit_section(units: pd.DataFrame) -> Section:
    figure = draw_panels(units, ["inputs"], lambda row: format_count(row.inputs, "input"), _draw_unit_panel)
    caption = "The labellings of m points that one threshold unit with n inputs makes."
    return Section("counting-units", "Is Cover's count exact?", caption, figure)


def _build_network_section(networks: pd.DataFrame) -> Section:
    figure = draw_panels(
        networks,
        ["inputs", "hidden"],
        lambda row: f"{format_count(row.inputs, 'input')}, {format_count(row.hidden, 'hidden unit')}",
        _draw_network_panel,
    )
    largest_cases = _select_largest_cases(networks)
    table = largest_cases[["points", "inputs", "hidden"]].copy()
    for label, column in (("most found", "log_labellings"), ("tight count", "log_tight"), ("Lemma 1", "log_lemma1")):
        table[label] = np.exp(largest_cases[column]).map(format_integer)
    caption = "The labellings that networks make, against two bounds. The tight count is capped at all 2ᵐ labellings."
    return Section("counting-networks", "How loose are the bounds on a network?", caption, figure, table)


def _draw_unit_panel(axes: Axes, cases: pd.DataFrame) -> None:
    bounds = cases.drop_duplicates("points")
    axes.plot(bounds["points"], bounds["cover"], color=GRAY, label="Cover's count")
    axes.plot(bounds["points"], bounds["printed"], "--", color="C1", label="mⁿ, as in Lemma 1's proof")
    _draw_counts(axes, cases)


def _draw_network_panel(axes: Axes, cases: pd.DataFrame) -> None:
    bounds = cases.drop_duplicates("points")
    axes.plot(bounds["points"], np.exp(bounds["log_tight"]), color=GRAY, label="tight count")
    axes.plot(bounds["points"], np.exp(bounds["log_lemma1"]), "--", color="C1", label="Lemma 1")
    _draw_counts(axes, cases)
    axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: format_integer(value)))


def _draw_counts(axes: Axes, cases: pd.DataFrame) -> None:
    for layout, counts in cases.groupby("layout"):
        axes.plot(counts["points"], counts["labellings"], linestyle="", markeredgewidth=1, **LAYOUT_STYLES[layout])
    axes.set(xlabel="points", ylabel="labellings")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(7, integer=True))
    set_log_scale(axes, axes.yaxis)


def describe_method(config: CountingConfig) -> Iterator[str]:
    yield (
        "A linear program decides whether one unit can make a labelling. Networks are every choice of such labellings "
        "for the hidden units, under every threshold function of their outputs. The curve is (t, t², …) at equal steps "
        "of t in [-1, 1], and random points are Gaussian."
    )
