"""Compare the fused CPU engine with its peers. Run it on one core, as `python -m benchmarks` does."""

import sys
from collections.abc import Callable, Collection
from itertools import product

import numpy as np

from benchmarks import peers
from benchmarks.fused import measure_peak_flops, measure_speed
from benchmarks.problem import ARCHITECTURE_VARIANTS, PAPER_ARCHITECTURES, Problem, format_sizes, print_table
from netsize.engines.cpu.engine import get_device_name
from netsize.nn.architecture import Architecture

TARGET_RATIOS = dict(zip(PAPER_ARCHITECTURES, (8.9, 7.0, 3.2, 2.6), strict=True))
WIDTHS = (24, 32, 33, 48, 64, 100, 128, 256, 512)
NARROW_WIDTHS = (4, 8, 12, 16)
# Above these widths, putting the net axis last only slows a peer down.
JAX_MAX_NETS_LAST_WIDTH = 8
TORCH_MAX_NETS_LAST_WIDTH = 24


def benchmark_paper_architectures() -> None:
    rows = []
    for architecture, target_ratio in TARGET_RATIOS.items():
        problem = Problem(architecture)
        compiled_counts = (64, 256) if architecture.width <= TORCH_MAX_NETS_LAST_WIDTH else (16,)
        peer_rates = _measure_peers(problem, (1, 16, 64), compiled_counts)
        speed = measure_speed(problem, 16)
        row = {"inputs, width, depth": format_sizes(architecture)}
        row |= {name: f"{rate:,.0f}" for name, rate in peer_rates.items()}
        row["netsize"] = f"{speed.steps_per_second:,.0f}"
        row["ratio"] = f"{speed.steps_per_second / max(peer_rates.values()):.1f}"
        row["target"] = str(target_ratio)
        row["of peak"] = f"{speed.peak_fraction:.0%}"
        row |= {f"with {count}": f"{measure_speed(problem, count).peak_fraction:.0%}" for count in (1, 10, 50)}
        rows.append(row)
    print_table(f"Steps per second on one core of {get_device_name()}", rows)
    flops = {"peak": measure_peak_flops()} | peers.measure_matmul_flops()
    print_table("GFLOP/s in a large matrix product", [{name: f"{rate / 1e9:.0f}" for name, rate in flops.items()}])


def benchmark_widths() -> None:
    rows = []
    cases = [("sgd", 50, 5, 1), ("sgd", 50, 5, 10), ("sgd", 50, 5, 50), ("adamw", 32, 3, 8)]
    for optimizer, batch_size, depth, network_count in cases:
        row = {"optimizer": optimizer, "batch": str(batch_size), "depth": str(depth), "nets": str(network_count)}
        for width in WIDTHS:
            problem = Problem(Architecture(11, width, depth), batch_size, optimizer)
            row[str(width)] = f"{measure_speed(problem, network_count).peak_fraction:.0%}"
        rows.append(row)
    print_table("Fraction of the peak by width, with 11 inputs (target: 80%)", rows)


def benchmark_single_nets() -> None:
    rows = []
    for depth, batch_size in product((2, 5), (32, 128)):
        row = {"depth": str(depth), "batch": str(batch_size)}
        for width in NARROW_WIDTHS:
            problem = Problem(Architecture(10, width, depth), batch_size, "adamw")
            row[str(width)] = f"{measure_speed(problem, 1).peak_fraction:.0%}"
        rows.append(row)
    print_table("Fraction of the peak for one narrow net, with 10 inputs and AdamW (target: 50%)", rows)


def benchmark_variants() -> None:
    rows = []
    for width, depth, network_count in product((24, 64), (2, 5), (1, 16)):
        peak_fractions = {
            name: measure_speed(Problem(Architecture(11, width, depth, **options)), network_count).peak_fraction
            for name, options in ARCHITECTURE_VARIANTS.items()
        }
        relu_fraction = peak_fractions.pop("relu")
        row = {"inputs, width, depth": f"11, {width}, {depth}", "nets": str(network_count)}
        rows.append(row | {name: f"{relu_fraction / fraction:.2f}" for name, fraction in peak_fractions.items()})
    print_table("Time per multiply-add over that of ReLU regression (target: 1.3)", rows)


