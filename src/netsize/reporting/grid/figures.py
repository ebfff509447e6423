"""Functions that draw one panel of a grid report's figure."""

import math
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import ticker
from matplotlib.axes import Axes

from netsize.config.schema import Study
from netsize.grid.failures import FAILED_STATUSES, WORSE_THAN_CONSTANT, count_failed_nets
from netsize.grid.summary import group_by_width_rule
from netsize.reporting.axes import BASELINE_LABELS, GRAY, set_log_scale
from netsize.reporting.figure_layout import add_legend_below
from netsize.reporting.formatting import format_number
from netsize.reporting.grid.formatting import format_widths, shorten_width_rule
from netsize.reporting.grid.panels import Color, Panel, assign_colors

BASELINE_STYLES = {
    **dict.fromkeys(["mean", "median", "constant", "majority"], ":"),
    **dict.fromkeys(["linear", "logistic"], "--"),
    "boosted_trees": "-.",
}
FAILED_SEEDS_LABEL = "k/n: failed seeds"
MAX_BASELINE_RATIO = 1.5  # a baseline beyond this factor from every net is omitted, since it would compress the axis
MAX_TEST_TO_TRAIN_RATIO = 10  # of the lowest errors, above which the error axis is linear
MAX_ANNOTATED_DEPTHS = 14
MAX_ANNOTATED_WIDTHS = 6
MAX_AXIS_CHARACTERS = 50
MAX_HEATMAP_TICKS = 14
MAX_HEATMAP_ROW_CHARACTERS = 38
MIN_DARK_COLORMAP_FRACTION = 0.3


def draw_error_band(axes: Axes, study: Study, rows: pd.DataFrame, x: str, color: Color, label: str) -> None:
    """Draw the mean errors of `rows` over the column `x`, with their confidence band."""
    axes.plot(rows[x], rows["error_mean"], "o-", color=color, ms=5, mec="w", mew=0.75, label=label)
    low = rows["error_low"]
    if study.figures.log_axes:  # a band that reaches 0 would be unbounded
        low = low.clip(lower=rows["error_mean"] / 4)
    axes.fill_between(rows[x], low, rows["error_high"], color=color, alpha=0.18, linewidth=0)


def mark_failed_seeds(axes: Axes, rows: pd.DataFrame, x: str, color: Color) -> None:
    """Annotate each mean in the summary's `rows` that has failed seeds with their count, such as 3/4."""
    for row in rows[(rows["seeds_failed"] > 0) & rows["error_mean"].notna()].to_dict("records"):
        label = f"{row['seeds_failed']}/{row['seeds'] + row['seeds_lost']}"
        position = row[x], row["error_mean"]
        axes.annotate(label, position, (-4, 4), textcoords="offset points", ha="right", color=color, size="small")
        if FAILED_SEEDS_LABEL not in axes.get_legend_handles_labels()[1]:
            axes.plot([], [], " ", label=FAILED_SEEDS_LABEL)


def draw_baselines(axes: Axes, baselines: pd.DataFrame, x: str) -> None:
    for model, rows in baselines.groupby("model", sort=False):
        axes.plot(rows[x], rows["error_mean"], BASELINE_STYLES[model], color=GRAY, lw=1, label=BASELINE_LABELS[model])


def draw_error_by_size(axes: Axes, panel: Panel) -> None:
    summary = panel.tables["summary"]
    if summary["size"].nunique() == 1:
        _draw_error_by_width(axes, panel)
        return
    for rule, rows in group_by_width_rule(summary).items():
        color = panel.width_colors[rule]
        draw_error_band(axes, panel.study, rows, "size", color, f"width {panel.width_labels[rule]}")
        mark_failed_seeds(axes, rows, "size", color)
    baselines = panel.tables["baselines"]
    min_errors = baselines.groupby("model")["error_mean"].transform("min")
    draw_baselines(axes, baselines[min_errors <= MAX_BASELINE_RATIO * summary["error_mean"].max()], "size")
    axes.set(xlabel="training rows", ylabel=panel.error_label)
    if panel.study.figures.log_axes:
        set_log_scale(axes, axes.xaxis)
        if not (pd.concat([summary, baselines])["error_mean"] == 0).any():  # an error rate can be 0
            set_log_scale(axes, axes.yaxis)
    add_legend_below(axes)


