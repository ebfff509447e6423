"""The permutation importance of each column, and the partial dependence of the prediction on the leading ones.

Each input of a net comes from one column. So replacing a column only adds a term to the first layer's preactivations,
and no row is preprocessed once per column.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from netsize.data.dataset import PreparedDataset
from netsize.data.reading.column_types import convert_from_days
from netsize.model import Model
from netsize.nn.mlp import get_layers
from netsize.preprocessing.encoding import Column
from netsize.search.refit import RefitResult
from netsize.stats.metric_columns import Tables

MIN_SAMPLE_ROWS = 2000  # fewer held-out rows are repeated, each time with another permutation
MAX_SAMPLE_ROWS = 5000
MAX_SAMPLE_VALUES = 5_000_000  # rows times the net's inputs
# With more columns, all are measured on a subsample, and this many leading ones again on the whole sample.
MAX_REFINED_COLUMNS = 20
SCREENING_PREDICTIONS = 100_000  # for all columns together
MIN_SCREENING_ROWS = 100
MAX_EFFECT_COLUMNS = 4
EFFECT_ROWS = 150  # over which each point of a partial dependence is averaged
GRID_QUANTILES = np.linspace(0.02, 0.98, 16)
MAX_GRID_CATEGORIES = 8
EFFECT_COLUMNS = ["column", "value", "label", "output", "prediction"]


class _ColumnSubstitution:
    """Predicts the rows values[row, column] with one column replaced. Predictions are of the transformed target."""

    def __init__(self, model: Model, values: np.ndarray) -> None:
        preprocessor = model.preprocessor
        feature_columns = np.array([feature.column_index for feature in preprocessor.features], int)
        self._input_columns = feature_columns[preprocessor.input_feature_positions]
        self._preprocessor = preprocessor
        self._inputs = preprocessor.transform(values)
        first_layer = get_layers(model.weights, model.shape)[0]
        self._first_weights = first_layer[:-1].astype(np.float64)
        self._preactivations = self._inputs @ self._first_weights + first_layer[-1]
        # This model takes the preactivations as its inputs, since its first layer is the identity.
        unit_count = first_layer.shape[1]
        identity = np.eye(unit_count + 1, unit_count, dtype=np.float32)
        weights = np.append(identity, model.weights[first_layer.size :])
        self._remaining_model = replace(model, shape=model.shape._replace(input_count=unit_count), weights=weights)

    def predict_unchanged(self) -> np.ndarray:
        return self._remaining_model.predict_inputs(self._preactivations)

    def predict_with_inputs(self, column_index: int, other_inputs: np.ndarray) -> np.ndarray:
        """Take the column from other_inputs[row, input], which is a result of `Preprocessor.transform`."""
        return self._predict(column_index, other_inputs[None, :, self._input_columns == column_index])

    def predict_with_values(self, column_index: int, column_values: np.ndarray) -> np.ndarray:
        """Return predictions[point * row] for the raw column_values[point, row]. The row axis may have length 1."""
        features = self._preprocessor.features_by_column[column_index]
        column_preprocessor = self._preprocessor.select_features(feature.encoded_index for feature in features)
        values = np.broadcast_to(column_values.reshape(-1, 1), (column_values.size, column_index + 1))
        return self._predict(column_index, column_preprocessor.transform(values).reshape(*column_values.shape, -1))

    def _predict(self, column_index: int, column_inputs: np.ndarray) -> np.ndarray:
        """`column_inputs` is [point, row, input of the column]."""
        input_mask = self._input_columns == column_index
        changes = (column_inputs - self._inputs[:, input_mask].astype(np.float64)) @ self._first_weights[input_mask]
        return self._remaining_model.predict_inputs(np.concatenate(self._preactivations + changes))


class _Sample(NamedTuple):
    """Held-out rows in random order. They index the table, except `fit_indices`."""

    row_indices: np.ndarray
    donor_indices: np.ndarray  # the rows that supply the permuted column
    fit_indices: np.ndarray  # the fit that held each row out

    def truncate(self, row_count: int) -> "_Sample":
        return _Sample(*(indices[:row_count] for indices in self))


def build_explanation_tables(data: PreparedDataset, tested_fits: list[RefitResult], saved_model: Model) -> Tables:
    """Return the table "importance" from the held-out rows of `tested_fits`, and "effects" for `saved_model`."""
    sample = _draw_sample(tested_fits)
    columns = data.info.input_columns
    column_indices = np.arange(len(columns))
    importances = np.zeros(len(columns))
    if len(columns) > MAX_REFINED_COLUMNS:
        subsample = sample.truncate(max(SCREENING_PREDICTIONS // len(columns), MIN_SCREENING_ROWS))
        importances = _measure_importances(data, tested_fits, subsample, column_indices)
        column_indices = np.argsort(-abs(importances), kind="stable")[:MAX_REFINED_COLUMNS]
    importances[column_indices] = _measure_importances(data, tested_fits, sample, column_indices)

    ranking = np.argsort(-importances, kind="stable")
    features_by_column = saved_model.preprocessor.features_by_column
    leading_indices = [index for index in ranking if importances[index] > 0 and features_by_column[index]]
    return {
        "importance": pd.DataFrame(
            {"column": [columns[index].name for index in ranking], "importance": importances[ranking]}
        ),
        "effects": _build_effect_table(data, saved_model, leading_indices[:MAX_EFFECT_COLUMNS]),
    }


def _draw_sample(fits: list[RefitResult]) -> _Sample:
    rng = np.random.default_rng(0)
    row_indices = np.concatenate([fit.held_out.row_indices for fit in fits])
    fit_indices = np.repeat(np.arange(len(fits)), [len(fit.held_out.row_indices) for fit in fits])
    repeats = range(-(-MIN_SAMPLE_ROWS // len(row_indices)))
    positions = np.concatenate([rng.permutation(len(row_indices)) for _ in repeats])
    donor_indices = np.concatenate([rng.permutation(row_indices) for _ in repeats])
    input_count = max(fit.model.shape.input_count for fit in fits)
    row_count = min(MAX_SAMPLE_VALUES // max(input_count, len(fits[0].model.schema.columns)), MAX_SAMPLE_ROWS)
    return _Sample(row_indices[positions], donor_indices, fit_indices[positions]).truncate(row_count)


def _measure_importances(
    data: PreparedDataset, fits: list[RefitResult], sample: _Sample, column_indices: np.ndarray
) -> np.ndarray:
    """Return the increase of the error on `sample` when each of `column_indices` is permuted."""
    task = data.info.task
    residuals = np.empty((1 + len(column_indices), len(sample.row_indices)))  # unchanged, then for each column
    for fit_index in np.unique(sample.fit_indices):
        fit = fits[fit_index]
        row_mask = sample.fit_indices == fit_index
        row_indices = sample.row_indices[row_mask]
        substitution = _ColumnSubstitution(fit.model, data.values[row_indices])
        donor_inputs = fit.model.preprocessor.transform(data.values[sample.donor_indices[row_mask]])
        targets = data.get_targets(row_indices)
        target_scale = fit.held_out.target_scale
        residuals[:, row_mask] = task.compute_residuals(substitution.predict_unchanged(), targets, target_scale)
        features_by_column = fit.model.preprocessor.features_by_column
        for position, column_index in enumerate(column_indices, 1):
            if features_by_column[column_index]:
                predictions = substitution.predict_with_inputs(column_index, donor_inputs)
                residuals[position, row_mask] = task.compute_residuals(predictions, targets, target_scale)
    sample_weight = data.get_sample_weight(sample.row_indices)
    errors = np.array([task.compute_error(row_residuals, sample_weight=sample_weight) for row_residuals in residuals])
    return errors[1:] - errors[0]


def _build_effect_table(data: PreparedDataset, model: Model, column_indices: list[int]) -> pd.DataFrame:
    """Return the mean prediction of each output at grid points of each of `column_indices` (Friedman, 2001)."""
    task = data.info.task
    rng = np.random.default_rng(0)
    sample_indices = rng.choice(len(data.values), min(len(data.values), MAX_SAMPLE_ROWS), replace=False)
    row_indices = sample_indices[:EFFECT_ROWS]
    substitution = _ColumnSubstitution(model, data.values[row_indices])
    rows = []
    for column_index in column_indices:
        column = data.info.input_columns[column_index]
        column_values = data.values[sample_indices, column_index]
        if np.isnan(column_values).all():
            continue
        points, grid = _build_grid(column, column_values, len(row_indices), rng)
        predictions = substitution.predict_with_values(column_index, grid)
        predictions = predictions.reshape(len(points), len(row_indices), -1)
        means = task.invert_target_transform(np.average(predictions, 1, data.get_sample_weight(row_indices)))
        for output_name, output_means in zip(task.classes or task.target_names, means.T, strict=True):
            for point, mean in zip(points, output_means, strict=True):
                rows.append((column.name, *_describe_point(column, point), output_name, mean))
    return pd.DataFrame(rows, columns=EFFECT_COLUMNS)


def _build_grid(
    column: Column, values: np.ndarray, row_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return (points, grid[point, row]) for a column with these `values`.

    A point of a date stands for the dates around it, so that daily and weekly cycles average out.
    The points of other columns end with NaN if any value is missing.
    """
    present = np.sort(values[~np.isnan(values)])
    distinct, counts = np.unique(present, return_counts=True)
    if column.kind == "category":
        points = distinct[np.argsort(-counts, kind="stable")[:MAX_GRID_CATEGORIES]]
    elif len(distinct) <= len(GRID_QUANTILES):
        points = distinct
    elif column.kind == "date":
        periods = np.array_split(present, len(GRID_QUANTILES))
        grid = np.array([rng.choice(period, row_count) for period in periods])
        return np.array([period[len(period) // 2] for period in periods]), grid
    else:  # the quantiles of the distinct values also cover a column that is mostly one value
        points = np.unique(np.quantile(present, GRID_QUANTILES, method="nearest"))
        if len(points) < len(GRID_QUANTILES) / 2:
            points = np.union1d(points, np.quantile(distinct, GRID_QUANTILES, method="nearest"))
    if len(present) < len(values):
        points = np.append(points, np.nan)
    return points, points[:, None]


def _describe_point(column: Column, point: float) -> tuple[float, str | None]:
    """Return (value, label) in the column's own units. Both are empty for a missing value."""
    if np.isnan(point) or column.kind == "number":
        return point, None
    if column.kind == "category":
        return np.nan, column.categories[int(point)]
    timestamp = pd.Timestamp(convert_from_days(point, "s"))
    return np.nan, timestamp.isoformat(" ") if column.kind == "date" else timestamp.time().isoformat()
