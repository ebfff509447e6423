"""The joint part of a range check: boxes around clusters of rows. A box may have more directions than inputs."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.spatial import ConvexHull

from netsize.model.range_margins import Extent, calibrate_factor
from netsize.preprocessing.range_check import measure_box_distances

FLAGGED_FRACTION = 0.003
LARGER_BOX_COUNTS = (3, 8)
MIN_BOX_ROWS = 30
BOX_ROWS_PER_INPUT = 8
MAX_PAIRS = 8
EDGES_PER_PAIR = 3
MIN_DEPENDENCE = 0.2
MAX_SAMPLE_ROWS = 2000  # that choose the clusters, the edges and the count of boxes
MIN_MARGIN = 0.005  # in standard deviations
DISCRETE_MARGIN = 0.25  # likewise, for an input with up to 3 distinct values
MIN_GAIN = 0.02  # in the fraction of shuffled rows that are flagged, that justifies more boxes


class Boxes(NamedTuple):
    weights: np.ndarray  # [box, input, direction]
    biases: np.ndarray  # [box, direction]


class _Box(NamedTuple):
    directions: np.ndarray  # [input, direction]
    extent: Extent


def count_directions(input_count: int) -> int:
    """Return the maximum number of directions in a box over `input_count` inputs."""
    return input_count + EDGES_PER_PAIR * min(input_count * (input_count - 1) // 2, MAX_PAIRS)


def fit_boxes(inputs: np.ndarray, folds: np.ndarray, max_box_count: int) -> Boxes:
    """Return the boxes for inputs[row, input] that best exclude rows whose inputs are each shuffled on their own."""
    offset = inputs.mean(axis=0)
    scale = inputs.std(axis=0)
    standardized = (inputs - offset) / scale
    sample = standardized[:MAX_SAMPLE_ROWS]
    is_discrete = np.array([len(np.unique(column)) <= 3 for column in sample.T])
    min_margins = np.where(is_discrete, DISCRETE_MARGIN, MIN_MARGIN)
    dependence = _measure_dependence(sample)
    pairs = _list_dependent_pairs(dependence * np.outer(~is_discrete, ~is_discrete))
    if dependence.max() <= MIN_DEPENDENCE:  # clusters would exclude nothing more
        max_box_count = 1
    shuffled = np.random.default_rng(0).permuted(sample, axis=0)
    box_count_limit = min(max_box_count, len(inputs) // (MIN_BOX_ROWS + BOX_ROWS_PER_INPUT * inputs.shape[1]))

    def fit_box_count(box_count: int) -> tuple[Boxes, float]:
        centers = kmeans(sample, box_count, iter=1, thresh=1e-3, rng=0)[0]
        boxes = _fit_calibrated_boxes(standardized, vq(standardized, centers)[0], folds, pairs, min_margins)
        return boxes, (measure_box_distances(shuffled, *boxes) > 1).mean()

    boxes, flagged_fraction = fit_box_count(1)
    for box_count in LARGER_BOX_COUNTS:
        if box_count > box_count_limit:
            break
        more_boxes, new_fraction = fit_box_count(box_count)
        if new_fraction < flagged_fraction + MIN_GAIN:
            break
        boxes = more_boxes
        flagged_fraction = new_fraction
    weights = boxes.weights / scale[:, None]
    return Boxes(weights, boxes.biases - offset @ weights)


def _measure_dependence(inputs: np.ndarray) -> np.ndarray:
    """Return [input, other input]: the largest correlation between two standardized inputs or their magnitudes."""
    features = np.hstack([inputs, abs(inputs)])
    features -= features.mean(axis=0)
    features /= np.maximum(np.linalg.norm(features, axis=0), 1e-6)
    correlations = abs(features.T @ features).reshape(2, inputs.shape[1], 2, inputs.shape[1])
    return np.triu(correlations.max(axis=(0, 2)), 1)


def _list_dependent_pairs(dependence: np.ndarray) -> np.ndarray:
    """Return [pair, 2]: the indices of the most dependent pairs of inputs."""
    pairs = np.argwhere(dependence > MIN_DEPENDENCE)
    return pairs[(-dependence[*pairs.T]).argsort(kind="stable")[:MAX_PAIRS]]


def _fit_calibrated_boxes(
    inputs: np.ndarray, clusters: np.ndarray, folds: np.ndarray, pairs: np.ndarray, min_margins: np.ndarray
) -> Boxes:
    def fit_clusters(is_train: np.ndarray) -> list[_Box]:
        members = (is_train & (clusters == cluster) for cluster in np.unique(clusters[is_train]))
        return [_fit_box(inputs[is_member], pairs, min_margins) for is_member in members]

    scores = np.empty(len(inputs))
    for fold in np.unique(folds):
        held_out = inputs[folds == fold]
        boxes = fit_clusters(folds != fold)
        box_scores = [box.extent.score_values(held_out @ box.directions).max(axis=1) for box in boxes]
        scores[folds == fold] = np.min(box_scores, axis=0)
    factor = calibrate_factor(scores, FLAGGED_FRACTION)
    weights = []
    biases = []
    for box in fit_clusters(np.ones(len(inputs), bool)):
        lower, upper = box.extent.compute_bounds(factor)
        weights.append(2 * box.directions / (upper - lower))
        biases.append(-(lower + upper) / (upper - lower))
    return Boxes(np.array(weights), np.array(biases))


def _fit_box(inputs: np.ndarray, pairs: np.ndarray, min_margins: np.ndarray) -> _Box:
    """Fit a box along the principal axes of `inputs` and the normals of the longest convex hull edges of `pairs`."""
    centered = inputs - inputs.mean(axis=0)
    directions = [np.linalg.eigh(centered.T @ centered / len(inputs) + np.diag(min_margins**2))[1]]
    for pair in pairs:
        normals = np.zeros((inputs.shape[1], EDGES_PER_PAIR))
        normals[pair] = _find_edge_normals(centered[:MAX_SAMPLE_ROWS, pair]).T
        directions.append(normals)
    matrix = np.hstack(directions)
    min_margin = np.linalg.norm(matrix * min_margins[:, None], axis=0)
    return _Box(matrix, Extent.from_values(inputs @ matrix, min_margin))


def _find_edge_normals(points: np.ndarray) -> np.ndarray:
    """Return [edge, 2] for centered points[row, 2]. A tiny triangle gives collinear points a hull too."""
    triangle = MIN_MARGIN * np.array([[-1, -1], [1, -1], [0, 1]])
    hull = ConvexHull(np.vstack([points, triangle]))
    edge_starts, edge_ends = hull.points[hull.simplices.T]
    longest = np.linalg.norm(edge_ends - edge_starts, axis=1).argsort(kind="stable")[-EDGES_PER_PAIR:]
    return hull.equations[longest, :2]