def _draw_error_by_width(axes: Axes, panel: Panel) -> None:
    summary = panel.tables["summary"]
    for index, row in enumerate(summary.itertuples()):
        color = panel.width_colors[row.width_rule]
        bar_lengths = [[row.error_mean - row.error_low], [row.error_high - row.error_mean]]
        axes.errorbar(index, row.error_mean, bar_lengths, fmt="o", color=color, capsize=3)
        mark_failed_seeds(axes, summary.iloc[[index]].assign(x=index), "x", color)
    _finish_width_panel(axes, panel, list(panel.width_labels.values()), panel.select_main_size("baselines"))


def draw_published(axes: Axes, panel: Panel) -> None:
    rows = panel.tables["published"]
    for offset, prefix, label, color in ((-0.1, "published", "published", GRAY), (0.1, "error", "this study", "C0")):
        x = np.arange(len(rows)) + offset
        axes.errorbar(x, rows[f"{prefix}_mean"], rows[f"{prefix}_sd"], fmt="o", color=color, capsize=3, label=label)
    means = rows[["published_mean", "error_mean"]].to_numpy()
    y_min = np.nanmin(means) / MAX_BASELINE_RATIO
    y_max = np.nanmax(means) * MAX_BASELINE_RATIO
    baselines = panel.select_main_size("baselines")
    _finish_width_panel(axes, panel, list(rows["width_rule"]), baselines[baselines["error_mean"].between(y_min, y_max)])
    low, high = axes.get_ylim()  # one large standard deviation must not compress the other points
    axes.set_ylim(max(low, y_min), min(high, y_max))


def _finish_width_panel(axes: Axes, panel: Panel, labels: list[str], baselines: pd.DataFrame) -> None:
    """Add `baselines` as horizontal lines, a categorical x axis with the width `labels`, and the legend."""
    for row in baselines.itertuples():
        axes.axhline(row.error_mean, ls=BASELINE_STYLES[row.model], color=GRAY, lw=1, label=BASELINE_LABELS[row.model])
    axes.set_xticks(range(len(labels)), labels, rotation=45 if len(labels) > 5 else 0)
    _rotate_long_labels(axes, labels)
    axes.set(xlabel=f"width, at {panel.size:,} rows", ylabel=panel.error_label, xlim=(-0.5, max(len(labels), 1) - 0.5))
    add_legend_below(axes)


def _rotate_long_labels(axes: Axes, labels: list[str]) -> None:
    """Set the x tick `labels` at an angle if they would overlap, as those of lists and formulas do."""
    if len(labels) * max(map(len, labels), default=0) > MAX_AXIS_CHARACTERS:
        axes.set_xticks(axes.get_xticks(), labels, rotation=35, ha="right", rotation_mode="anchor")


def draw_width_by_depth(axes: Axes, panel: Panel) -> None:
    points = panel.select_main_size("grid")
    names = format_widths(points)
    points = points.assign(width=pd.Categorical(names, names.unique()))
    matrices = points.pivot(index="depth", columns="width")[::-1].rename(columns=shorten_width_rule, level="width")
    errors = matrices["error_mean"]
    if errors.notna().any(axis=None):
        annotations = (matrices["diverged"] + matrices[WORSE_THAN_CONSTANT]).map(lambda count: "*" if count > 0 else "")
        if len(errors) <= MAX_ANNOTATED_DEPTHS and len(errors.columns) <= MAX_ANNOTATED_WIDTHS:
            annotations = errors.map(format_number) + annotations
        _draw_heatmap(axes, errors, annotations, panel.error_label)
    axes.set(xlabel=f"width, at {panel.size:,} rows", ylabel="hidden layers")
    axes.tick_params(rotation=0)
    _rotate_long_labels(axes, [label.get_text() for label in axes.get_xticklabels()])
    axes.grid(False)


def _draw_heatmap(axes: Axes, values: pd.DataFrame, annotations: pd.DataFrame, label: str) -> None:
    """Like seaborn's heatmap, which renders the whole figure again for each panel."""
    matrix = values.to_numpy(float)
    mesh = axes.pcolormesh(matrix, cmap="mako_r")
    axes.figure.colorbar(mesh, ax=axes, label=label).outline.set_visible(False)
    fractions = np.asarray(mesh.norm(matrix))
    is_crowded = annotations.map(len).max(axis=None) * len(values.columns) > MAX_HEATMAP_ROW_CHARACTERS
    text_options: dict[str, Any] = {
        "size": "x-small" if is_crowded else "small",
        "ha": "center",
        "va": "center",
        "in_layout": False,
    }
    for (row, column), text in np.ndenumerate(annotations.to_numpy()):
        if text and not np.isnan(matrix[row, column]):
            color = "white" if fractions[row, column] > MIN_DARK_COLORMAP_FRACTION else "0.15"
            axes.text(column + 0.5, row + 0.5, text, color=color, **text_options)
    for axis, labels in ((axes.xaxis, values.columns), (axes.yaxis, values.index)):
        step = math.ceil(len(labels) / MAX_HEATMAP_TICKS)
        axis.set_ticks(np.arange(0.5, len(labels), step), list(map(str, labels[::step])))
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)


