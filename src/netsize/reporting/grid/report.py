"""The report on a grid study."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import pandas as pd

from netsize.config.schema import Study
from netsize.data.dataset import DatasetInfo
from netsize.grid.failures import WORSE_THAN_CONSTANT, count_failed_nets
from netsize.reporting.grid.error_table import (
    build_error_caption,
    build_error_table,
    format_error_table,
    write_error_table,
)
from netsize.reporting.grid.formatting import format_last_epoch_note
from netsize.reporting.grid.sections import build_sections
from netsize.reporting.grid.summary_text import build_summaries
from netsize.reporting.page import Page, Section, write_page
from netsize.reporting.provenance import build_dataset_table, describe_datasets
from netsize.stats.metric_columns import Tables, strip_all_metric_names


def write_report(
    study: Study,
    infos: Mapping[str, DatasetInfo],
    tables: Tables,
    output_directory: Path,
    banner: str = "",
    process_count: int = 1,
) -> None:
    """Write the page, the figures and the error table. `banner` is a notice at the top of the page."""
    tables = strip_all_metric_names(tables)
    summary = tables["summary"]
    error_table = build_error_table(study, infos, tables)
    error_caption = build_error_caption(study, infos, summary)
    write_error_table(error_table, error_caption, output_directory / "tables" / "rmse")
    error_section = Section("errors", "All errors", error_caption, table=format_error_table(error_table))
    page = Page(
        subtitle=f"{summary['nets'].sum():,} nets · {study.protocol} protocol · "
        f"ranges are {study.confidence:.0%} intervals for the mean over seeds",
        answers=build_summaries(study, infos, tables),
        sections=chain(build_sections(study, infos, tables), [error_section]),
        method=[*describe_datasets(infos), *_describe_protocol(study, infos), *_list_notes(study, infos, summary)],
        hardware=describe_hardware(tables),
        data=build_dataset_table(study, infos),
        banner=banner,
    )
    write_page(study, page, output_directory, process_count)


def describe_hardware(tables: Tables) -> str:
    rows = tables["devices"].itertuples()
    return "; ".join(f"{row.nets:,} nets by the {row.engine} engine on {row.device}" for row in rows)


def _describe_protocol(study: Study, infos: Mapping[str, DatasetInfo]) -> Iterator[str]:
    note = format_last_epoch_note(study)
    if study.selection == "validation":
        selected = "Epoch, learning rate" if study.selects_best_epoch else "Learning rate"
        yield f"{selected} and depth are selected for each seed on validation rows. Test rows are held out.{note}"
    else:
        selected = "epochs and depths" if study.selects_best_epoch else "depths"
        yield f"Oracle: each seed reports its lowest test error over all {selected}, which is optimistic.{note}"
    if study.protocol == "paper":
        scalings = {
            study.get_training_config(dataset, recipe).scaling
            for dataset in study.datasets
            for recipe in study.recipe_names
        }
        yield (
            "This is Liu & Wang's procedure, in float32 where they used float64. They leave two details unspecified, "
            f"which this study sets: widths such as 1.5d are rounded {study.rounding}, "
            f"and inputs have `scaling: {' or '.join(sorted(scalings))}`."
        )
    if any(info.origin_count for info in infos.values()):
        yield (
            "Where a dataset has `time`, its seeds cycle through rolling origins or, with `group`, through sets of "
            "held-out groups. The intervals account for that."
        )
    if any(info.row_count and not info.origin_count for info in infos.values()):
        yield "Splits of one table share rows, so its intervals are widened by Nadeau and Bengio's correction."
    if any(dataset.function for dataset in study.datasets):
        exception = (
            ", except under the quantile loss" if any(dataset.loss == "quantile" for dataset in study.datasets) else ""
        )
        yield f"Generated data are drawn independently for each seed. Their test targets have no noise{exception}."


def _list_notes(study: Study, infos: Mapping[str, DatasetInfo], summary: pd.DataFrame) -> Iterator[str]:
    yield from study.list_notices()
    for name, info in infos.items():
        yield from (f"{name}: {note}" for note in info.notes)
    for name, info in infos.items():
        yield from (": ".join(filter(None, [name, *finding])) + "." for finding in info.findings)
    if summary[WORSE_THAN_CONSTANT].any():
        yield "A net far worse than a constant counts as failed, even if only the test rows show it."
    elif not count_failed_nets(summary).any():
        yield "No net collapsed to a constant or diverged."
