"""The results of one `netsize run TABLE`. The tests that need it are in one file, so that workers seldom repeat it."""

import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
import yaml
from bs4 import BeautifulSoup
from helpers.houses import TARGET, make_houses
from helpers.projects import REPOSITORY_ROOT, Project
from typer.testing import CliRunner

from netsize import Model, NetsizeRegressor, UserError
from netsize.cli.app import app
from netsize.config.loading import parse_study
from netsize.data.dataset import DatasetInfo
from netsize.model.schema import Schema
from netsize.preprocessing.encoding import Column
from netsize.reporting.csv_tables import read_table
from netsize.reporting.search.summary_text import build_summary

OUTPUT_DIRECTORY_NAME = "my {results} $HOME 'é'"
# The report is in a frame, because Chromium's window cannot be as narrow as a phone.
PROBE_PAGE = """<iframe src="report.html" style="width: %dpx; height: 800px; border: 0" onload="
  const page = this.contentDocument;
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, scripts: page.scripts.length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    answerTop: page.querySelector('.headline').getBoundingClientRect().top,
    images: [...page.images].map(image => image.naturalWidth)})"></iframe><pre></pre>"""


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    """A project after one complete run, with special characters in every name. Tests must not change it."""
    project = Project(tmp_path_factory.mktemp("houses"))
    project.output_directory = project.directory / OUTPUT_DIRECTORY_NAME
    make_houses().to_csv(project.directory / "houses.csv", index=False)
    options = ["--out", OUTPUT_DIRECTORY_NAME, "--budget", "0.03", "--goal-rmse", "1", "--cores", "1"]
    output = project.run_netsize("run", "houses.csv", "--target", TARGET, *options)
    project.printed_text = " ".join(output.split())
    return project


@pytest.fixture
def model(table_run):
    return Model.load(table_run.output_directory)


def test_run_table_prints_answer_and_writes_only_output_directory(table_run):
    text = table_run.printed_text
    scores = table_run.read_table("answer").set_index("model")
    assert f"{scores.loc['net', 'parameters']:,.0f} parameters, {scores.loc['net', 'bytes']:,} bytes" in text
    assert "Twice as many" in text
    assert "distilled" not in text
    assert "distilled" in (table_run.output_directory / "report.html").read_text("utf-8")
    assert "RMSE 1 with the net: cannot tell" in text
    assert scores.loc["net", "rmse"] < 0.6 * scores.loc["linear", "rmse"]
    assert {path.name for path in table_run.directory.iterdir()} == {"houses.csv", OUTPUT_DIRECTORY_NAME}
    study = yaml.safe_load((table_run.output_directory / "study.yaml").read_bytes())
    assert study["datasets"][0]["drop"] == ["id", "=1+1"]


def read_summary_arguments(table_run):
    directory = table_run.output_directory
    tables = {path.stem: read_table(path) for path in directory.glob("tables/*.csv")}
    study = parse_study(yaml.safe_load((directory / "study.yaml").read_bytes()))
    return study, DatasetInfo.read(next(directory.glob("work/read/*.json"))), tables


def test_summary_pruned_net_reports_flash_of_export_and_estimated_error(table_run, model, tmp_path):
    export_text = model.to_c(tmp_path / "net.c")
    exported_flash = re.search(r"M4: about ([\d,]+)", export_text)[1]
    printed_flash = re.search(r"pruned to [\d,]+ parameters, [\d,]+ bytes \(about ([\d,]+)", table_run.printed_text)[1]
    assert int(printed_flash.replace(",", "")) == pytest.approx(int(exported_flash.replace(",", "")), rel=0.05)
    assert "measured excess over the teacher" in (table_run.output_directory / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("ratios", "verdict"), [([1.02, 0.9, 1.15], "not clearly better"), ([1.02, 0.999, 1.04], "no better")]
)
def test_summary_verdict_on_constant_follows_interval(table_run, ratios, verdict):
    study, info, tables = read_summary_arguments(table_run)
    scores = tables["answer"]
    scores.loc[scores["model"] == "mean", ["net_ratio", "net_ratio_low", "net_ratio_high"]] = ratios
    assert f"{verdict} than a constant" in build_summary(study, info, tables).cautions[0]