def draw_error_by_parameters(axes: Axes, panel: Panel) -> None:
    points = panel.select_main_size("grid").sort_values("parameters")

    def draw_line(rows: pd.DataFrame, color: Color | str, label: str) -> None:
        axes.plot(rows["parameters"], rows["error_mean"], "o-", color=color, ms=4, label=label)
        axes.plot(rows["parameters"], rows["train_error_mean"], "--", color=color, lw=1)

    if points["width_rule"].nunique() > 1:
        depth_colors = assign_colors(panel.study, sorted(points["depth"].unique()))
        for depth, rows in points.groupby("depth"):
            draw_line(rows, depth_colors[depth], f"depth {depth}")
    else:
        draw_line(points, "C0", f"width {panel.width_labels[points['width_rule'].iloc[0]]}")
    axes.plot([], [], "o-", color=GRAY, ms=4, label="test rows")
    axes.plot([], [], "--", color=GRAY, lw=1, label="training rows")
    if points["parameters"].min() < panel.size < points["parameters"].max():
        axes.axvline(panel.size, ls=":", color=GRAY, lw=1, label="parameters = rows")
    axes.set(xlabel=f"parameters, at {panel.size:,} rows", ylabel=f"mean {panel.metric_label}")
    if panel.study.figures.log_axes:
        set_log_scale(axes, axes.xaxis)
        # An interpolating net would compress all test errors into the top of a logarithmic axis.
        if points["train_error_mean"].min() > points["error_mean"].min() / MAX_TEST_TO_TRAIN_RATIO:
            set_log_scale(axes, axes.yaxis)
    add_legend_below(axes)


def draw_training_curves(axes: Axes, panel: Panel) -> None:
    curves = panel.select_main_size("curves")
    held_out_part = "validation" if panel.study.selection == "validation" else "test"
    line_styles = {held_out_part: "-", "train": "--"}
    line_styles.setdefault("test", ":")
    for rule, rows in group_by_width_rule(curves).items():
        for part, line_style in line_styles.items():
            label = f"width {panel.width_labels[rule]}" if part == held_out_part else None
            axes.plot(rows["epoch"], rows[f"{part}_error"], line_style, color=panel.width_colors[rule], label=label)
    part_labels = {"train": "training rows", "validation": "validation rows", "test": "test rows"}
    if panel.info.row_count is None and panel.info.loss != "quantile":
        part_labels["test"] = "noise-free test rows"
    for part, line_style in line_styles.items():
        axes.plot([], [], line_style, color=GRAY, label=part_labels[part])
    axes.set(xlabel=f"epoch, at {panel.size:,} rows", ylabel=f"median {panel.metric_label}")
    if panel.study.figures.log_axes and (curves["train_error"] > 0).any():
        set_log_scale(axes, axes.xaxis)
        set_log_scale(axes, axes.yaxis)
    add_legend_below(axes)


def draw_failed_nets(axes: Axes, panel: Panel) -> None:
    groups = panel.tables["grid"].groupby(["width_rule", "depth"], observed=True)
    counts = groups[["nets", *FAILED_STATUSES]].sum().reset_index()
    options: dict[str, Any] = {"x": "depth", "hue": "width_rule", "hue_order": list(panel.width_labels)}
    options |= {"palette": panel.width_colors, "errorbar": None, "legend": False}
    sns.barplot(counts, y=count_failed_nets(counts) / counts["nets"], saturation=1, linewidth=0, ax=axes, **options)
    for bars, label in zip(axes.containers, panel.width_labels.values(), strict=True):
        bars.set_label(f"width {label}")
    if counts["diverged"].any():
        sns.barplot(counts, y=counts["diverged"] / counts["nets"], hatch="////", ax=axes, **options)
        axes.fill_between([], [], facecolor=GRAY, edgecolor="w", hatch="////", label="hatched: diverged")
    axes.set(xlabel="hidden layers", ylabel="nets that failed", ylim=(0, 1))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    add_legend_below(axes)
