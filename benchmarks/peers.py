"""Other libraries that train many small nets, each in its fastest form. Speeds are steps per second over all nets.

With `nets_last`, the net is the last axis of every array, so that a compiler can vectorize across nets.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.neural_network import MLPRegressor

from benchmarks.problem import LEARNING_RATE, WEIGHT_DECAY, Problem, measure_min_seconds
from netsize.engines.torch.functional import ACTIVATIONS
from netsize.engines.torch.pack import capture_graph

torch.set_num_threads(1)


class Backend(NamedTuple):
    activations: dict[str, Callable[..., Any]]
    log_softmax: Callable[..., Any]
    arange_like: Callable[[int, Any], Any]  # (count, array) -> range(count) on the array's device


JAX = Backend(
    {"relu": jax.nn.relu, "leaky_relu": jax.nn.leaky_relu, "tanh": jnp.tanh, "silu": jax.nn.silu, "gelu": jax.nn.gelu},
    jax.nn.log_softmax,
    lambda count, _: jnp.arange(count),
)
TORCH = Backend(ACTIVATIONS, torch.log_softmax, lambda count, array: torch.arange(count, device=array.device))


def _compute_loss(
    backend: Backend, problem: Problem, matmul: Callable[..., Any], axis: int, layers: Any, inputs: Any, targets: Any
) -> Any:
    """Return the summed loss over the batch size. The columns of `inputs` and `targets` lie along `axis`."""
    architecture = problem.architecture
    for index, (weights, biases) in enumerate(layers[:-1]):
        activations = backend.activations[architecture.activation](matmul(inputs, weights) + biases)
        inputs = activations + inputs if architecture.skip and index > 0 else activations
    outputs = matmul(inputs, layers[-1][0]) + layers[-1][1]
    if architecture.loss.name == "squared_error":
        return ((outputs - targets) ** 2).sum() / problem.batch_size
    trailing_axis_count = outputs.ndim - 1 - axis % outputs.ndim
    classes = backend.arange_like(architecture.output_count, outputs).reshape(-1, *[1] * trailing_axis_count)
    return -(backend.log_softmax(outputs, axis) * (targets == classes)).sum() / problem.batch_size


def _create_arrays(problem: Problem, network_count: int, nets_last: bool) -> Any:
    """Return (state, training rows, test rows), where the state is (layers, means, mean squares, step number)."""
    arrays = problem.generate_layers(network_count), *problem.generate_rows(network_count)
    layers, train, test = jax.tree.map(lambda leaf: np.moveaxis(leaf, 0, -1 if nets_last else 0).copy(), arrays)
    moments = [jax.tree.map(np.zeros_like, layers) if problem.optimizer == "adamw" else [] for _ in range(2)]
    return (layers, *moments, np.ones((), np.float32)), train, test


def _apply_optimizer(problem: Problem, sqrt: Callable[..., Any], state: Any, gradients: Any) -> Any:
    def map_leaves(function: Callable[..., Any], *trees: Any) -> Any:  # torch.compile cannot trace jax.tree.map
        return [tuple(map(function, *layer)) for layer in zip(*trees, strict=True)]

    layers, means, squares, step_number = state
    if problem.optimizer == "adamw":
        means = map_leaves(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = map_leaves(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
        mean_correction = 1 / (1 - 0.9**step_number)
        square_correction = 1 / (1 - 0.999**step_number)
        gradients = map_leaves(lambda m, v: m * mean_correction / (sqrt(v * square_correction) + 1e-8), means, squares)
    layers = map_leaves(lambda p, g: p - LEARNING_RATE * (g + WEIGHT_DECAY * p), layers, gradients)
    return layers, means, squares, step_number + 1


def _measure_steps_per_second(problem: Problem, network_count: int, run_epoch: Callable[[], object]) -> float:
    return network_count * problem.steps_per_epoch / measure_min_seconds(run_epoch)


def measure_jax(problem: Problem, network_count: int, nets_last: bool = False) -> float:
    return _measure_steps_per_second(problem, network_count, build_jax_epoch(problem, network_count, nets_last))


def build_jax_epoch(problem: Problem, network_count: int, nets_last: bool) -> Callable[[], object]:
    """Return one epoch as a compiled scan, with the nets batched in each product as under vmap."""
    matmul = (lambda x, w: sum(x[:, i, None] * w[i] for i in range(len(w)))) if nets_last else jnp.matmul
    row_axis, column_axis = (0, 1) if nets_last else (1, 2)

    def compute_loss(layers: Any, rows: Any) -> Any:
        inputs, targets = jnp.split(rows, [problem.architecture.input_count], column_axis)
        return _compute_loss(JAX, problem, matmul, column_axis, layers, inputs, targets)

    def take_step(train: Any, state: Any, indices: Any) -> Any:
        loss, gradients = jax.value_and_grad(compute_loss)(state[0], jnp.take(train, indices, row_axis, mode="clip"))
        return _apply_optimizer(problem, jnp.sqrt, state, gradients), loss

    @jax.jit
    def run_epoch(state: Any, train: Any, test: Any, row_order: Any) -> Any:
        state, losses = jax.lax.scan(partial(take_step, train), state, row_order.reshape(-1, problem.batch_size))
        return state, losses.mean(), compute_loss(state[0], test)

    arrays = jax.device_put(_create_arrays(problem, network_count, nets_last))
    rng = np.random.default_rng(0)
    return lambda: jax.block_until_ready(run_epoch(*arrays, rng.permutation(problem.row_count)))


def measure_compiled_torch(problem: Problem, network_count: int, nets_last: bool = False) -> float:
    run_epoch = build_compiled_torch_epoch(problem, network_count, nets_last, "cpu")
    return _measure_steps_per_second(problem, network_count, run_epoch)


def build_compiled_torch_epoch(
    problem: Problem, network_count: int, nets_last: bool, device: str
) -> Callable[[], object]:
    """Return one epoch with the whole step in one graph, which is many times faster than compiling only the forward.

    On a GPU, a whole epoch of such steps is replayed as one CUDA graph.
    """
    matmul = (lambda x, w: (x[:, :, None] * w).sum(1)) if nets_last else torch.matmul
    row_axis, column_axis = (0, 1) if nets_last else (1, 2)
    arrays = _create_arrays(problem, network_count, nets_last)
    initial_state, train, test = jax.tree.map(partial(torch.tensor, device=device), arrays)
    row_order = torch.randperm(problem.row_count, device=device)

    def compute_loss(layers: Any, rows: torch.Tensor) -> torch.Tensor:
        inputs, targets = rows.split([problem.architecture.input_count, 1], column_axis)
        return _compute_loss(TORCH, problem, matmul, column_axis, layers, inputs, targets)

    def take_step(state: Any, indices: torch.Tensor) -> Any:
        gradients, loss = torch.func.grad_and_value(compute_loss)(state[0], train.index_select(row_axis, indices))
        return _apply_optimizer(problem, torch.sqrt, state, gradients), loss

    torch.compiler.reset()
    compiled_step = torch.compile(take_step, dynamic=False, fullgraph=True)
    compiled_loss = torch.compile(compute_loss, dynamic=False, fullgraph=True)

    def run_steps() -> None:
        state = initial_state
        for indices in row_order.split(problem.batch_size):
            state, _ = compiled_step(state, indices)
        compiled_loss(state[0], test)

    replay_steps = capture_graph(run_steps, row_order.device)

    def run_epoch() -> None:
        torch.randperm(problem.row_count, out=row_order)
        replay_steps()
        row_order[0].item()  # synchronizes with the device

    return run_epoch


def measure_eager_torch(problem: Problem, network_count: int) -> float:
    arrays = problem.generate_layers(network_count), *problem.generate_rows(network_count)
    layers, train, test = jax.tree.map(torch.tensor, arrays)
    if network_count == 1:
        layers, train, test = jax.tree.map(lambda leaf: leaf[0], (layers, train, test))
    parameters = [leaf.requires_grad_() for leaf in jax.tree.leaves(layers)]
    optimizer_class = torch.optim.AdamW if problem.optimizer == "adamw" else torch.optim.SGD
    optimizer = optimizer_class(parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def compute_loss(rows: torch.Tensor) -> torch.Tensor:
        return _compute_loss(TORCH, problem, torch.matmul, -1, layers, rows[..., :-1], rows[..., -1:])

    def run_epoch() -> None:
        for indices in torch.randperm(problem.row_count).split(problem.batch_size):
            optimizer.zero_grad()
            compute_loss(train.index_select(-2, indices)).backward()
            optimizer.step()
        with torch.no_grad():
            compute_loss(test)

    return _measure_steps_per_second(problem, network_count, run_epoch)


def measure_scikit_learn(problem: Problem) -> float:
    [train], [test] = problem.generate_rows(1)
    regressor = MLPRegressor(
        hidden_layer_sizes=[problem.architecture.width] * problem.architecture.depth,
        solver="adam" if problem.optimizer == "adamw" else "sgd",
        batch_size=problem.batch_size,
        momentum=0,
        alpha=WEIGHT_DECAY,
    )

    def run_epoch() -> None:
        regressor.partial_fit(train[:, :-1], train[:, -1]).predict(test[:, :-1])

    with warnings.catch_warnings(action="ignore"):
        return _measure_steps_per_second(problem, 1, run_epoch)


def measure_matmul_flops(size: int = 768) -> dict[str, float]:
    """Return each library's FLOP/s in one large product. A value above the peak means that it uses wider vectors."""
    numpy_matrix = np.random.default_rng(0).random((size, size), np.float32)
    jax_matrix = jnp.array(numpy_matrix)
    torch_matrix = torch.tensor(numpy_matrix)
    square_matrix = jax.jit(lambda matrix: matrix @ matrix)
    products = {
        "JAX": lambda: square_matrix(jax_matrix).block_until_ready(),
        "torch": lambda: torch_matrix @ torch_matrix,
        "NumPy": lambda: numpy_matrix @ numpy_matrix,
    }
    return {name: 2 * size**3 / measure_min_seconds(product) for name, product in products.items()}
