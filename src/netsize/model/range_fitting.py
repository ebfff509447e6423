"""Fit a model's range check. Its margins are calibrated on rows that the bounds and boxes were not fitted on."""

from dataclasses import replace

import numpy as np

from netsize.data.dataset import PreparedDataset
from netsize.model import Model
from netsize.model.range_boxes import MIN_BOX_ROWS, count_directions, fit_boxes
from netsize.model.range_margins import Extent, calibrate_factor
from netsize.preprocessing.encoding import ColumnEncoder, assign_folds
from netsize.preprocessing.outliers import widen_range
from netsize.preprocessing.preprocessor import Preprocessor
from netsize.preprocessing.range_check import RangeCheck

FOLD_COUNT = 5
FLAGGED_FRACTION = 0.002  # of new rows, for numeric columns and again for categorical ones
MAX_VALUES = 200_000  # rows times inputs. A larger table is sampled
MIN_ROWS = 2000  # of that sample
MAX_ROWS = 5000
MIN_COLUMN_MARGIN = 0.05  # as a fraction of the column's range
MAX_TAIL_FACTOR = 12  # a held-out value this many tail lengths beyond the others is an entry error
MIN_REGULAR_OUTLIERS = 5  # fewer extreme values on one side of a column, or under FLAGGED_FRACTION, are entry errors
MIN_VARIED_FRACTION = 0.05  # of rows that differ from an input's median. A rarer category would loosen the boxes
MAX_BOX_CONSTANTS = 8000
MAX_BOX_INPUTS = 40


