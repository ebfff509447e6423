"""`netsize.load`, and the `Result` that it returns."""

import html
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from netsize.exceptions import UserError
from netsize.model import Model
from netsize.reporting.csv_tables import read_table
from netsize.results.grid_run import open_grid_run
from netsize.results.run import Run
from netsize.results.run_data import RunData
from netsize.results.stored_study import StoredStudy
from netsize.results.trial_run import open_trial_run
from netsize.stats.metric_columns import Tables
from netsize.workflow.manifest import MANIFEST_FILE, read_manifest
from netsize.workflow.outputs import STUDY_RECORD_FILE
from netsize.workflow.publishing import lock_results
from netsize.workflow.study_record import read_study_record

Value = TypeVar("Value")


def load(folder: Path | str) -> "Result":
    """Read the results in `folder`, such as results/NAME. Later runs do not change the returned object."""
    output_directory = Path(folder).absolute()
    with lock_results(output_directory):
        table_files = sorted(output_directory.glob("tables/*.csv"))
        if (output_directory / MANIFEST_FILE).exists():
            owned_names = read_manifest(output_directory)
            table_files = [path for path in table_files if f"tables/{path.name}" in owned_names]
        if not table_files:
            raise UserError(
                f"there are no results in {output_directory}. Name a study's output directory, such as results/default."
            )
        tables = {path.stem: read_table(path) for path in table_files}
        has_report = (output_directory / "report.html").exists()
        answer = (output_directory / "answer.txt").read_text("utf-8") if has_report else ""
        model = _try_read(Model.load, output_directory)
        record = _try_read(read_study_record, output_directory / STUDY_RECORD_FILE)
    return Result(output_directory, tables, answer, model, record)


def _try_read(read: Callable[[Path], Value], path: Path) -> Value | UserError:
    """Return the error instead of raising it, so that the tables load without a usable model or study record."""
    try:
        return read(path)
    except UserError as error:
        return error


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A run's `tables`, as DataFrames by name, its `answer` as text, and its output directory `folder`."""

    folder: Path  # the output directory
    tables: Tables
    answer: str  # empty if the report was not written
    _model: Model | UserError
    _record: dict[str, Any] | UserError

    @property
    def report(self) -> Path:
        """The path of the HTML report, which shows the latest run in `folder`."""
        return self.folder / "report.html"

    @property
    def model(self) -> Model:
        """The selected net of a study with an `answer`."""
        if isinstance(self._model, UserError):
            raise self._model
        return self._model

    def __repr__(self) -> str:
        return f"{self.answer}\nThe report is {self.report}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def net(self, *, epoch: int | None = None, **axes: Any) -> Model:
        """Return the net with these values in the table of runs or trials. An axis with one value may be omitted.

        By default it is the net whose errors the table has. With `epoch`, it is the net after that many epochs.
        """
        with self._open_run(axes) as run:
            return run.load_net() if epoch is None else run.train_net_until(epoch)

    def history(self, **axes: Any) -> pd.DataFrame:
        """Return the errors of each epoch of the run that `axes` select, as in `net`. The run is trained again."""
        with self._open_run(axes) as run:
            return run.compute_history()

    def data(self, **axes: Any) -> RunData:
        """Return the unscaled rows of the run that `axes` select, as in `net`. Only the axes of the data are needed.

        The result unpacks into X_train, y_train, X_validation, y_validation, X_test and y_test, which are also its
        attributes. With weights, it has sample_weight_train and so on.
        """
        with self._open_run(axes, needs_net=False) as run:
            return run.load_data()

    def _open_run(self, axes: dict[str, Any], needs_net: bool = True) -> AbstractContextManager[Run]:
        if isinstance(self._record, UserError):
            raise self._record
        stored_study = StoredStudy(self.folder, self._record)
        if stored_study.study.answer:
            raise UserError(
                "a search has no grid of runs. It saves one net, which is `model`. "
                "For another, run again with `max_bytes`."
            )
        open_run = open_trial_run if stored_study.study.experiments else open_grid_run
        return open_run(stored_study, self.tables, axes, needs_net)


def load_train_and_test_rows(output_directory: Path, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return the (train, test) values[row, column] of the search that saved `model`, with the targets last."""
    from netsize.search.folds import FoldSplitter

    hint = "Give a table of rows with their targets: --rows TABLE."
    record_file = output_directory / STUDY_RECORD_FILE
    with lock_results(output_directory):
        stored_study = StoredStudy(output_directory, read_study_record(record_file)) if record_file.exists() else None
    if not stored_study or not stored_study.study.answer:
        raise UserError(f"{output_directory} holds no search by this release, so it has no test rows. {hint}")
    study = stored_study.study
    try:
        data = stored_study.load_dataset(study.datasets[0], "all", study.seeds[0])
    except (UserError, OSError) as error:
        raise UserError(f"the study's rows are unavailable ({error}) {hint}") from None
    # The search may have changed a column's features, but not the meaning of its values.
    get_meaning = attrgetter("name", "kind", "categories")
    has_same_columns = list(map(get_meaning, data.info.input_columns)) == list(map(get_meaning, model.schema.columns))
    if not has_same_columns or data.info.task != model.task:
        raise UserError(f"the rows in {output_directory} do not fit this model. {hint}")
    folds = FoldSplitter(data, study.split).get_test_folds()
    test_indices = np.concatenate([fold.held_out for fold in folds])
    return data.values[folds[0].train], data.values[test_indices]
