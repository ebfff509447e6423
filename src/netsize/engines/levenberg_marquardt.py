"""The `lm` engine. An epoch is one Levenberg-Marquardt step on all training rows, for squared error plus weight decay.

The weight decay maximizes the evidence (MacKay, 1992), and steps use geodesic acceleration (Transtrum and Sethna,
2012). Weights, damping and decay are float32 between steps, so a checkpoint changes no result.
"""

import operator
from collections.abc import Iterator
from functools import cache, reduce

import numpy as np
from scipy.linalg import cho_solve, lapack
from threadpoolctl import ThreadpoolController

from netsize.engines.option_arrays import compute_output_bounds
from netsize.engines.stack import TEST, TRAIN, VALIDATION, NetStack, TrainState, get_parts
from netsize.nn.activations import ACTIVATIONS
from netsize.nn.jacobians import Jacobians
from netsize.nn.mlp import predict
from netsize.nn.rows import LabeledRows
from netsize.utils.hardware import get_processor_name

INITIAL_DAMPING = 10.0
MIN_DAMPING = 1e-12
MAX_DAMPING = 1e10  # above it, no step lowers the objective and the net has converged
DAMPING_DECREASE = 3  # divisor after an accepted step
DAMPING_INCREASE = 2  # factor after a rejected step
EVIDENCE_INTERVAL = 10  # epochs between updates of the weight decay
MIN_WEIGHT_DECAY = 1e-12
FINITE_DIFFERENCE_STEP = 0.1  # fraction of a step at which its second directional derivative is measured
MAX_ACCELERATION_RATIO = 0.75  # norm of the geodesic correction over that of the step
MAX_JACOBIAN_SIZE = 2_000_000  # values held in memory at once
DAMPING, WEIGHT_DECAY = range(2)  # indices into a net's hyperparameters, which are stored as its first moments

_get_threadpool_controller = cache(ThreadpoolController)


def get_device_name() -> str:
    return get_processor_name()


def train_epochs(stack: NetStack, state: TrainState, epochs: range) -> np.ndarray:
    loss_history = np.empty((stack.network_count, len(epochs), 3), np.float32)
    # One thread, so that the order of summation does not depend on the core count.
    with _get_threadpool_controller().limit(limits=1), np.errstate(all="ignore"):
        for net in range(stack.network_count):
            _train_network(stack, state, net, epochs, loss_history[net])
    return loss_history


def _train_network(stack: NetStack, state: TrainState, net: int, epochs: range, loss_history: np.ndarray) -> None:
    """Train the net at index `net`, and fill its `loss_history` [epoch, 3]."""
    weights = state.weights[net]
    hyperparameters = state.moments[net, 0]
    if epochs.start == 0:
        hyperparameters[DAMPING] = INITIAL_DAMPING
        hyperparameters[WEIGHT_DECAY] = stack.training_config.weight_decay
    problems = [LeastSquaresProblem(stack, part) for part in get_parts(stack.splits[net])]
    if stack.training_config.truncation:
        problems[VALIDATION].output_bounds = problems[TEST].output_bounds = compute_output_bounds(stack)[net]
    for index, epoch in enumerate(epochs):
        if hyperparameters[DAMPING] > MAX_DAMPING and index > 0:
            loss_history[index:] = loss_history[index - 1]
            break
        if hyperparameters[DAMPING] <= MAX_DAMPING:
            _take_step(problems[TRAIN], weights, hyperparameters, updates_decay=(epoch + 1) % EVIDENCE_INTERVAL == 0)
        loss_history[index] = [problem.compute_loss(weights) for problem in problems]
        if loss_history[index, VALIDATION] < state.best_loss[net]:
            state.best_loss[net] = loss_history[index, VALIDATION]
            state.best_weights[net] = weights


class LeastSquaresProblem:
    """The residuals of the architecture of `stack` on `rows`, in float64, each times the root of its row's weight."""

    def __init__(self, stack: NetStack, rows: LabeledRows) -> None:
        self.architecture = stack.architecture
        # The products round differently on a contiguous copy of the features than on this view.
        boundaries = np.cumsum([self.architecture.input_count, self.architecture.target_count])
        self.features, self.targets, row_weights = np.hsplit(rows.pack().astype(np.float64), boundaries)
        self.row_factors = np.sqrt(row_weights) if self.architecture.loss.is_weighted else np.ones((len(rows), 1))
        frozen_count = 0 if stack.training_config.output_bias else self.architecture.output_count
        self.trainable = slice(self.architecture.parameter_count - frozen_count)
        self.output_bounds: np.ndarray | None = None  # [output, lower or upper], for truncation
        self._last_weights = np.empty(0)
        self._last_residuals = np.empty(0)

    def compute_residuals(self, weights: np.ndarray) -> np.ndarray:
        """The last result is cached, since an epoch's loss is that of the step that was accepted last."""
        if not np.array_equal(weights, self._last_weights):
            self._last_weights = weights.copy()
            self._last_residuals = self._evaluate_residuals(weights)
        return self._last_residuals

    def _evaluate_residuals(self, weights: np.ndarray) -> np.ndarray:
        outputs = predict(weights, self.architecture, self.features).reshape(self.targets.shape)
        if self.output_bounds is not None:
            outputs = outputs.clip(*self.output_bounds.T)
        return (outputs - self.targets) * self.row_factors

    def compute_loss(self, weights: np.ndarray) -> float:
        return float(np.square(self.compute_residuals(weights)).mean()) if len(self.targets) else np.nan