@pytest.mark.parametrize(("smaller_net_error", "expects_warning"), [(1.025, False), (1.1, True)])
def test_summary_suggests_larger_net_only_if_largest_is_clearly_best(table_run, smaller_net_error, expects_warning):
    study, info, tables = read_summary_arguments(table_run)
    candidates = tables["candidates"]
    is_net = candidates["model"] == "net"
    candidates["chosen"] = candidates.index == candidates.index[is_net][-1]
    candidates.loc[is_net, "validation_rmse"] = smaller_net_error
    candidates.loc[candidates["chosen"], "validation_rmse"] = 1.0
    assert ("No larger net was tried" in " ".join(build_summary(study, info, tables).cautions)) == expects_warning


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([1.25, 1.15, 1.35], "net 25% worse"),
        ([1.05, 0.95, 1.15], "not resolved"),
        ([1.0, 0.96, 1.04], "tie"),
        ([0.8, 0.5, 1.01], "not resolved"),
        ([0.8, 0.7, 0.9], "net 20% better"),
    ],
)
def test_summary_verdict_on_baseline_follows_interval(table_run, ratios, verdict):
    study, info, tables = read_summary_arguments(table_run)
    scores = tables["answer"]
    scores.loc[scores["model"] == "boosted_trees", ["net_ratio", "net_ratio_low", "net_ratio_high"]] = ratios
    assert build_summary(study, info, tables).table.set_index("model")["verdict"]["boosted trees"] == verdict


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [([0.98, 0.95, 1.01], "would help little"), ([0.98, 0.8, 1.1], "may help"), ([0.9, 0.8, 0.95], "would help")],
)
def test_summary_verdict_on_more_rows_follows_interval(table_run, ratios, verdict):
    study, info, tables = read_summary_arguments(table_run)
    forecast = tables["forecast"]
    forecast["rmse"] = 1.0
    forecast.loc[forecast["times"] == 2, ["rmse", "rmse_low", "rmse_high"]] = ratios
    assert build_summary(study, info, tables).findings[0].startswith(f"More rows: {verdict}.")


@pytest.mark.parametrize(("factor", "expects_warning"), [(0.99, False), (1.01, True)])
def test_summary_warns_of_blocked_split_only_if_intervals_are_disjoint(table_run, factor, expects_warning):
    study, info, tables = read_summary_arguments(table_run)
    tables["blocked"]["rmse_low"] = factor * tables["answer"]["rmse_high"][0]
    assert ("In time order (sold)" in str(build_summary(study, info, tables))) == expects_warning


def test_run_small_table_tests_on_every_row_and_refits_on_all(table_run, model, houses):
    net_scores = table_run.read_table("answer").iloc[0]
    predictions = table_run.read_table("predictions")
    net_curve = table_run.read_table("learning_curve").query("model == 'net'")
    assert sorted(predictions["target"]) == sorted(houses[TARGET])
    residuals = predictions["target"] - predictions["prediction"]
    assert net_scores["rmse"] == pytest.approx(np.sqrt(np.square(residuals).mean()))
    assert net_scores["rmse"] == pytest.approx(net_curve["rmse"].iloc[-1])
    assert (net_scores["bytes"], net_scores["train_rows"], net_scores["saved_rows"]) == (model.bytes, 240, 300)
    assert "then fitted on all 300 rows" in (table_run.output_directory / "report.html").read_text("utf-8")


def test_plan_status_and_prune_report_finished_search(table_run, monkeypatch):
    monkeypatch.chdir(table_run.directory)
    expected_outputs = {"plan": "nothing to do", "status": ": finished", "prune": "delete 0 unused runs"}
    for command, expected in expected_outputs.items():
        assert expected in CliRunner().invoke(app, [command, str(table_run.output_directory / "study.yaml")]).stdout


