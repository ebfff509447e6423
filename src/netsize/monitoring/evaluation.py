"""`netsize.evaluate`."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netsize.data.reading.file_layout import parse_layout
from netsize.model import Model
from netsize.model.saved_scores import SavedScores
from netsize.model.serialization import FILE_NAME
from netsize.monitoring.labeled_rows import OptionalColumn, read_evaluation_rows
from netsize.monitoring.scores import RowScorer, Scores
from netsize.monitoring.text import format_periods, format_scores
from netsize.reporting.csv_tables import read_table
from netsize.workflow.outputs import STUDY_RECORD_FILE
from netsize.workflow.study_record import read_study_record


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The result of `evaluate`.

    Attributes:
        scores: A dict with the keys of answer.csv, and `coverage` and `out_of_range`.
        saved_scores: Those of these keys that the model was saved with.
        periods: The scores over time, as a DataFrame. It is empty without a time column.
        notes, text: The notes on the rows, and what the command prints.
    """

    scores: Scores
    saved_scores: Scores
    periods: pd.DataFrame
    notes: list[str]
    text: str

    def __repr__(self) -> str:
        return "\n".join([self.text, *self.notes]).rstrip()

    def to_json(self) -> str:
        """Return an object with `scores` as its keys, and `saved`, `periods` and `notes`. NaN becomes null."""
        document = _replace_non_finite(self.scores) | {
            "saved": self.saved_scores,
            "periods": list(map(_replace_non_finite, self.periods.to_dict("records"))),
            "notes": self.notes,
        }
        return json.dumps(document, indent=2, allow_nan=False, default=pd.Timestamp.isoformat)


def evaluate(
    model: Model | Path | str,
    table: Any,
    *,
    weight: str | None = None,
    time: str | None = None,
    dates: str | None = None,
    layout: dict[str, Any] | None = None,
) -> Evaluation:
    """Score `model` on the labeled rows in `table`.

    Args:
        model: A Model, a model.json, or the results directory of a table.
        table: A table file, a DataFrame or a dict, with the model's input columns and its targets.
        weight: The column of sample weights. Default: the one that the model was trained with.
        time: The column of dates or numbers to group the rows by. Default: the model's `time`, or its first date.
        dates: "day-first" or "month-first".
        layout: The layout of a table file.
    """
    model_path = None
    if not isinstance(model, Model):
        model_path = Path(model)
        model = Model.load(model_path)
    saved = model.saved_scores or _read_saved_scores(model_path)
    date_names = (column.name for column in model.schema.columns if column.kind == "date")
    time_column = OptionalColumn(time, saved.time_column or next(date_names, ""))
    weight_column = OptionalColumn(weight, model.schema.weight_column)
    rows = read_evaluation_rows(model, table, weight_column, time_column, dates, parse_layout(layout))

    minority_classes = (
        [model.schema.classes[model.threshold.class_index]] if model.threshold else saved.minority_classes
    )
    scorer = RowScorer(model, rows, minority_classes)
    model.add_range_notes(rows.inputs, scorer.predictions.excess)
    scores = scorer.compute_scores(np.arange(len(rows.targets)))
    saved_scores = {name: value for name, value in saved.scores.items() if name in scores}
    periods = scorer.build_period_table()

    weight_name = "" if rows.weights is None else str(rows.weights.name)
    texts = [format_scores(model, scores, saved_scores, weight_name, minority_classes)]
    if rows.times is not None and len(periods) > 1:
        texts.append(format_periods(model.task, periods, str(rows.times.name)))
    return Evaluation(scores, saved_scores, periods, rows.inputs.notes, "\n".join(texts))


def _read_saved_scores(model_path: Path | None) -> SavedScores:
    """Return the scores in the tables beside a model.json of format 6 or earlier, or none if it has no tables."""
    no_scores = SavedScores({}, [], "")
    if model_path is None:
        return no_scores
    directory = model_path.parent if model_path.name == FILE_NAME else model_path
    table_files = [directory / "tables" / f"{name}.csv" for name in ("answer", "calibration")]
    tables = {path.stem: read_table(path) for path in table_files if path.is_file()}
    if "answer" not in tables:
        return no_scores
    record_file = directory / STUDY_RECORD_FILE
    dataset = read_study_record(record_file)["study"]["datasets"][0] if record_file.exists() else {}
    return SavedScores.from_tables(tables, dataset.get("time") or "")


def _replace_non_finite(scores: Scores) -> Scores:
    non_finite_names = [name for name, value in scores.items() if isinstance(value, float) and not math.isfinite(value)]
    return scores | dict.fromkeys(non_finite_names)