def _take_step(
    problem: LeastSquaresProblem, weights: np.ndarray, hyperparameters: np.ndarray, updates_decay: bool
) -> None:
    """Update `weights` and `hyperparameters` in place, raising the damping until a step lowers the objective."""
    architecture = problem.architecture
    trainable = problem.trainable
    current_weights = weights.astype(np.float64)
    block_count = len(problem.features) * architecture.parameter_count // MAX_JACOBIAN_SIZE + 1
    blocks = [Jacobians(current_weights, architecture, rows) for rows in np.array_split(problem.features, block_count)]
    hessian = reduce(operator.iadd, (jacobian @ jacobian.T for jacobian in _iterate_jacobians(problem, blocks)))
    residuals = (np.concatenate([block.outputs for block in blocks]) - problem.targets) * problem.row_factors
    weight_decay = float(hyperparameters[WEIGHT_DECAY])
    if updates_decay and weight_decay:
        hyperparameters[WEIGHT_DECAY] = _estimate_decay(hessian, current_weights[trainable], residuals, weight_decay)
        weight_decay = float(hyperparameters[WEIGHT_DECAY])

    def backpropagate(residual_gradients: np.ndarray) -> np.ndarray:
        output_gradients = residual_gradients * problem.row_factors
        gradients = map(Jacobians.compute_gradient, blocks, np.array_split(output_gradients, block_count))
        return np.sum(list(gradients), axis=0)[trainable]

    def compute_objective(residuals: np.ndarray, weights: np.ndarray) -> float:
        return np.square(residuals).sum() + weight_decay * np.square(weights, dtype=np.float64).sum()

    def add_step(step: np.ndarray) -> np.ndarray:
        moved_weights = current_weights.copy()
        moved_weights[trainable] += step
        return moved_weights

    def compute_acceleration(factor: np.ndarray, step: np.ndarray) -> np.ndarray:
        if not ACTIVATIONS[architecture.activation].is_smooth:
            return np.zeros_like(step)
        forward = problem.compute_residuals(add_step(FINITE_DIFFERENCE_STEP * step))
        backward = problem.compute_residuals(add_step(-FINITE_DIFFERENCE_STEP * step))
        curvature = backpropagate((forward + backward - 2 * residuals) / FINITE_DIFFERENCE_STEP**2)
        return -cho_solve((factor, True), curvature, check_finite=False) / 2

    gradient = backpropagate(residuals) + weight_decay * current_weights[trainable]
    objective = compute_objective(residuals, current_weights)
    while hyperparameters[DAMPING] <= MAX_DAMPING:
        factor = _factorize_cholesky(hessian, float(hyperparameters[DAMPING]) + weight_decay)
        if factor is not None:
            step = -cho_solve((factor, True), gradient, check_finite=False)
            acceleration = compute_acceleration(factor, step)
            candidate = add_step(step + acceleration).astype(np.float32)
            is_stable = np.linalg.norm(acceleration) <= MAX_ACCELERATION_RATIO * np.linalg.norm(step)
            if is_stable and compute_objective(problem.compute_residuals(candidate), candidate) < objective:
                weights[:] = candidate
                hyperparameters[DAMPING] = max(hyperparameters[DAMPING] / DAMPING_DECREASE, MIN_DAMPING)
                return
        hyperparameters[DAMPING] *= DAMPING_INCREASE


def _iterate_jacobians(problem: LeastSquaresProblem, blocks: list[Jacobians]) -> Iterator[np.ndarray]:
    """Yield the Jacobian [trainable parameter, row] of the residuals, for each of `blocks` and each output."""
    for block, row_factors in zip(blocks, np.array_split(problem.row_factors, len(blocks)), strict=True):
        for output in range(problem.architecture.output_count):
            jacobian = block.compute_weight_jacobian(output)[problem.trainable]
            yield jacobian * row_factors.T if problem.architecture.loss.is_weighted else jacobian


def _estimate_decay(hessian: np.ndarray, weights: np.ndarray, residuals: np.ndarray, weight_decay: float) -> float:
    """Return the noise variance over the weight variance, both estimated from the effective parameter count."""
    factor = _factorize_cholesky(hessian, weight_decay)
    if factor is None:
        return weight_decay
    effective_count = len(weights) - weight_decay * np.square(lapack.dtrtri(factor, lower=True)[0]).sum()
    noise_variance = np.square(residuals).sum() / max(residuals.size - effective_count, 1)
    return float(np.fmax(noise_variance * max(effective_count, 1) / (weights @ weights), MIN_WEIGHT_DECAY))


def _factorize_cholesky(hessian: np.ndarray, ridge: float) -> np.ndarray | None:
    """Return the lower Cholesky factor of `hessian` + `ridge` I, or None if rounding makes that matrix indefinite."""
    matrix = hessian.copy().T  # column-major, for LAPACK
    matrix[np.diag_indices_from(matrix)] += ridge
    factor, status = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    return None if status else factor