def benchmark_variants_with_peers() -> None:
    rows = []
    for name, options in ARCHITECTURE_VARIANTS.items():
        problem = Problem(Architecture(11, 32, 3, **options))
        peer_rates = _measure_peers(problem, (16, 64), (16,))
        rate = measure_speed(problem, 16).steps_per_second
        row = {"net": name} | {peer: f"{peer_rates[peer]:,.0f}" for peer in ("JAX", "torch", "torch.compile")}
        rows.append(row | {"netsize": f"{rate:,.0f}", "ratio": f"{rate / max(peer_rates.values()):.1f}", "target": "2"})
    print_table("Steps per second with 11 inputs, width 32 and depth 3", rows)


def benchmark_random_problems(seed: int = 31) -> None:
    rng = np.random.default_rng(seed)

    def sample_log_uniform(low: int, high: int) -> int:
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))

    rows = []
    for _ in range(20):
        architecture = Architecture(sample_log_uniform(1, 200), sample_log_uniform(2, 512), sample_log_uniform(1, 16))
        batch_size = sample_log_uniform(8, 512)
        optimizer = str(rng.choice(["sgd", "adamw"]))
        network_count = int(rng.choice([1, 3, 10, 50]))
        step_count = int(np.clip(2e10 / (network_count * Problem(architecture, batch_size).flops_per_step), 4, 40))
        problem = Problem(architecture, batch_size, optimizer, step_count)
        peer_rates = _measure_peers(problem, {1, network_count}, [network_count])
        speed = measure_speed(problem, network_count)
        fastest_peer = max(peer_rates, key=peer_rates.__getitem__)
        ratio = speed.steps_per_second / peer_rates[fastest_peer]
        peer_peak_fraction = speed.peak_fraction / ratio
        rows.append(
            {
                "inputs, width, depth": format_sizes(architecture),
                "batch": str(batch_size),
                "optimizer": optimizer,
                "nets": str(network_count),
                "fastest peer": fastest_peer,
                "its share of peak": f"{peer_peak_fraction:.0%}",
                "netsize's": f"{speed.peak_fraction:.0%}",
                "ratio": f"{ratio:.1f}",
                "target": "0.9" if peer_peak_fraction > 0.4 else "2",
            }
        )
    print_table(f"Twenty random architectures and training configurations, with seed {seed}", rows)


def _measure_peers(
    problem: Problem, network_counts: Collection[int], compiled_counts: Collection[int]
) -> dict[str, float]:
    """Return each peer's steps per second, at its best net count and axis order."""
    width = problem.architecture.width
    jax_variants = [(count, False) for count in network_counts]
    jax_variants += [(count, True) for count in network_counts if count > 1 and width <= JAX_MAX_NETS_LAST_WIDTH]
    nets_last = width <= TORCH_MAX_NETS_LAST_WIDTH
    rates = {
        "JAX": max(peers.measure_jax(problem, *variant) for variant in jax_variants),
        "torch": max(peers.measure_eager_torch(problem, count) for count in network_counts),
        "torch.compile": max(peers.measure_compiled_torch(problem, count, nets_last) for count in compiled_counts),
    }
    if problem.architecture == Architecture(*problem.architecture.sizes):  # ReLU regression
        rates["scikit-learn"] = peers.measure_scikit_learn(problem)
    return rates


BENCHMARKS: dict[str, Callable[..., None]] = {
    "paper": benchmark_paper_architectures,
    "widths": benchmark_widths,
    "single": benchmark_single_nets,
    "kinds": benchmark_variants,
    "kinds-peers": benchmark_variants_with_peers,
    "random": benchmark_random_problems,
}

if __name__ == "__main__":
    BENCHMARKS[sys.argv[1]](*map(int, sys.argv[2:]))
