"""Behaviour that Windows needs, tested with its path module and its documented errors."""

import errno
import ntpath
import os
from pathlib import Path

from helpers.projects import TINY_STUDY

from netsize.config.loading import parse_study
from netsize.utils import files


def test_make_relative_path_other_drive_keeps_path(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", ntpath.relpath)
        relative_path = files.make_relative_path(Path("D:/data/a.csv"), Path("C:/results"))
    assert relative_path == Path("D:/data/a.csv").absolute().as_posix()


def test_atomic_briefly_open_destination_is_replaced(tmp_path, monkeypatch):
    replace = os.replace

    def fail_once(source, destination):
        monkeypatch.setattr(os, "replace", replace)
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, "replace", fail_once)
    with files.write_atomically(tmp_path / "a.txt") as temporary_path:
        temporary_path.write_text("new")
    assert (tmp_path / "a.txt").read_text() == "new"


def test_study_results_with_drive_letter_is_accepted():
    for path in ("C:/My Projects/out", r"C:\My Projects\out"):
        assert parse_study(TINY_STUDY | {"results": path}).output_directory == Path(path)
