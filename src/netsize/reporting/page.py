"""Write a report: its figures, answer.txt and report.html."""

import base64
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib.style
import pandas as pd
import seaborn as sns
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from netsize.config.schema import Study
from netsize.reporting.figure_layout import use_figure_config
from netsize.reporting.formatting import ReportSummary
from netsize.reporting.provenance import describe_environment, dump_settings
from netsize.utils.files import write_atomically
from netsize.utils.forks import run_in_forks

RC_PARAMS = {
    "text.parse_math": False,  # column names are never parsed as TeX
    "pdf.fonttype": 42,  # text in a PDF stays selectable
    "axes.titleweight": "bold",
    "grid.color": "0.92",
}
PAGE_PIXELS_PER_INCH = 110
PNG_COMPRESSION_LEVEL = 3


@dataclass
class Section:
    name: str  # of the figure's files and of the HTML anchor
    title: str
    caption: str
    figure: Figure | Callable[[], Figure] | None = None  # a function is called in the process that saves the figure
    table: pd.DataFrame | None = None  # formatted values
    details: pd.DataFrame | None = None  # a longer table, initially collapsed
    is_empty: bool = False  # omitted from the page. The figure is still saved, since the workflow expects its files


@dataclass
class Page:
    subtitle: str
    answers: list[ReportSummary]
    sections: Iterable[Section]  # a generator, so that its figures are drawn with the report's style
    method: list[str]
    hardware: str
    data: pd.DataFrame | None = None
    banner: str = ""


def write_page(study: Study, page: Page, output_directory: Path, process_count: int = 1) -> None:
    """Write `page` into `output_directory`. The caller's matplotlib settings are neither used nor changed."""
    figure_directory = output_directory / "figures"
    figure_directory.mkdir(parents=True, exist_ok=True)
    with matplotlib.style.context("default"), use_figure_config(study.figures):
        font_scale = study.figures.font_size / sns.plotting_context("paper")["font.size"]
        sns.set_theme(
            "paper", "whitegrid", study.figures.palette, "DejaVu Sans", font_scale, color_codes=False, rc=RC_PARAMS
        )
        sections = list(page.sections)
        tasks = {
            section.name: partial(_save_figure, section.figure, figure_directory / section.name, study.figures.dpi)
            for section in sections
            if section.figure
        }
        images = dict(zip(tasks, run_in_forks(list(tasks.values()), process_count), strict=True))
    (output_directory / "answer.txt").write_text("\n".join(map(str, page.answers)), encoding="utf-8")
    templates = Environment(loader=PackageLoader("netsize.reporting"), autoescape=True, undefined=StrictUndefined)
    html = templates.get_template("report.html").render(
        vars(page),
        name=study.name,
        sections=[section for section in sections if not section.is_empty],
        images=images,
        settings=dump_settings(study),
        environment={"Hardware": page.hardware} | describe_environment(),
    )
    with write_atomically(output_directory / "report.html") as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def _save_figure(source: Figure | Callable[[], Figure], stem: Path, dpi: int) -> dict[str, object]:
    """Write a figure as PNG and PDF, and return the base64 data and the width for embedding it."""
    figure = source if isinstance(source, Figure) else source()
    png_path = stem.with_name(f"{stem.name}.png")
    figure.set_dpi(dpi)
    layout_engine = figure.get_layout_engine()
    if layout_engine:  # run it once, since each savefig would otherwise repeat the layout with an extra draw
        layout_engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(png_path, dpi=dpi, pil_kwargs={"compress_level": PNG_COMPRESSION_LEVEL})
    figure.savefig(png_path.with_suffix(".pdf"), metadata={"CreationDate": None})
    pixels = round(figure.get_figwidth() * PAGE_PIXELS_PER_INCH)
    return {"data": base64.b64encode(png_path.read_bytes()).decode(), "pixels": pixels}