def add_range_check(model: Model, data: PreparedDataset, row_indices: np.ndarray) -> Model:
    """Return `model` with a range check that is fitted on `row_indices` of `data`."""
    column_count = len(model.schema.columns)
    feature_count = len(model.preprocessor.features)
    sample_size = int(np.clip(MAX_VALUES / max(feature_count, column_count), MIN_ROWS, MAX_ROWS))
    sampled = np.random.default_rng(0).permutation(row_indices)[:sample_size]
    values = data.values[sampled, :column_count]
    folds = assign_folds(data.group_ids[0][sampled], FOLD_COUNT)
    time_columns = data.info.block_columns.get("time", []) if data.info.origin_count else []
    check = _fit_column_check(model.preprocessor, values, folds, time_columns)
    is_in_range = ~check.measure_column_excess(values).any(axis=1)
    features = model.preprocessor.transform_features(values[is_in_range])
    positions = _list_checked_features(model, features, time_columns) if len(features) >= MIN_BOX_ROWS else []
    if len(positions) > 1:
        box_size = (feature_count + 1) * count_directions(len(positions))
        boxes = fit_boxes(features[:, positions].astype(float), folds[is_in_range], MAX_BOX_CONSTANTS // box_size)
        box_count, direction_count = boxes.biases.shape
        box_weights = np.zeros((box_count, feature_count, direction_count), np.float32)
        box_weights[:, positions] = boxes.weights
        check = replace(check, box_weights=box_weights, box_biases=boxes.biases.astype(np.float32))
    return replace(model, range_check=check)


def _fit_column_check(
    preprocessor: Preprocessor, values: np.ndarray, folds: np.ndarray, time_columns: list[str]
) -> RangeCheck:
    """Fit the per-column bounds. Unused columns stay unchecked, and so do dates, since later dates are expected."""
    encoders = preprocessor.encoders
    column_bounds = np.tile([[-np.inf], [np.inf]], len(encoders))
    allows_missing = np.ones(len(encoders), bool)
    category_columns = {}
    number_columns = {}
    for index, (encoder, features) in enumerate(zip(encoders, preprocessor.features_by_column, strict=True)):
        column = encoder.column
        if not features:
            continue
        allows_missing[index] = column.has_missing
        if column.kind == "category":
            category_columns[index] = values[:, index]
        elif column.kind == "number" and column.name in time_columns:
            column_bounds[:, index] = widen_range(encoder.low, encoder.high)
        elif column.kind == "number" and not np.isnan(values[:, index]).all():
            number_columns[index] = _mask_extreme_values(values[:, index], encoder)
    for index in _list_closed_categories(category_columns):
        column_bounds[:, index] = 0, len(encoders[index].column.categories) - 1
    for index, bounds in _fit_number_bounds(number_columns, folds).items():
        column_bounds[:, index] = bounds
    return RangeCheck(column_bounds, allows_missing)


def _list_closed_categories(category_columns: dict[int, np.ndarray]) -> list[int]:
    """Return the indices of the columns in which new categories are so unlikely that all of them can be flagged.

    The fraction of rows whose category occurs once estimates the probability of a new one (Good, 1953).
    """
    probabilities = {}
    for index, values in category_columns.items():
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        probabilities[index] = (counts == 1).sum() / len(values)
    indices = sorted(probabilities, key=probabilities.__getitem__)
    total_probabilities = np.cumsum([probabilities[index] for index in indices])
    return indices[: (total_probabilities <= FLAGGED_FRACTION).sum()]


def _mask_extreme_values(values: np.ndarray, encoder: ColumnEncoder) -> np.ndarray:
    """Return the values with NaN for those far beyond the outlier bounds, unless they are frequent."""
    min_count = max(MIN_REGULAR_OUTLIERS, FLAGGED_FRACTION * len(values))
    lower, upper = widen_range(*widen_range(*encoder.outlier_bounds))
    for is_extreme in (values < lower, values > upper):
        if is_extreme.sum() < min_count:
            values = np.where(is_extreme, np.nan, values)
    return values


def _fit_number_bounds(columns: dict[int, np.ndarray], folds: np.ndarray) -> dict[int, np.ndarray]:
    """Return each column's bounds. They share the factor by which they extend the columns' tails."""
    row_scores = np.zeros(len(folds))
    inliers = {}
    for index, values in columns.items():
        scores = _score_held_out_values(values, folds)
        is_entry_error = scores > MAX_TAIL_FACTOR
        row_scores = np.maximum(row_scores, scores * ~is_entry_error)
        inliers[index] = values[~is_entry_error & ~np.isnan(values)]
    factor = calibrate_factor(row_scores, FLAGGED_FRACTION)
    return {index: _measure_extent(values).compute_bounds(factor) for index, values in inliers.items()}


def _measure_extent(values: np.ndarray) -> Extent:
    return Extent.from_values(values, MIN_COLUMN_MARGIN * np.ptp(values))


def _score_held_out_values(values: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return how far each value is beyond the bounds of the other folds, in tail lengths."""
    scores = np.zeros(len(values))
    is_known = ~np.isnan(values)
    for fold in np.unique(folds):
        train = values[is_known & (folds != fold)]
        is_held_out = is_known & (folds == fold)
        if len(train) and np.ptp(train):
            scores[is_held_out] = _measure_extent(train).score_values(values[is_held_out])
    return scores


def _list_checked_features(model: Model, features: np.ndarray, time_columns: list[str]) -> list[int]:
    """Return the positions of the features that the boxes check: those with the largest weights, if not all.

    The weights of a feature include those of its bins.
    """
    input_norms = np.linalg.norm(model.layers[0][0], axis=1).astype(float)
    squared_norms = np.bincount(model.preprocessor.input_feature_positions, np.square(input_norms))
    is_time_column = [column.kind == "date" or column.name in time_columns for column in model.schema.columns]
    indices = [
        index for index, feature in enumerate(model.preprocessor.features) if not is_time_column[feature.column_index]
    ]
    varied_fractions = (features != np.median(features, axis=0)).mean(axis=0)
    indices = [index for index in indices if varied_fractions[index] >= MIN_VARIED_FRACTION]
    indices.sort(key=lambda index: -squared_norms[index])
    return sorted(indices[: min(MAX_BOX_INPUTS, MAX_BOX_CONSTANTS // features.shape[1])])
