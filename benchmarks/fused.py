"""Measure the speed of the fused engines, and the peak FLOP/s of a core."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from benchmarks.problem import LEARNING_RATE, WEIGHT_DECAY, Problem, measure_min_seconds
from netsize.engines.codegen.ir_builder import FLOAT_POINTER, FunctionBuilder
from netsize.engines.cpu import compiler
from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.stack import Engine, NetStack
from netsize.nn.architecture import Architecture
from netsize.nn.rows import LabeledRows
from netsize.nn.training_config import TrainingConfig
from netsize.preprocessing.scaling import ScaledSplit
from netsize.training.trainer import Trainer

FLOPS_PER_CALL = 1e11  # about half of what a job gives the engine between two callbacks


class Workload(NamedTuple):
    stack: NetStack
    train: Callable[[], object]  # includes laying out the nets and their rows in memory
    step_count: int  # per call of `train`, summed over nets


class Speed(NamedTuple):
    steps_per_second: float
    peak_fraction: float


def create_trainer(problem: Problem, network_count: int, epoch_count: int) -> Trainer:
    options = {"optimizer": problem.optimizer, "batch_size": problem.batch_size, "schedule": "constant"}
    config = TrainingConfig(learning_rate=[LEARNING_RATE], weight_decay=WEIGHT_DECAY, epochs=epoch_count, **options)
    splits = [
        ScaledSplit.from_scaled_rows(LabeledRows.from_matrix(train, 1), test=LabeledRows.from_matrix(test, 1))
        for train, test in zip(*problem.generate_rows(network_count), strict=True)
    ]
    return Trainer.initialize_state(problem.architecture, config, splits, list(range(network_count)))


def create_workload(
    problem: Problem, network_count: int, engine: Engine = cpu_engine, flop_count: float = FLOPS_PER_CALL
) -> Workload:
    """Return a workload with as many epochs as take about `flop_count` operations."""
    steps_per_epoch = network_count * problem.steps_per_epoch
    epoch_count = int(np.clip(flop_count / (steps_per_epoch * problem.flops_per_step), 2, 5000))
    trainer = create_trainer(problem, network_count, epoch_count)
    train = partial(engine.train_epochs, trainer.stack, trainer.state, range(epoch_count))
    return Workload(trainer.stack, train, steps_per_epoch * epoch_count)


def measure_speed(problem: Problem, network_count: int) -> Speed:
    """Time the CPU engine. The clock rate drifts by several percent, so the peak is measured before and after."""
    workload = create_workload(problem, network_count)
    peak_before = measure_peak_flops()
    steps_per_second = workload.step_count / measure_min_seconds(workload.train)
    peak = max(peak_before, measure_peak_flops())
    return Speed(steps_per_second, steps_per_second * problem.flops_per_step / peak)


def measure_peak_flops() -> float:
    """Return the FLOP/s of a loop of only multiply-adds."""
    lane_count = compiler.get_target_processor().lane_count
    accumulator_count = 12
    iteration_count = 5_000_000
    builder = FunctionBuilder(ir.Module(), "peak", values=FLOAT_POINTER)
    *pointers, factor_pointer = (builder.arguments["values"] + i * lane_count for i in range(accumulator_count + 1))
    factor = factor_pointer.load(lane_count)
    accumulators = [builder.create_variable(pointer.load(lane_count)) for pointer in pointers]
    with builder.for_range(0, iteration_count):
        for accumulator in accumulators:
            accumulator.store(accumulator.load().fma(factor, factor))
    for pointer, accumulator in zip(pointers, accumulators, strict=True):
        pointer.store(accumulator.load())
    builder.emit_return()

    llvm_ir = str(builder.module)
    run_loop = compiler.load_function("peak", llvm_ir, lambda: llvm_ir)
    values = np.random.default_rng(0).random((accumulator_count + 1) * lane_count, np.float32)
    seconds = measure_min_seconds(lambda: run_loop(ctypes.c_void_p(values.ctypes.data)), 0.1)
    return 2 * lane_count * accumulator_count * iteration_count / seconds


if __name__ == "__main__":  # one of the concurrent processes of the scaling benchmark
    print(measure_speed(Problem(Architecture(*map(int, sys.argv[1:]))), 16).steps_per_second)