@pytest.mark.slow
def test_torch_and_onnx_exports_match_predict(table_run, model, houses, tmp_path):
    onnx_file = tmp_path / "net.onnx"
    table_run.run_netsize("export", str(table_run.output_directory), str(onnx_file))
    onnx.checker.check_model(onnx_file, full_check=True)
    inputs = model.inputs(houses)
    torch_outputs = model.to_torch()(torch.from_numpy(inputs)).detach().numpy()
    [onnx_outputs] = onnxruntime.InferenceSession(onnx_file).run(["prediction"], {"inputs": inputs})
    for outputs in (torch_outputs, onnx_outputs):
        np.testing.assert_allclose(outputs[:, 0], model.predict(houses), rtol=1e-5)


def test_predict_interval_option_adds_calibrated_bounds(table_run, model, tmp_path):
    houses = make_houses(1000)[300:].reset_index(drop=True)  # new rows from the same distribution
    houses.to_csv(tmp_path / "new.csv", index=False)
    paths = [str(table_run.output_directory), str(tmp_path / "new.csv")]
    intervals = pd.read_csv(io.StringIO(CliRunner().invoke(app, ["predict", *paths, "--interval", "0.9"]).stdout))
    assert list(intervals) == ["prediction", "low", "high"]
    assert (intervals["high"] - intervals["low"]).round(3).nunique() > 100
    assert 0.85 < houses[TARGET].between(intervals["low"], intervals["high"]).mean() < 0.99
    np.testing.assert_allclose(intervals[["low", "high"]].T, model.predict_interval(houses))


def test_export_int8_without_work_directory_uses_same_test_rows(table_run, houses, tmp_path):
    def export_int8(source, *options):
        return CliRunner().invoke(app, ["export", str(source), str(tmp_path / "net.c"), "--int8", *options])

    expected_output = export_int8(table_run.output_directory).stdout
    assert "the RMSE on 300 rows" in expected_output
    shutil.copytree(table_run.output_directory, tmp_path / "copy", ignore=shutil.ignore_patterns("work"))
    assert export_int8(tmp_path / "copy").stdout == expected_output
    shutil.copy(table_run.output_directory / "model.json", tmp_path)
    assert "--rows TABLE" in export_int8(tmp_path / "model.json").output
    houses.head(50).to_csv(tmp_path / "some.csv", index=False)
    assert "on 50 rows" in export_int8(tmp_path / "model.json", "--rows", str(tmp_path / "some.csv")).stdout


@pytest.mark.slow
def test_estimator_fit_gives_same_model_as_command(table_run, model, houses):
    inputs = houses[[column.name for column in model.schema.columns]]
    estimator = NetsizeRegressor(budget=0.03).fit(inputs, houses[TARGET])
    np.testing.assert_array_equal(estimator.model_.weights, model.weights)
    np.testing.assert_allclose(estimator.predict_interval(inputs), model.predict_interval(inputs))
    actual_nets = estimator.candidates_.query("model == 'net'")
    expected_nets = table_run.read_table("candidates").query("model == 'net'")
    np.testing.assert_array_equal(actual_nets[["bytes", "chosen"]], expected_nets[["bytes", "chosen"]])


def test_predict_keeps_empty_rows_and_matches_columns_by_name(table_run, model, houses, tmp_path):
    # In this file `town` holds only 1 and 2, and an unused column holds ambiguous dates.
    rows = houses[houses["town"] < "A"].head(6).reset_index(drop=True)
    new_rows = rows[["sold", "town", "area"]].rename(columns=str.upper).assign(seen="01/02/2024")
    new_rows.loc[[2, 5]] = np.nan
    new_rows.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    command = table_run.build_netsize_command("predict", str(table_run.output_directory), str(tmp_path / "new.csv"))
    process = subprocess.run(command, cwd=REPOSITORY_ROOT / "src", capture_output=True, text=True, check=True)
    predictions = pd.read_csv(io.StringIO(process.stdout))["prediction"]
    assert len(predictions) == 6
    assert np.isfinite(predictions).all()
    assert "2 missing cell(s)" in process.stderr
    np.testing.assert_allclose(predictions[[0, 1, 3, 4]], model.predict(rows)[[0, 1, 3, 4]], rtol=1e-12)


