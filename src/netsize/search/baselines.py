"""The baselines of a search: a constant, a linear model, and boosted trees of several sizes.

The first two can also be written as nets, so the saved model need never be worse than they are.
"""

import numpy as np

from netsize.baselines import BASELINE_FITTERS, BoostedTrees
from netsize.model import Model
from netsize.nn.architecture import Architecture
from netsize.nn.losses import Link
from netsize.nn.mlp import get_layers
from netsize.nn.tasks import Task
from netsize.search.candidates import BOOSTED_TREES, BaselineConfig, Candidate
from netsize.search.fit_config import SearchConfig
from netsize.search.fold_data import FoldData

BYTES_PER_COEFFICIENT = 4

# Small ensembles need higher learning rates.
TREE_CONFIGS = [
    BaselineConfig(BOOSTED_TREES, tree_count=10, leaf_count=4, learning_rate=0.5),
    BaselineConfig(BOOSTED_TREES, tree_count=30, leaf_count=8, learning_rate=0.3),
    BaselineConfig(BOOSTED_TREES, tree_count=100, leaf_count=6, learning_rate=0.1),
    BaselineConfig(BOOSTED_TREES, tree_count=100, leaf_count=31, learning_rate=0.1),  # as in scikit-learn and LightGBM
]
LARGEST_TREE_CONFIG = BaselineConfig(BOOSTED_TREES, tree_count=300, leaf_count=31, learning_rate=0.1)


def evaluate_baseline(baseline: BaselineConfig, fold: FoldData, seed: int) -> tuple[np.ndarray, int]:
    """Return the held-out predictions and the byte count, which includes the category encoding, as a net's does."""
    task = fold.task
    features = fold.scale_held_out(fold.standard_preprocessor)
    if baseline.name == BOOSTED_TREES:
        trees = BoostedTrees(
            fold.standard_split,
            task,
            seed,
            max_iter=baseline.tree_count,
            max_leaf_nodes=baseline.leaf_count,
            learning_rate=baseline.learning_rate,
            early_stopping=False,
        )
        return fold.unscale_outputs(trees(features)), trees.byte_count + fold.count_lookup_bytes(trees.used_inputs)
    predict = BASELINE_FITTERS[baseline.name](fold.standard_split, task, seed)
    feature_count = features.shape[1] if baseline.name == task.linear_baseline else 0
    coefficient_bytes = BYTES_PER_COEFFICIENT * task.output_count * (1 + feature_count)
    return fold.unscale_outputs(predict(features)), coefficient_bytes + fold.count_lookup_bytes(range(feature_count))


def list_affine_candidates(task: Task, feature_count: int, config: SearchConfig) -> list[Candidate]:
    """Return the constant and the linear baseline, each in the smallest architecture that can represent it.

    They are not trained, so there are none if `config` fixes a training option.
    """
    if config.training_overrides:
        return []
    template = Candidate(
        *config.hidden_sizes[0], 1, task.constant_baseline, "relu", weight_decay=0.0, learning_rate=0.0
    )
    varying_output_count = task.output_count - 1 if task.link is Link.SOFTMAX else task.output_count
    for width, depth in config.hidden_sizes:
        if width >= 2 * varying_output_count:
            linear = template._replace(optimizer=task.linear_baseline, input_count=feature_count)
            return [template, linear._replace(width=width, depth=depth)]
    return [template]


def fit_affine_net(baseline_name: str, architecture: Architecture, fold: FoldData) -> Model:
    """Return a net that equals the baseline. Each output z takes two ReLU units, as max(z, 0) - max(-z, 0)."""
    task = fold.task
    predict = BASELINE_FITTERS[baseline_name](fold.standard_split, task, 0)
    points = np.eye(architecture.input_count + 1, fold.features.shape[1])  # the unit vectors, then the origin
    points[-1] = 0
    outputs = predict(points).reshape(len(points), task.output_count)
    if task.link is Link.SOFTMAX:  # log probabilities are affine only relative to one class
        outputs = outputs - outputs[:, :1]
    intercepts = outputs[-1]
    coefficients = outputs[:-1] - intercepts

    weights = np.zeros(architecture.parameter_count, np.float32)
    first_layer, *hidden_layers, last_layer = get_layers(weights, architecture)
    last_layer[-1] = intercepts
    for pair_index, output_index in enumerate(np.flatnonzero(coefficients.any(axis=0))):
        unit_indices = [2 * pair_index, 2 * pair_index + 1]
        first_layer[:-1, unit_indices] = np.outer(coefficients[:, output_index], [1, -1])
        last_layer[unit_indices, output_index] = [1, -1]
    for layer in hidden_layers:
        layer[:-1] = np.eye(architecture.width)
    preprocessor = fold.standard_preprocessor.select_features(range(architecture.input_count))
    return fold.build_model(preprocessor, architecture, weights)
