"""Profile the CPU engine: sample it with Linux's `perf`, and classify the kernel's instructions from `objdump`."""

import ctypes
import os
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fused
from benchmarks.problem import Problem, format_sizes, print_table
from netsize.engines.codegen.compilation import optimize_module
from netsize.engines.cpu import engine
from netsize.engines.cpu.compiler import get_target_processor
from netsize.engines.cpu.kernel import KERNEL_NAME, generate_llvm_ir
from netsize.engines.stack import NetStack
from netsize.nn.architecture import Architecture

CASES = [  # (problem, net count)
    (Problem(Architecture(3, 4, 9)), 16),
    (Problem(Architecture(11, 12, 5)), 16),
    (Problem(Architecture(11, 55, 5)), 16),
    (Problem(Architecture(11, 33, 5)), 1),
    (Problem(Architecture(10, 4, 2), 32, "adamw"), 1),
    (Problem(Architecture(10, 8, 2), 32, "adamw"), 1),
    (Problem(Architecture(11, 32, 3), 32, "adamw"), 8),
    (Problem(Architecture(2, 434, 9), 20, "adamw"), 3),
    (Problem(Architecture(194, 49, 1), 143, "adamw"), 10),
    (Problem(Architecture(112, 6, 3), 111), 16),
]
MATMUL = "products"
EPILOGUE = "ReLU and stores"
OPTIMIZER = "optimizer"
TRANSPOSE = "transposing"
GATHER = "shuffling and copying rows"
OUTSIDE_KERNEL = "outside the kernel"
CATEGORIES = (MATMUL, EPILOGUE, OPTIMIZER, TRANSPOSE, GATHER, OUTSIDE_KERNEL)


def main() -> None:
    rows = []
    for problem, network_count in CASES:
        peak_fraction = fused.measure_speed(problem, network_count).peak_fraction
        workload = fused.create_workload(problem, network_count)
        with TemporaryDirectory() as directory, chdir(directory):
            categories = _classify_addresses(workload.stack)
            counts = Counter(categories.get(address, OUTSIDE_KERNEL) for address in _sample_addresses(workload))
        label = f"{format_sizes(problem.architecture)}; {problem.optimizer} {problem.batch_size}; {network_count}"
        row = {"shape; batch; nets": label, "of peak": f"{peak_fraction:.0%}"}
        rows.append(row | {category: f"{counts[category] / counts.total():.0%}" for category in CATEGORIES})
    print_table("Fractions of the engine's time", rows)


def _sample_addresses(workload: fused.Workload) -> list[int]:
    """Return the instruction pointers that `perf` samples while `workload` trains."""
    with subprocess.Popen(["perf", "record", "-q", "-o", "samples", "-e", "cpu-clock", "-p", str(os.getpid())]) as perf:
        time.sleep(0.5)  # until it has attached
        for _ in range(3):
            workload.train()
        perf.send_signal(signal.SIGINT)
    return [int(address, 16) for address in _run_command("perf", "script", "-i", "samples", "-F", "ip").split()]


def _classify_addresses(stack: NetStack) -> dict[int, str]:
    """Return the category of each instruction in the loaded kernels of `stack`, by address."""
    categories = {}
    machine = get_target_processor().create_target_machine()
    for spec in set(engine.list_kernel_specs(stack)):
        Path("kernel.o").write_bytes(machine.emit_object(optimize_module(generate_llvm_ir(spec, is_x86=True), machine)))
        listing = _run_command("objdump", "--disassemble", "--no-show-raw-insn", "kernel.o")
        instructions = {int(offset, 16): text for offset, text in re.findall(r"(?m)^ +(\w+):\t(.*)", listing)}
        [kernel_offset] = (int(offset, 16) for offset in re.findall(rf"(?m)^(\w+) <{KERNEL_NAME}>:", listing))
        base_address = (ctypes.cast(engine.load_kernel(spec), ctypes.c_void_p).value or 0) - kernel_offset
        jumps = {offset: int(text.split()[1], 16) for offset, text in instructions.items() if text.startswith("j")}
        block_starts = {0, *jumps.values(), *(offset + 1 for offset in jumps), max(instructions) + 1}
        for start, end in pairwise(sorted(block_starts)):
            block = {offset: text for offset, text in instructions.items() if start <= offset < end}
            is_loop = jumps.get(end - 1) == start
            category = GATHER if start >= kernel_offset else _classify_block(" ".join(block.values()), is_loop)
            categories |= {base_address + offset: category for offset in block}
    return categories


def _classify_block(assembly: str, is_loop: bool) -> str:
    """Return the category of a basic block. A loop that keeps its weights in registers includes its ReLU."""
    if "fmadd" in assembly:
        return MATMUL if is_loop else OPTIMIZER
    return TRANSPOSE if re.search("vperm|vshuf|vunpck|vinsert", assembly) else EPILOGUE


def _run_command(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    main()
