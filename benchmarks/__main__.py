"""Run the named benchmarks, or all of them. They need Linux with perf, objdump and g++, and two idle cores."""

import os
import subprocess
import sys
from functools import partial

from benchmarks import commands, own_table, paper, reading, stages, tuners
from benchmarks.problem import print_table

# Each library has its own variable that restricts it to AVX2.
AVX2_VARIABLES = {
    "NUMBA_CPU_NAME": "haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",  # YNNPACK ignores the first
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
CORES = sorted(os.sched_getaffinity(0))[:2]


def _start_module(core: int, *arguments: str, variables: dict[str, str] | None = None) -> subprocess.Popen[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment |= {"OMP_NUM_THREADS": "1"} | (variables or {})
    command = ["taskset", "--cpu-list", str(core), sys.executable, "-m", *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def _run_on_single_core(*arguments: str, variables: dict[str, str] | None = None) -> None:
    with _start_module(CORES[0], *arguments, variables=variables) as process:
        print(process.communicate()[0], end="", flush=True)
    if process.returncode:
        sys.exit(process.returncode)


def _measure_throughput(cores: list[int], layer_sizes: str) -> float:
    processes = [_start_module(core, "benchmarks.fused", *layer_sizes.split(", ")) for core in cores]
    return sum(float(process.communicate()[0]) for process in processes)


def _benchmark_scaling() -> None:
    speedups = {}
    for layer_sizes in ("3, 4, 9", "3, 30, 9"):
        speedup = _measure_throughput(CORES, layer_sizes) / _measure_throughput(CORES[:1], layer_sizes)
        speedups[layer_sizes] = f"{speedup:.2f}"
    print_table("Two cores over one", [speedups])


BENCHMARKS = {
    "engine": partial(_run_on_single_core, "benchmarks.engine", "paper"),
    "avx2": partial(_run_on_single_core, "benchmarks.engine", "paper", variables=AVX2_VARIABLES),
    "widths": partial(_run_on_single_core, "benchmarks.engine", "widths"),
    "single": partial(_run_on_single_core, "benchmarks.engine", "single"),
    "kinds": partial(_run_on_single_core, "benchmarks.engine", "kinds"),
    "kinds-peers": partial(_run_on_single_core, "benchmarks.engine", "kinds-peers"),
    "losses": partial(_run_on_single_core, "benchmarks.losses"),
    "random": partial(_run_on_single_core, "benchmarks.engine", "random"),
    "profile": partial(_run_on_single_core, "benchmarks.profile"),
    "scaling": _benchmark_scaling,
    "commands": commands.benchmark_commands,
    "stages": stages.benchmark_stages,
    "reading": reading.benchmark_reading,
    "estimator": partial(_run_on_single_core, "benchmarks.estimator"),
    "export": partial(_run_on_single_core, "benchmarks.deployment.speed"),
    "lm": partial(_run_on_single_core, "benchmarks.second_order"),
    "table": own_table.benchmark_table,
    "large-table": own_table.benchmark_large_tables,
    "cores": own_table.benchmark_many_cores,
    "tuners": tuners.benchmark_tuners,
    "table3": paper.benchmark_table3,
    "figure1": paper.benchmark_figure1,
}


def main(names: list[str]) -> None:
    unknown_names = set(names) - set(BENCHMARKS)
    if unknown_names:
        sys.exit(f"There is no benchmark {min(unknown_names)}. Choose from {', '.join(BENCHMARKS)}.")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [commands.ROOT, commands.ROOT / "tests"]))  # for its helpers
    for name in names or BENCHMARKS:
        BENCHMARKS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
