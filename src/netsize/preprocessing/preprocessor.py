"""The preprocessing that training, prediction and every export share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from netsize.nn.tasks import Task
from netsize.preprocessing.array_ops import NUMPY_OPS, Array, ArrayOps
from netsize.preprocessing.bins import NO_BINS, Bins
from netsize.preprocessing.encoding import Column, ColumnEncoder, fit_encoders
from netsize.preprocessing.features import Feature, VectorizedSteps
from netsize.preprocessing.steps import Quantize, Scale, SmoothClip, Step, TargetEncode
from netsize.preprocessing.target_encoding import EncodingFolds

ENCODING_BATCH_ROWS = 4096  # bounds the size of temporary arrays


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Raw columns to network inputs: each feature is encoded, scaled, and then passed through its final steps.

    The inputs are the selected features, followed by the ramps of `bins`.
    The search keeps encoded and scaled rows between fits, so each stage also has a method of its own.
    """

    encoders: list[ColumnEncoder]  # one per raw column
    all_features: list[Feature]  # by encoded index. model.json also stores the scaling of unselected features
    encoded_indices: list[int]  # of the features that the network takes, in its order
    target_offset: np.ndarray  # [target]
    target_scale: np.ndarray
    bins: Bins = NO_BINS

    @classmethod
    def fit(
        cls,
        columns: list[Column],
        train: np.ndarray,
        task: Task,
        limits: np.ndarray | None = None,
        folds: EncodingFolds | None = None,
    ) -> Self:
        """Fit the encoding on train[row, column + target]. See `fit_encoders` for `limits`."""
        return cls.from_encoders(fit_encoders(columns, train, task, limits, folds), task.target_count)

    @classmethod
    def from_encoders(cls, encoders: list[ColumnEncoder], target_count: int) -> Self:
        """Return a preprocessor that selects every feature, with offset 0 and scale 1."""
        identity = Scale(0.0, 1.0)
        features: list[Feature] = []
        for column_index, encoder in enumerate(encoders):
            for steps in encoder.build_steps():
                features.append(Feature(len(features), column_index, steps, identity))
        return cls(encoders, features, list(range(len(features))), np.zeros(target_count), np.ones(target_count))

    def replace_scaling(self, offset: np.ndarray, scale: np.ndarray) -> Self:
        """Return a copy with `offset` and `scale`, which have one entry per encoded feature, then per target."""
        feature_count = len(self.all_features)
        scalings = map(Scale, offset[:feature_count].tolist(), scale[:feature_count].tolist())
        pairs = zip(self.all_features, scalings, strict=True)
        return replace(
            self,
            all_features=[feature._replace(scaling=scaling) for feature, scaling in pairs],
            target_offset=offset[feature_count:],
            target_scale=scale[feature_count:],
        )

    def select_features(self, encoded_indices: Iterable[int]) -> Self:
        """Return a copy whose network takes these features. Bins stay with their features, or are dropped with them."""
        selected = replace(self, encoded_indices=list(encoded_indices), bins=NO_BINS)
        if not self.bins.count:
            return selected
        new_positions = np.full(len(self.all_features), -1)
        new_positions[selected.encoded_indices] = range(len(selected.encoded_indices))
        positions = new_positions[self.encoded_indices][self.bins.feature_positions]
        is_kept = positions >= 0
        return selected.append_bins(positions[is_kept], self.bins.lower_codes[is_kept], self.bins.upper_codes[is_kept])

    def append_bins(self, feature_positions: ArrayLike, lower_codes: ArrayLike, upper_codes: ArrayLike) -> Self:
        """Return a copy whose inputs end with a ramp for each bin. `feature_positions` index `features`."""
        bins = Bins.from_codes(feature_positions, lower_codes, upper_codes)
        positions = bins.feature_positions
        if not np.isin(positions, range(len(self.features))).all():
            raise ValueError(f"feature_positions must index {len(self.features)} features, got {positions}.")
        return replace(self, bins=Bins(*np.hstack([astuple(self.bins), astuple(bins)])))

    def quantize_tables(self) -> Self:
        """Return a copy in which each discrete feature ends with `Quantize`. No step may be appended afterwards."""
        features = [feature for feature in self.all_features if feature.is_discrete and not feature.get_step(Quantize)]
        if not all(feature.get_step(SmoothClip) for feature in features):
            raise ValueError("quantize_tables requires that every discrete feature has the step SmoothClip.")
        return self.append_steps({feature.encoded_index: Quantize() for feature in features})

    def append_step(self, step: Step) -> Self:
        """Return a copy in which every feature ends with `step`."""
        return self.append_steps(dict.fromkeys(range(len(self.all_features)), step))

    def append_steps(self, steps_by_encoded_index: Mapping[int, Step]) -> Self:
        """Return a copy in which the given features each end with their step."""
        features = self.all_features.copy()
        for index, step in steps_by_encoded_index.items():
            features[index] = features[index]._replace(final_steps=(*features[index].final_steps, step))
        return replace(self, all_features=features)

    @cached_property
    def features(self) -> list[Feature]:
        """The selected features, in the order of the network's inputs."""
        return [self.all_features[index] for index in self.encoded_indices]

    @property
    def input_count(self) -> int:
        return len(self.encoded_indices) + self.bins.count

    @property
    def input_feature_positions(self) -> np.ndarray:
        """For each of the network's inputs, the position in `features` of the feature that it is computed from."""
        return np.append(np.arange(len(self.encoded_indices)), self.bins.feature_positions)

    @property
    def features_by_column(self) -> list[list[Feature]]:
        """The selected features of each column. A column without any affects no prediction."""
        features_by_column: list[list[Feature]] = [[] for _ in self.encoders]
        for feature in self.features:
            features_by_column[feature.column_index].append(feature)
        return features_by_column

    @property
    def columns(self) -> list[Column]:
        return [encoder.column for encoder in self.encoders]

    @property
    def offset(self) -> np.ndarray:
        """The first argument of `replace_scaling`."""
        return np.append(self._stacked_scaling.offset, self.target_offset)

    @property
    def scale(self) -> np.ndarray:
        """The second argument of `replace_scaling`."""
        return np.append(self._stacked_scaling.scale, self.target_scale)

    @property
    def grouped_order(self) -> list[int]:
        """The permutation of `features` for which `transform` need not reorder its columns."""
        return self._all_steps.grouped_order

    def has_step(self, step_type: type[Step]) -> bool:
        """Return whether any selected feature has a step of `step_type`."""
        return any(feature.get_step(step_type) for feature in self.features)

    def transform(self, values: Array, ops: ArrayOps = NUMPY_OPS) -> Array:
        """Return the network's float32 inputs[row, input] for raw float64 values[row, column]."""
        return self.bins.append_ramps(self.transform_features(values, ops), ops)

    def transform_features(self, values: Array, ops: ArrayOps = NUMPY_OPS) -> Array:
        """Like `transform`, without the ramps of the bins."""
        return self._all_steps.transform(values, ops)

    def compute_derivatives(self, values: np.ndarray) -> np.ndarray:
        """Return [row, input]: the derivative of `transform` with respect to each input's raw column."""
        column_indices = [feature.column_index for feature in self.features]
        steps = VectorizedSteps([feature.steps for feature in self.features], column_indices)
        derivatives = steps.compute_derivatives(values)
        if not self.bins.count:
            return derivatives
        ramp_derivatives = self.bins.compute_derivatives(self.transform_features(values))
        return np.hstack([derivatives, ramp_derivatives * derivatives[:, self.bins.feature_positions]])

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Return float64 [row, encoded feature], followed by any targets that follow the columns of `rows`."""
        targets = rows[:, len(self.encoders) :]
        feature_count = len(self.all_features)
        encoded = np.empty_like(rows, float, shape=(len(rows), feature_count + targets.shape[1]))
        encoded[:, feature_count:] = targets
        for start in range(0, len(rows), ENCODING_BATCH_ROWS):
            batch = slice(start, start + ENCODING_BATCH_ROWS)
            encoded[batch, :feature_count] = self._encoding_steps.transform(rows[batch])
        return encoded

    def encode_training_rows(self, rows: np.ndarray, task: Task, folds: EncodingFolds) -> np.ndarray:
        """Like `encode`, for the rows of `fit`. No row's target encoding comes from its own fold in `folds`."""
        encoded = self.encode(rows)
        indices_by_column = defaultdict(list)
        for feature in self.all_features:
            if feature.get_step(TargetEncode):
                indices_by_column[feature.column_index].append(feature.encoded_index)
        for column_index, indices in indices_by_column.items():
            encoder = self.encoders[column_index]
            encoded[:, indices] = encoder.encode_out_of_fold(rows[:, column_index], task.encode_targets(rows), folds)
        return encoded

    def scale_encoded(self, encoded: np.ndarray) -> np.ndarray:
        """Scale encoded[row, encoded feature], including the unselected features."""
        return self._stacked_scaling.transform_in_blocks(encoded)

    def transform_scaled(self, scaled: np.ndarray) -> np.ndarray:
        """Return the network's inputs for the result of `scale_encoded`."""
        return self.bins.append_ramps(self._final_steps.transform(scaled[:, self.encoded_indices]), NUMPY_OPS)

    def transform_encoded(self, encoded: np.ndarray) -> np.ndarray:
        """Return the network's inputs for encoded[row, encoded feature]."""
        return self.transform_scaled(self.scale_encoded(encoded))

    @cached_property
    def _encoding_steps(self) -> VectorizedSteps:
        column_indices = [feature.column_index for feature in self.all_features]
        return VectorizedSteps([feature.encoding_steps for feature in self.all_features], column_indices)

    @cached_property
    def _stacked_scaling(self) -> Scale:
        return Scale.stack([feature.scaling for feature in self.all_features])

    @cached_property
    def _all_steps(self) -> VectorizedSteps:
        step_sequences = [feature.fold_constants() for feature in self.features]
        return VectorizedSteps(step_sequences, [feature.column_index for feature in self.features])

    @cached_property
    def _final_steps(self) -> VectorizedSteps:
        return VectorizedSteps([feature.final_steps for feature in self.features])
