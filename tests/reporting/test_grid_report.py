"""The page, the figures and the error table of a grid report."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers.projects import TINY_STUDY, Project, write_csv

from netsize.grid.outputs import get_figure_captions
from netsize.reporting import page
from netsize.reporting.csv_tables import read_table, write_table
from netsize.reporting.grid.report import write_report

FIGURE_NAMES = ["error_by_size", "width_by_depth", "error_by_parameters", "training_curves", "failed_nets"]


def render_report(project, figures=None, **study):
    """Compute the tables of `study`, pass them through CSV files, and return the report's HTML."""
    tables = project.compute_tables(**study, figures={"dpi": 40} | (figures or {}))
    for name, table in tables.items():
        path = project.output_directory / "tables" / f"{name}.csv"
        write_table(path, table)
        tables[name] = read_table(path)
    write_report(project.study, project.dataset_infos, tables, project.output_directory)
    return (project.output_directory / "report.html").read_text()


@pytest.fixture
def figures(monkeypatch):
    """The figures of each report by name, which are then not saved."""
    figures_by_name = {}

    def capture_figure(source, stem, dpi):
        figures_by_name[stem.name] = source() if callable(source) else source
        return {"data": "", "pixels": 1}

    monkeypatch.setattr(page, "_save_figure", capture_figure)
    return figures_by_name


@pytest.fixture(scope="module")
def paper_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("paper"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.directory)
        write_csv("user.csv").rename(columns={"y": "<script>$a_b$"}).to_csv("user.csv", index=False)
        project.html = render_report(
            project,
            protocol="paper",
            datasets=[
                TINY_STUDY["datasets"][0] | {"sizes": [40, 60]},
                {"name": "user_table", "path": "user.csv", "target": "<script>$a_b$"},
            ],
            claims=["error_falls", "extra_unit_helps"],
            published={"source": "<b>Someone</b>", "seeds": 5, "rmse": {"user_table": {"d": [0.2, 0.1]}}},
        )
    return project


def test_page_starts_with_answer_and_ends_with_provenance(paper_project):
    sections = re.findall(r'<section id="(\w+)"', paper_project.html)
    assert (sections[0], sections[-1]) == ("answer", "provenance")
    assert {*FIGURE_NAMES, "claims", "beside_published", "comparisons"} < set(sections)
    assert paper_project.dataset_infos["user_table"].content_sha256 in paper_project.html
    assert "float32" in paper_project.html


def test_page_is_self_contained_and_escapes_user_text(paper_project):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(paper_project.html)
    assert not {"script", "link", "b"} & {tag for tag, _ in tags}
    assert [attributes["src"][:14] for _, attributes in tags if "src" in attributes] == ["data:image/png"] * 6
    assert "&lt;script&gt;$a_b$" in paper_project.html


def test_figures_are_written_as_png_and_pdf(paper_project):
    directory = paper_project.output_directory / "figures"
    for name in FIGURE_NAMES:
        assert (directory / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (directory / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_report_selection_on_test_rows_is_labeled_oracle(paper_project):
    assert "test RMSE" not in paper_project.html
    assert "oracle" in (paper_project.output_directory / "answer.txt").read_text()
    for name in ("summary.csv", "grid.csv", "claims.csv", "rmse.csv", "rmse.md", "rmse.tex"):
        assert "oracle" in (paper_project.output_directory / "tables" / name).read_text()


def test_report_single_seed_and_diverged_recipe_renders(project):
    recipes = {"stable": {}, "unstable": {"optimizer": "sgd", "learning_rate": 1e12}}
    html = render_report(project, widths=[4], depths=[3], seeds=1, recipes=recipes)
    assert "(one seed)" in html
    assert "No answer" in html
    assert "1 diverged" in html


def test_report_numeric_sweep_is_an_axis_and_empty_panels_are_omitted(project, figures):
    write_csv("user.csv").rename(columns={"a": "=<b>$|_"}).to_csv("user.csv", index=False)
    sweep = {"weight_decay": [1, 0, 0.01], "target": ["y", "=<b>$|_"]}
    datasets = [{"name": "user", "path": "user.csv", "target": "y"}]
    html = render_report(project, datasets=datasets, sweep=sweep, widths=[8, 16], depths=[1])
    assert figures.keys() == get_figure_captions(project.study).keys()
    assert [len(figures[name].axes) for name in ("sweep_weight_decay", "sweep_target", "error_by_size")] == [2, 1, 2]
    axes = figures["sweep_weight_decay"].axes[0]
    rows = project.read_table("summary").query("target == 'y' and width == 8").sort_values("weight_decay")
    np.testing.assert_allclose(axes.lines[0].get_xydata(), rows[["weight_decay", "rmse_mean"]])
    assert [text.get_text() for text in axes.get_legend().texts][:2] == ["width 8", "width 16"]
    assert 'id="failed_nets"' not in html
    assert "No net collapsed" in html
    assert "<b>" not in html
    assert ",'=<b>" in project.read_table_text("runs")
    assert ",'=<b>" in project.read_table_text("rmse")
    assert r"=\<b\>$\|\_" in (project.output_directory / "tables" / "rmse.md").read_text()


def test_report_figures_have_the_width_and_font_size_of_the_study(project, figures):
    datasets = [TINY_STUDY["datasets"][0] | {"noise": [0.1, 0.5]}]
    render_report(project, datasets=datasets, figures={"width": 2.5, "font_size": 7})
    assert {figure.get_figwidth() for figure in figures.values()} == {2.5}
    figure = figures["training_curves"]
    figure.draw_without_rendering()
    first_axes, second_axes = figure.axes
    assert first_axes.xaxis.label.get_fontsize() == pytest.approx(7)
    legend_box = first_axes.get_legend().get_window_extent()
    assert 0 <= legend_box.x0 < legend_box.x1 <= figure.bbox.x1
    assert second_axes.title.get_window_extent().y1 < legend_box.y0
    assert legend_box.y1 < first_axes.xaxis.label.get_window_extent().y0


@pytest.mark.parametrize("widths", [[3], ["d", 3]])
def test_report_one_shape_has_no_heatmap_and_draws_noise_free_test_curve(project, figures, widths):
    html = render_report(project, widths=widths, depths=[1])
    assert 'id="width_by_depth"' not in html
    assert figures.keys() == get_figure_captions(project.study).keys()
    [axes] = figures["training_curves"].axes
    assert "noise-free test rows" in [text.get_text() for text in axes.get_legend().texts]
    test_line = next(line for line in axes.lines if line.get_linestyle() == ":")
    np.testing.assert_allclose(test_line.get_xydata(), project.read_table("curves")[["epoch", "test_rmse"]])


@pytest.mark.slow
def test_report_four_sizes_and_architectures_has_scaling_law(project):
    html = render_report(project, sizes=[20, 40, 80, 160], widths=[2, 4, 8, 16], depths=[1], seeds=1)
    figure_names = {path.stem for path in project.output_directory.glob("figures/*.png")}
    assert figure_names == get_figure_captions(project.study).keys()
    [law] = project.read_table("scaling_law").itertuples()
    assert 'id="error_by_compute"' in html
    assert f"<td>{law.verdict}</td>" in html
    assert f"{law.left_out_miss:.0%} on the largest grid points" in html
