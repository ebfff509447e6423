"""The rows of a run, in the form that `Model.predict` takes and returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from netsize.data.dataset import PreparedDataset
from netsize.data.reading.column_types import convert_from_days
from netsize.model.model import parse_class_labels
from netsize.preprocessing.encoding import Column
from netsize.preprocessing.scaling import Split

Inputs: TypeAlias = np.ndarray | pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class RunData:
    """Inputs are arrays[row, input] for generated data, and DataFrames for a table. It unpacks into the first six."""

    X_train: Inputs
    y_train: np.ndarray
    X_validation: Inputs
    y_validation: np.ndarray
    X_test: Inputs
    y_test: np.ndarray
    # None unless the dataset has `weight`. Their mean over the table is 1.
    sample_weight_train: np.ndarray | None
    sample_weight_validation: np.ndarray | None
    sample_weight_test: np.ndarray | None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X_train, self.y_train, self.X_validation, self.y_validation, self.X_test, self.y_test))

    def __repr__(self) -> str:
        return (
            f"RunData({self.X_train.shape[1]} inputs, with {len(self.y_train):,} training, "
            f"{len(self.y_validation):,} validation and {len(self.y_test):,} test rows)"
        )


def build_run_data(data: PreparedDataset, row_indices: Split[np.ndarray]) -> RunData:
    arrays: list[Any] = []
    for indices in row_indices:
        arrays += [_decode_inputs(data, indices), _decode_targets(data, indices)]
    arrays += map(data.get_sample_weight, row_indices)
    return RunData(*arrays)


def _decode_inputs(data: PreparedDataset, indices: np.ndarray) -> Inputs:
    columns = data.info.input_columns
    values = data.values[indices, : len(columns)]
    if data.info.row_count is None:
        return values
    return pd.DataFrame({column.name: _decode_column(values[:, index], column) for index, column in enumerate(columns)})


def _decode_targets(data: PreparedDataset, indices: np.ndarray) -> np.ndarray:
    targets = data.get_targets(indices)
    if data.info.classes:
        return parse_class_labels(data.info.classes)[targets.astype(int)]
    return data.info.task.invert_target_transform(targets)


def _decode_column(values: np.ndarray, column: Column) -> Any:
    """Invert `convert_to_numbers`."""
    if column.kind == "category":
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), column.categories)
    if column.kind == "number":
        return values
    times = pd.to_datetime(convert_from_days(values, "us"))
    return times if column.kind == "date" else times.strftime("%H:%M:%S")
