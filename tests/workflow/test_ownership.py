"""netsize deletes and overwrites only the files that it wrote, and gives each table its own output directory."""

import shutil
from pathlib import Path

import pytest
from helpers.projects import TINY_STUDY, open_tiny_inventory, write_csv

from netsize.config.loading import parse_study
from netsize.exceptions import UserError
from netsize.planning.partial_report import write_partial_report
from netsize.planning.prune import prune_study
from netsize.workflow import table_run
from netsize.workflow.manifest import read_manifest
from netsize.workflow.outputs import get_outputs_by_stage
from netsize.workflow.ownership import FileOwnership
from netsize.workflow.preflight import open_study
from netsize.workflow.table_run import TableRequest, get_default_output_directory, locate_frame, prepare_table_run

IN_WORKING_DIRECTORY = {"results": ".", "figures": {"dpi": 30}}
USER_FILES = [
    *("model.json", "figures/mine.png", "tables/mine.csv", "tables/published.csv", "logs/train/mine.log"),
    *("work/notes/today.txt", "work/jobs/list.npz", "work/read/paper.json", "work/markers/tables-to-do"),
    *("work/study.json", "store/shop/notes.npz", "store/checkpoints/mine.npz", "store/shop/.draft-letter.txt"),
]


def write_user_files(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")


@pytest.mark.slow
def test_run_and_prune_keep_user_files_and_delete_outdated_results(project):
    write_user_files(*USER_FILES, "tables/runs.csv")
    project.write_study(**IN_WORKING_DIRECTORY, claims=["error_falls"], sizes=[40, 60])
    assert "would overwrite tables/runs.csv" in project.run_snakemake(expect_success=False)
    Path("tables/runs.csv").unlink()
    project.run_netsize("run", "study.yaml", env={"HOME": str(project.directory / "study.yaml" / "unwritable")})
    assert Path("tables/claims.csv").exists()

    project.write_study(**IN_WORKING_DIRECTORY)
    project.run_snakemake()
    assert prune_study(open_tiny_inventory(**IN_WORKING_DIRECTORY), delete=True)[0] == 12
    assert len(list(Path("work/jobs").glob("bump-*"))) == 1
    assert not Path("tables/claims.csv").exists()
    assert [name for name in USER_FILES if Path(name).read_text() != "mine"] == []
    existing_names = {str(path) for path in [*Path("figures").iterdir(), *Path("tables").iterdir()]}
    assert existing_names - set(USER_FILES) <= read_manifest(Path())


@pytest.mark.parametrize(
    "name",
    ["report.html", "figures/error_by_size.pdf", "logs/snakemake.log", "logs/render/report.log", "store", "work"],
)
def test_open_study_conflicting_user_file_raises_user_error(project, name):
    write_user_files(name)
    with pytest.raises(UserError, match=f"{name}.*Move it"):
        open_study(TINY_STUDY | IN_WORKING_DIRECTORY)


def test_ownership_unwritten_file_is_released(project):
    ownership = FileOwnership(Path(), parse_study(TINY_STUDY))
    ownership.claim_all_files()
    write_user_files("tables/runs.csv")  # as by a run that then fails
    ownership.release_unwritten_files()
    write_user_files("tables/summary.csv")
    with pytest.raises(UserError, match=r"summary\.csv"):
        ownership.check_conflicts()


def test_partial_report_conflicting_user_file_raises_user_error(project):
    project.compute_tables()
    write_user_files("results/tiny/partial/answer.txt")
    with pytest.raises(UserError, match=r"partial/answer\.txt"):
        write_partial_report(open_tiny_inventory())


def test_ownership_without_manifest_uses_markers_or_report(project):
    study = parse_study(TINY_STUDY)
    write_user_files(*get_outputs_by_stage(study)["tables"], "work/markers/tables-0123456789abcdef", "report.html")
    with pytest.raises(UserError, match=r"report\.html"):
        FileOwnership(Path(), study).check_conflicts()
    shutil.rmtree("work")
    Path("report.html").write_text('<p class="quiet">netsize report · 12 nets</p>', "utf-8")
    FileOwnership(Path(), study).check_conflicts()


def test_default_output_directory_is_unique_and_stable_for_table_and_target(project):
    long_name = "x" * 60
    Path("other").mkdir()
    names = ["sales.2023.csv", "sales.2024.csv", "other/sales.2023.csv", f"{long_name}1.csv", f"{long_name}2.csv"]
    requests = [(name, "y 1") for name in [*names, "a b.csv", "a_b.csv"]] + [("a_b.csv", "y+1")]

    def prepare_all(seed):
        directories = []
        for name, target in requests:
            write_csv(name, 40, seed).rename(columns={"y": "y 1", "c": "y+1"}).to_csv(name, index=False)
            directories.append(get_default_output_directory(Path(name), target))
            prepare_table_run(TableRequest(Path(name), target, directories[-1]))
        return directories

    directories = prepare_all(seed=0)
    assert directories[0] == Path("results/sales-y-1")
    assert len(set(directories)) == len(requests)
    assert prepare_all(seed=1) == directories
    shutil.rmtree(directories[0])
    assert get_default_output_directory(Path("other/../sales.2024.csv"), "y 1") == directories[1]


def test_default_output_directory_is_unique_and_stable_for_frame(project):
    target = "y" * 60

    def prepare_frame(seed):
        frame = write_csv("a.csv", 40, seed).rename(columns={"y": target})
        file_name, get_directory = locate_frame(frame, target)
        directory = get_directory()
        prepare_table_run(TableRequest(directory / file_name, target, directory), frame)
        return directory

    assert prepare_frame(0) == prepare_frame(0) != prepare_frame(1) == prepare_frame(1)


@pytest.mark.parametrize("message", ["changed while it was being read", "has just taken"])
def test_prepare_table_run_concurrent_change_raises_user_error(project, monkeypatch, message):
    load_frame = table_run.load_frame

    def load_and_interfere(*arguments):
        frame = load_frame(*arguments)
        monkeypatch.setattr(table_run, "load_frame", load_frame)
        if "changed" in message:
            write_csv("a.csv", seed=1)
        else:
            prepare_table_run(TableRequest(Path("a.csv"), "a", Path("out")))
        return frame

    write_csv("a.csv")
    monkeypatch.setattr(table_run, "load_frame", load_and_interfere)
    with pytest.raises(UserError, match=message):
        prepare_table_run(TableRequest(Path("a.csv"), "y", Path("out")))
