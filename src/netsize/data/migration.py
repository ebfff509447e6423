"""The preprocessing of study records of format 1, whose stored nets depend on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netsize.data.dataset import PreparedDataset
from netsize.preprocessing.encoding import ENCODING_FOLD_COUNT
from netsize.preprocessing.outliers import find_inlier_range, is_outlier, widen_range
from netsize.preprocessing.scaling import Split
from netsize.preprocessing.target_encoding import EncodingFolds

MAX_CLIPPED_DISTANCE = 20  # in lengths of the inlier range


@dataclass(frozen=True)
class Format1Dataset(PreparedDataset):
    """Clips an outlier to the inlier range, or replaces it by the median if it is beyond `MAX_CLIPPED_DISTANCE`."""

    @classmethod
    def from_prepared(cls, data: PreparedDataset) -> Self:
        return cls(data.info, data.values, data.row_indices, data.group_ids)

    def assign_encoding_folds(self, row_indices: np.ndarray) -> EncodingFolds:
        return EncodingFolds(np.arange(len(row_indices)) % ENCODING_FOLD_COUNT)

    def _clip_outliers(self, indices: Split[np.ndarray]) -> tuple[Split[np.ndarray], np.ndarray | None]:
        split = Split(*(self.values[part] for part in indices))
        if not self.info.clips_outliers:
            return split, None
        limits = np.tile([[-np.inf], [np.inf]], len(self.info.input_columns))
        for index, column in enumerate(self.info.input_columns):
            train = split.train[:, index]
            if column.kind == "date":
                _replace_outliers([train])
            elif column.kind == "number" and not np.isnan(train).all():
                _replace_outliers([part[:, index] for part in split])
                limits[:, index] = widen_range(np.nanmin(train), np.nanmax(train))
        return split, limits


def _replace_outliers(parts: list[np.ndarray]) -> None:
    """Modify one column's values in place. `parts[0]` has the training rows."""
    [low], [high] = find_inlier_range(parts[0][:, None])
    margin = MAX_CLIPPED_DISTANCE * (high - low)
    extreme_masks = [(values < low - margin) | (values > high + margin) for values in parts]
    median = np.nanmedian(parts[0][~extreme_masks[0]]) if np.concatenate(extreme_masks).any() else np.nan
    for values, is_extreme in zip(parts, extreme_masks, strict=True):
        outliers = is_outlier(values, low, high)
        values[outliers] = values[outliers].clip(low, high)
        values[is_extreme] = median
