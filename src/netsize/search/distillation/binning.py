"""Piecewise-linear bins (Gorishniy et al., 2022), with which a small net can fit sharp changes along a feature."""

from itertools import pairwise

import numpy as np

from netsize.preprocessing.bins import BIN_EDGE_STEP
from netsize.preprocessing.preprocessor import Preprocessor
from netsize.preprocessing.steps import smooth_clip
from netsize.search.fold_data import MAX_QUANTILE_ROWS, FoldData

MAX_BINS_PER_FEATURE = 32
MAX_TOTAL_BINS = 200
MIN_BIN_WIDTH = 0.01  # a ramp multiplies the rounding error of its feature by the inverse of its width
RAMP_GAIN = 2  # makes a ramp vary about as much as a feature


class BinnedInputs:
    """The features of `fold`, then a ramp for each quantile bin of each non-binary feature.

    A net trains on these inputs times `gains`, minus `means`, which conditions its first layer better.
    """

    def __init__(self, fold: FoldData, max_bins_per_feature: int = MAX_BINS_PER_FEATURE) -> None:
        self._preprocessor = fold.robust_preprocessor
        sample = fold.features[:MAX_QUANTILE_ROWS]
        self.feature_count = sample.shape[1]
        self._bins = _list_quantile_bins(smooth_clip(sample), max_bins_per_feature)
        self.feature_indices = np.concatenate([np.arange(self.feature_count), self._bins[:, 0]])  # of each input
        self.is_bin = np.arange(len(self.feature_indices)) >= self.feature_count
        self.gains = np.where(self.is_bin, RAMP_GAIN, 1).astype(np.float32)
        self.means = np.zeros_like(self.gains)
        self.means = self.transform(sample, np.arange(len(self.gains))).mean(axis=0)

    def transform(self, features: np.ndarray, input_indices: np.ndarray) -> np.ndarray:
        """Return the training inputs at the ascending `input_indices`, for scaled features[row, feature]."""
        preprocessor, all_indices = self.build_preprocessor(input_indices)
        inputs = preprocessor.transform_scaled(features)
        if len(all_indices) > len(input_indices):
            inputs = inputs[:, all_indices.searchsorted(input_indices)]
        inputs *= self.gains[input_indices]
        inputs -= self.means[input_indices]
        return inputs

    def build_preprocessor(self, input_indices: np.ndarray) -> tuple[Preprocessor, np.ndarray]:
        """Return a preprocessor for `input_indices`, and its inputs' indices, which include each bin's feature."""
        feature_indices = np.unique(self.feature_indices[input_indices])
        bin_indices = input_indices[self.is_bin[input_indices]]
        bin_features, lower_codes, upper_codes = self._bins[bin_indices - self.feature_count].T
        preprocessor = self._preprocessor.select_features(feature_indices.tolist())
        preprocessor = preprocessor.append_bins(feature_indices.searchsorted(bin_features), lower_codes, upper_codes)
        return preprocessor, np.concatenate([feature_indices, bin_indices])


def _list_quantile_bins(features: np.ndarray, max_bins_per_feature: int) -> np.ndarray:
    """Return a row (feature index, lower edge code, upper edge code) for each bin."""
    binned_indices = [index for index, column in enumerate(features.T) if len(np.unique(column)) > 2]
    bin_count = min(MAX_TOTAL_BINS // max(len(binned_indices), 1), max_bins_per_feature)
    if bin_count < 2:  # one ramp would only repeat its feature
        binned_indices = []
    bins: list[tuple[int, int, int]] = []
    for index in binned_indices:
        quantiles = np.quantile(features[:, index], np.linspace(0, 1, bin_count + 1), method="nearest")
        edges = [quantiles[0]]
        for quantile in quantiles[1:]:
            if quantile - edges[-1] >= MIN_BIN_WIDTH:
                edges.append(quantile)
        edge_codes = np.rint(np.array(edges) / BIN_EDGE_STEP)
        bins.extend((index, lower, upper) for lower, upper in pairwise(edge_codes))
    return np.array(bins, np.int64).reshape(-1, 3)
