"""Figures with a panel for each dataset and recipe."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netsize.config.schema import Study
from netsize.config.widths import format_width
from netsize.data.dataset import DatasetInfo
from netsize.grid.summary import get_main_size, group_by_width_rule
from netsize.grid.sweeps import VariantKey, format_variant_title, select_variant_tables
from netsize.reporting.axes import PANEL_INCHES, get_drawable_text, get_panel_grid_shape, set_log_scale
from netsize.reporting.figure_layout import create_figure, create_message_figure, set_wrapped_title
from netsize.reporting.formatting import MAX_SECONDARY_METRICS
from netsize.reporting.grid.formatting import format_error_label, shorten_width_rule
from netsize.reporting.page import Section
from netsize.stats.metric_columns import Tables, select_secondary_metric

MAX_PANEL_COUNT = 36
PALETTE_SIZE = 10  # beyond which a qualitative palette repeats

Color = tuple[float, float, float]
T = TypeVar("T")


class Panel(NamedTuple):
    study: Study
    info: DatasetInfo
    tables: Tables  # the rows on this dataset and recipe
    size: int  # for figures that show only one size
    width_colors: dict[str, Color]  # by width rule
    width_labels: dict[str, str]  # by width rule, narrowest first
    metric_label: str  # such as "RMSE"
    error_label: str  # such as "test RMSE"

    def select_main_size(self, table_name: str) -> pd.DataFrame:
        table = self.tables[table_name]
        return table[table["size"] == self.size]


def assign_colors(study: Study, keys: Iterable[T]) -> dict[T, Color]:
    keys = list(keys)
    palette = study.figures.palette if len(keys) <= PALETTE_SIZE else "viridis"
    return dict(zip(keys, sns.color_palette(palette, len(keys)), strict=True))


def build_panels(
    study: Study, infos: Mapping[str, DatasetInfo], tables: Tables, variants: Iterable[VariantKey]
) -> dict[str, Panel]:
    """Return a panel for each of `variants`, by title."""
    rule_colors = assign_colors(study, study.widths)
    panels = {}
    for dataset, recipe in variants:
        info = infos[dataset]
        variant_tables = select_variant_tables(tables, dataset, recipe)
        summary = variant_tables["summary"]
        names = {rule: format_width(rule, rows["width"].max()) for rule, rows in group_by_width_rule(summary).items()}
        panels[format_variant_title(study, dataset, recipe)] = Panel(
            study,
            info,
            variant_tables,
            size=get_main_size(summary),
            width_colors={rule: rule_colors[rule] for rule in names},
            width_labels={
                rule: shorten_width_rule(rule) if rule == name else f"{rule} = {name}" for rule, name in names.items()
            },
            metric_label=info.task.metric_label,
            error_label=format_error_label(study, info),
        )
    return panels


def add_secondary_panels(panels: dict[str, Panel]) -> dict[str, Panel]:
    """Return each of `panels`, followed by a panel for each secondary metric of its dataset."""
    all_panels = {}
    for title, panel in panels.items():
        all_panels[title] = panel
        metrics = list(panel.info.task.secondary_metrics.items())[:MAX_SECONDARY_METRICS]
        for index, (metric, label) in enumerate(metrics, 1):
            label = get_drawable_text(label, f"RMSE of target {index}")
            tables = {name: select_secondary_metric(table, metric) for name, table in panel.tables.items()}
            all_panels[f"{title}: {label}"] = panel._replace(
                tables=tables, metric_label=label, error_label=f"test {label}"
            )
    return all_panels


def build_panel_section(
    name: str,
    title: str,
    caption: str,
    panels: dict[str, T],
    draw: Callable[[Axes, T], None],
    *,
    empty_message: str = "No net has a result to draw.",
    common_y_range: bool = False,
    table: pd.DataFrame | None = None,
    details: pd.DataFrame | None = None,
) -> Section:
    """Return a section whose figure calls `draw` for each of `panels`.

    Without any panel, the page omits the section, and the figure's files show only `empty_message`.
    """
    if not panels:
        return Section(name, title, caption, create_message_figure(empty_message), is_empty=True)
    if len(panels) > MAX_PANEL_COUNT:
        caption += f" Only the first {MAX_PANEL_COUNT} panels are drawn; the tables have all."
    draw_figure = partial(_draw_panels, list(panels.items())[:MAX_PANEL_COUNT], draw, common_y_range)
    return Section(name, title, caption, draw_figure, table, details)


def _draw_panels(panels: list[tuple[str, T]], draw: Callable[[Axes, T], None], common_y_range: bool) -> Figure:
    row_count, column_count = get_panel_grid_shape(len(panels))
    figure, all_axes = create_figure((PANEL_INCHES[0] * column_count, PANEL_INCHES[1] * row_count), len(panels))
    for axes, (title, panel) in zip(all_axes, panels, strict=True):
        set_wrapped_title(axes, title)
        draw(axes, panel)
    if common_y_range:
        _align_y_ranges(figure)
    return figure


def _align_y_ranges(figure: Figure) -> None:
    """Give panels with the same y label the same y range, if they all have the same scale."""
    for label in {axes.get_ylabel() for axes in figure.axes}:
        group = [axes for axes in figure.axes if axes.get_ylabel() == label]
        if len({axes.get_yscale() for axes in group}) > 1:
            continue
        lows, highs = zip(*(axes.get_ylim() for axes in group), strict=True)
        for axes in group:
            axes.set_ylim(min(lows), max(highs))
            if axes.get_yscale() == "log":
                set_log_scale(axes, axes.yaxis)