def test_model_predict_handles_numeric_and_unknown_categories(model, houses):
    row = houses.head(1)
    assert model.predict(row.assign(town=2.0)) == model.predict(row.assign(town="2"))
    assert model.predict(row.assign(town="X")) == model.predict(row.assign(town="Y")) != model.predict(row)


def test_schema_without_header_detects_target_by_column_count(tmp_path):
    header = ["column_1", "column_2", "column_3"]
    schema = Schema([Column("column_2"), Column("column_3")], ["column_1"], header, [])
    path = tmp_path / "no_header.csv"
    for text in ("9,4,7\n8,5,3\n", "4,7\n5,3\n"):
        path.write_text(text)
        assert schema.read_rows(path).values.tolist() == [[4, 7], [5, 3]]
    path.write_text("4\n5\n")
    with pytest.raises(UserError, match="no header"):
        schema.read_rows(path)


@pytest.mark.parametrize(
    ("modify_rows", "message"),
    [
        (lambda rows: rows.drop(columns="area"), "needs the column 'area'"),
        (lambda rows: rows.assign(area="big"), "must hold numbers"),
        (lambda rows: rows.assign(sold=3), "must hold dates"),
    ],
)
def test_model_predict_invalid_rows_raise_user_error(model, houses, modify_rows, message):
    with pytest.raises(UserError, match=message):
        model.predict(modify_rows(houses))


@pytest.mark.parametrize(
    ("changes", "message"), [({"format": 99}, "newer netsize"), ({"weights": [1], "sparse_layers": []}, "damaged")]
)
def test_model_load_newer_or_corrupt_file_raises_user_error(table_run, tmp_path, changes, message):
    document = json.loads((table_run.output_directory / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(document | changes))
    with pytest.raises(UserError, match=message):
        Model.load(tmp_path)


@pytest.mark.slow
def test_run_edited_study_is_not_overwritten_and_resumes_after_move(table_run, project):
    directory = project.directory / "moved {here}"
    shutil.copytree(table_run.output_directory, directory)
    project.output_directory = directory
    study_file = directory / "study.yaml"
    edited_text = study_file.read_text("utf-8").replace("tolerance: 0.02", "tolerance: 0.9")
    study_file.write_text(edited_text, "utf-8")
    search_files = list(directory.glob("work/search/*"))
    table_arguments = [str(table_run.directory / "houses.csv"), "--target", TARGET, "--out", directory.name]
    assert "has your edits" in project.run_netsize("run", *table_arguments, expect_success=False)
    assert study_file.read_text("utf-8") == edited_text
    project.run_netsize("run", str(study_file), "--cores", "1", "--", "--", "tables")
    assert list(directory.glob("work/search/*")) == search_files
    assert project.read_table("answer")["bytes"][0] < table_run.read_table("answer")["bytes"][0]


def test_audit_table_escapes_spreadsheet_formulas(table_run):
    assert "'=1+1" in set(table_run.read_table("audit")["column"])
    assert "=1+1" in set(read_table(table_run.output_directory / "tables" / "audit.csv")["column"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("width", [1280, 375])
def test_report_in_browser_fits_width_and_runs_no_script(table_run, houses, tmp_path, width):
    shutil.copy(table_run.output_directory / "report.html", tmp_path)
    probe_file = tmp_path / "probe.html"
    probe_file.write_text(PROBE_PAGE % width)
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    process = subprocess.run(["chromium", *flags, "--dump-dom", probe_file.as_uri()], capture_output=True, timeout=120)
    page = json.loads(BeautifulSoup(process.stdout, "html.parser", from_encoding="utf-8").pre.text)
    assert (page["title"], page["scripts"], page["overflow"]) == ("houses · netsize", 0, 0)
    assert page["answerTop"] < 400
    assert len(page["images"]) == 6
    assert all(page["images"])
    assert all(name in page["text"] for name in houses.columns[-3:])
    assert not re.search(r"\bnan\b", page["text"])
    assert "missing from font" not in (table_run.output_directory / "logs" / "render" / "report.log").read_text()
