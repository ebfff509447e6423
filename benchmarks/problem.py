"""The problem that the engines and their peers are timed on, and the timing and printing that benchmarks share."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from netsize.nn.activations import ACTIVATIONS
from netsize.nn.architecture import Architecture
from netsize.nn.losses import CROSS_ENTROPY

PAPER_ARCHITECTURES = (Architecture(3, 4, 9), Architecture(11, 12, 5), Architecture(3, 30, 9), Architecture(11, 55, 5))
ARCHITECTURE_VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"activation": name} for name in ACTIVATIONS},
    "skip": {"skip": True},
    "ten classes": {"output_count": 10, "loss": CROSS_ENTROPY},
}
LEARNING_RATE = 0.003
WEIGHT_DECAY = 0.001
MAX_DISTINCT_DATASETS = 256  # further nets get copies, which saves a GPU benchmark minutes of random sampling


@dataclass(frozen=True)
class Problem:
    """An epoch is a shuffle, the steps, and an evaluation on a quarter as many rows. Each net has its own rows."""

    architecture: Architecture
    batch_size: int = 50
    optimizer: str = "sgd"
    steps_per_epoch: int = 40

    @property
    def row_count(self) -> int:
        return self.batch_size * self.steps_per_epoch

    @property
    def moment_count(self) -> int:
        return 2 if self.optimizer == "adamw" else 0

    @property
    def flops_per_step(self) -> float:
        """The multiplications and additions of the matrix products, including the evaluation's."""
        architecture = self.architecture
        weight_count = sum(fan_in * fan_out for fan_in, fan_out in architecture.layer_shapes)
        return 2 * self.batch_size * (3.25 * weight_count - architecture.input_count * architecture.width)

    def generate_rows(self, network_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return training and test rows [net, row, feature + 1]."""
        shape = min(network_count, MAX_DISTINCT_DATASETS), self.row_count * 5 // 4, self.architecture.input_count + 1
        rows = np.random.default_rng(0).standard_normal(shape, np.float32)
        rows[..., -1] = np.sin(rows[..., 0])
        if self.architecture.loss == CROSS_ENTROPY:
            rows[..., -1] = np.floor((rows[..., -1] + 1) / 2.001 * self.architecture.output_count)
        indices = np.arange(network_count) % MAX_DISTINCT_DATASETS
        return rows[indices, : self.row_count], rows[indices, self.row_count :]

    def generate_layers(self, network_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the weights [net, fan_in, fan_out] and the biases [net, 1, fan_out] of each layer."""
        rng = np.random.default_rng(0)
        layers = []
        for fan_in, fan_out in self.architecture.layer_shapes:
            weights = rng.normal(0, fan_in**-0.5, (network_count, fan_in, fan_out)).astype(np.float32)
            layers.append((weights, np.full((network_count, 1, fan_out), 0.1, np.float32)))
        return layers


def format_sizes(architecture: Architecture) -> str:
    return ", ".join(map(str, architecture.sizes))


def measure_min_seconds(function: Callable[[], object], total_seconds: float = 0.4) -> float:
    """Return the fastest of at least two calls that take `total_seconds` together, after one warm-up call."""
    function()
    durations: list[float] = []
    while len(durations) < 2 or sum(durations) < total_seconds:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    from tabulate import tabulate

    print(f"\n## {title}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}", flush=True)
