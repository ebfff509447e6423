"""The peers on a GPU. All are compiled first, torch's in parallel, and then timed one at a time on an idle machine."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from multiprocessing import get_context
from typing import NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would leave the others no memory
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

import jax

from benchmarks import peers
from benchmarks.problem import Problem, measure_min_seconds
from netsize.engines.torch.pack_size import count_network_floats

JAX = "JAX"
JAX_TF32 = "JAX with TF32"
TORCH = "torch.compile"
TOTAL_FLOAT_COUNTS = (3e7, 1.2e8)  # of all nets' weights and activations, which set the net counts to try
MAX_NETS_LAST_WIDTH = 12


class PeerConfig(NamedTuple):
    peer: str
    problem: Problem
    network_count: int
    nets_last: bool


def list_configs(problem: Problem) -> list[PeerConfig]:
    network_floats = count_network_floats(problem.architecture, problem.batch_size)
    network_counts = [max(int(total / network_floats) // 128 * 128, 2) for total in TOTAL_FLOAT_COUNTS]
    axis_orders = [False, True] if problem.architecture.width <= MAX_NETS_LAST_WIDTH else [False]
    configs = [PeerConfig(*values) for values in product((JAX, TORCH), [problem], network_counts, axis_orders)]
    return [*configs, PeerConfig(JAX_TF32, problem, network_counts[-1], False)]


def measure_configs(configs: list[PeerConfig], torch_device: str) -> dict[PeerConfig, float]:
    """Return the steps per second of each of `configs`."""
    workers = {config: ProcessPoolExecutor(1, get_context("spawn")) for config in configs if config.peer == TORCH}
    futures = [worker.submit(_warm_up, config, torch_device) for config, worker in workers.items()]
    for config in configs:
        if config not in workers:
            _warm_up(config, torch_device)
    for future in futures:
        future.result()
    rates = {}
    for config in configs:
        measure_rate = partial(_measure_rate, config, torch_device)
        rates[config] = workers[config].submit(measure_rate).result() if config in workers else measure_rate()
    for worker in workers.values():
        worker.shutdown()
    return rates


def _warm_up(config: PeerConfig, torch_device: str) -> None:
    _build_epoch(config, torch_device)()


def _measure_rate(config: PeerConfig, torch_device: str) -> float:
    seconds = measure_min_seconds(_build_epoch(config, torch_device), 0.2)
    return config.network_count * config.problem.steps_per_epoch / seconds


@cache
def _build_epoch(config: PeerConfig, torch_device: str) -> Callable[[], object]:
    if config.peer == TORCH:
        return peers.build_compiled_torch_epoch(config.problem, config.network_count, config.nets_last, torch_device)
    run_epoch = peers.build_jax_epoch(config.problem, config.network_count, config.nets_last)

    def run_with_precision() -> None:
        with jax.default_matmul_precision("tensorfloat32" if config.peer == JAX_TF32 else "highest"):
            run_epoch()

    return run_with_precision
