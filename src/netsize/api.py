"""`netsize.run` and `netsize.run_study`, for scripts and notebooks."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from netsize.config.loading import parse_study, read_yaml
from netsize.config.schema import AnswerConfig
from netsize.config.teacher import register_teacher
from netsize.data.config import DatasetConfig
from netsize.data.reading import type_columns
from netsize.data.reading.file_layout import parse_layout
from netsize.data.table import build_hints
from netsize.results import Result, load
from netsize.utils.process_state import PROCESS_STATE
from netsize.utils.validation import translate_validation_errors
from netsize.workflow.cores import ALL_CORES, limit_cores_by_memory
from netsize.workflow.generated_study import Target
from netsize.workflow.in_process import LIBRARY_STATE_LOCK
from netsize.workflow.progress import run_search_with_progress
from netsize.workflow.study_process import run_study_process
from netsize.workflow.table_run import (
    DATASET_NAME,
    TableRequest,
    build_target_option,
    get_default_output_directory,
    locate_frame,
    parse_target,
    prepare_table_run,
    select_specified_options,
)

# Importing scikit-learn sets the first two if they are unset, and looking for a GPU sets the third.
LIBRARY_ENVIRONMENT_VARIABLES = ("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "CUDA_DEVICE_MAX_CONNECTIONS")

_DIRECTORY_LOCKS: dict[Path, threading.Lock] = {}


def run(
    table: Any,
    target: str | Sequence[str],
    *,
    task: str | None = None,
    out: Path | str | None = None,
    loss: str | None = None,
    quantile: float | None = None,
    target_transform: str | None = None,
    weight: str | None = None,
    threshold: float | None = None,
    min_recall: float | None = None,
    categorical: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    group: str | None = None,
    time: str | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    not_missing: float | Sequence[float] | None = None,
    dates: str | None = None,
    outliers: str | None = None,
    duplicates: str | None = None,
    layout: dict[str, Any] | None = None,
    tolerance: float = AnswerConfig().tolerance,
    max_bytes: int | None = None,
    goal_rmse: float | None = None,
    budget: float = 1.0,
    teacher: Any = None,
    cores: int | None = None,
) -> Result:
    """Find the smallest good net for `target`, in this process. `table` is a path or a data frame.

    The options are those of `netsize run TABLE`, with the layout options in the dict `layout`. `teacher` may also be a
    scikit-learn estimator or a factory of one. A frame is saved in the output directory, as Parquet.
    """
    parsed_target = parse_target(target)
    sheet = parse_layout(layout).sheet
    dataset_options = {
        "loss": loss,
        "quantile": quantile,
        "target_transform": target_transform,
        "weight": weight,
        "categorical": _list_column_names(categorical),
        "drop": _list_column_names(drop),
        "group": group,
        "time": time,
        "missing": [missing] if isinstance(missing, str | int | float) else list(missing or []),
        "not_missing": not_missing,
        "dates": dates,
        "task": task,
        "outliers": outliers,
        "layout": layout,
    }
    answer_options: dict[str, Any] = {
        "tolerance": tolerance,
        "max_bytes": max_bytes,
        "goal_rmse": goal_rmse,
        "threshold": threshold,
        "min_recall": min_recall,
    }
    split_options = {"duplicates": duplicates}

    with _restore_process_state(), register_teacher(teacher) as teacher_name:
        answer_options["teacher"] = teacher_name
        frame = None
        get_directory: Callable[[], Path]
        if isinstance(table, str | os.PathLike):
            table_file = Path(table)
            get_directory = partial(get_default_output_directory, table_file, parsed_target, sheet)
        else:
            with LIBRARY_STATE_LOCK:
                frame = _convert_frame(table, parsed_target, dataset_options)
                table_file, get_directory = locate_frame(frame, parsed_target)

        with _reserve_directory(partial(Path, out) if out else get_directory) as output_directory:
            if frame is not None:
                table_file = output_directory / table_file
            request = TableRequest(
                table_file, parsed_target, output_directory, dataset_options, answer_options, budget, split_options
            )
            with LIBRARY_STATE_LOCK:
                files = prepare_table_run(request, frame)
            del frame  # the fits need its memory
            cores = cores or limit_cores_by_memory(files.get_info_file(DATASET_NAME))
            run_search_with_progress(files, cores, write_logs=False)
            with LIBRARY_STATE_LOCK:
                return load(output_directory)


def run_study(study: Path | str | dict[str, Any], *, cores: int | None = None) -> Result:
    """Train the nets that `study` still lacks, and load its results. `study` is a file, or a dict of the same keys."""
    parsed_study = parse_study(study if isinstance(study, dict) else read_yaml(Path(study)))
    working_directory = Path.cwd()
    if parsed_study.runs_in_file_directory and not isinstance(study, dict):
        working_directory /= Path(study).parent
    with _reserve_directory(lambda: working_directory / parsed_study.output_directory) as output_directory:
        run_study_process(parsed_study, cores or ALL_CORES, working_directory)
        with _restore_process_state(), LIBRARY_STATE_LOCK:
            return load(output_directory)


def _list_column_names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, [] if names is None else names))


def _convert_frame(table: Any, target: Target, dataset_options: dict[str, Any]) -> pd.DataFrame:
    """Return a pandas copy of `table` with the column types of `read_table`, which Parquet can store."""
    options = select_specified_options(dataset_options) | build_target_option(target)
    with translate_validation_errors():
        dataset = DatasetConfig.model_validate({"name": DATASET_NAME, "path": "frame"} | options)
    hints = replace(build_hints(dataset), index_by_line=False)
    return type_columns(table, dataset_options["missing"], hints)


@contextmanager
def _restore_process_state() -> Iterator[None]:
    """Undo the changes of libraries to the warning filters and the environment, once no other call is in progress."""
    with PROCESS_STATE.enter_context(warnings.catch_warnings), PROCESS_STATE.enter_context(_restore_environment):
        yield


@contextmanager
def _restore_environment() -> Iterator[None]:
    unset_names = [name for name in LIBRARY_ENVIRONMENT_VARIABLES if name not in os.environ]
    try:
        yield
    finally:
        for name in unset_names:
            os.environ.pop(name, None)


@contextmanager
def _reserve_directory(get_directory: Callable[[], Path]) -> Iterator[Path]:
    """Yield the absolute output directory, once no other thread of this process uses it.

    `get_directory` is called again after waiting, since the other thread may have used it for another table.
    """
    while True:
        output_directory = get_directory().absolute()
        with _DIRECTORY_LOCKS.setdefault(output_directory.resolve(), threading.Lock()):
            if get_directory().absolute() == output_directory:
                yield output_directory
                return
