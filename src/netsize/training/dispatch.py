"""Partitioning of a job's runs into stacks, each of which trains on the device where it will finish first.

The CPU and the GPU kernel give the same bits and share checkpoints. So under `engine: auto` a job trains on its core
while every GPU is in use, and moves to the first that becomes free.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import NamedTuple

from netsize.engines.cuda.driver import DeviceError
from netsize.engines.stack import Engine
from netsize.exceptions import StoppedError
from netsize.training import cost_model
from netsize.training.device_selection import DeviceSelector, GpuEngine, Placement, select_cpu_engine
from netsize.training.run_config import BATCHED_ENGINE
from netsize.training.run_set import RunSet

MIN_CPU_SECONDS_FOR_GPU = 3.0  # less work would finish before a device is open
POLL_SECONDS = 0.1
logger = logging.getLogger(__name__)


class Assignment(NamedTuple):
    """Runs that train as one stack, with their engine."""

    run_set: RunSet
    engine_name: str
    open_engine: Callable[[], AbstractContextManager[Engine]]
    callback_interval: int  # in epochs
    fallback_reason: str
    should_stop: Callable[[float], bool]  # called at each callback with the completed fraction of the epochs


@dataclass(eq=False)
class PendingStack:
    run_set: RunSet
    placement: Placement


class Dispatcher:
    """Calls `train` for each stack. It must save a checkpoint and raise StoppedError when `should_stop` is true."""

    def __init__(self, train: Callable[[Assignment], None], is_stop_requested: Callable[[], bool]) -> None:
        self.train = train
        self.is_stop_requested = is_stop_requested
        self._pending_stacks: list[PendingStack] = []
        self._device_resources = ExitStack()
        self._acquired_engine: GpuEngine | None = None

    def run(self, run_sets: list[RunSet]) -> None:
        """Train all `run_sets`, or raise StoppedError once a stop is requested."""
        self._pending_stacks = _create_pending_stacks(run_sets)
        with self._device_resources:
            while self._pending_stacks:
                if self.is_stop_requested():
                    raise StoppedError
                engine = self._acquired_engine or self._acquire_gpu()
                if engine:
                    self._train_on_gpu(engine)
                    continue
                cpu_stack = next((stack for stack in self._pending_stacks if not stack.placement.requires_gpu), None)
                if cpu_stack:
                    self._train_on_cpu(cpu_stack)
                else:
                    time.sleep(POLL_SECONDS)

    def _acquire_gpu(self, completed_seconds: float = 0.0) -> GpuEngine | None:
        """Acquire a free device that is required, or is faster although `completed_seconds` of CPU work are done."""
        engines = dict.fromkeys(engine for stack in self._pending_stacks for engine in stack.placement.engines)
        for engine in engines:
            stacks = self._list_stacks(engine)
            run_sets = [stack.run_set for stack in stacks]
            completed_fraction = 0.0
            if completed_seconds:
                total_seconds = sum(map(cost_model.estimate_training_seconds, run_sets))
                completed_fraction = min(completed_seconds / total_seconds, 1)
            is_required = any(stack.placement.requires_gpu for stack in stacks)
            should_use = is_required or engine.estimate_speedup(run_sets, completed_fraction) > 1
            if should_use and engine.acquire_device(self._device_resources):
                self._acquired_engine = engine
                return engine
        return None

    def _list_stacks(self, engine: GpuEngine) -> list[PendingStack]:
        return [stack for stack in self._pending_stacks if engine in stack.placement.engines]

    def _train_on_cpu(self, stack: PendingStack) -> None:
        """Train `stack` until it finishes, a stop is requested or a GPU is acquired."""
        run_set = stack.run_set
        engine_name, engine = select_cpu_engine(run_set.run_config)
        movable_seconds = cost_model.estimate_training_seconds(run_set) if stack.placement.engines else 0

        def should_stop(completed_fraction: float) -> bool:
            if self.is_stop_requested():
                return True
            return completed_fraction < 1 and self._acquire_gpu(completed_fraction * movable_seconds) is not None

        assignment = Assignment(
            run_set,
            engine_name,
            lambda: nullcontext(engine),
            cost_model.get_callback_interval(run_set, len(run_set.runs)),
            stack.placement.fallback_reason,
            should_stop,
        )
        with suppress(StoppedError):
            self.train(assignment)
            self._pending_stacks.remove(stack)

    def _train_on_gpu(self, engine: GpuEngine) -> None:
        """Train every stack that `engine` can, and release it. After a device error they fall back to the CPU."""
        stacks = self._list_stacks(engine)
        logger.info("%d nets go to %s", sum(len(stack.run_set.runs) for stack in stacks), engine.device.name)
        try:
            self._train_concurrently(engine, stacks)
        except DeviceError as error:
            if any(stack.placement.requires_gpu for stack in stacks):
                raise
            logger.warning("falling back to the CPU from %s: %s", engine.device.name, error.cause)
            for stack in stacks:
                stack.placement = Placement(fallback_reason=f"{engine.device.name}: {error.cause}")
        finally:
            self._acquired_engine = None
            self._device_resources.close()

    def _train_concurrently(self, engine: GpuEngine, stacks: list[PendingStack]) -> None:
        """Train `stacks` in threads. Each has its own stream, so launches overlap with each other and with CPU work."""
        # The longest go first, so that none is left running alone at the end.
        stacks.sort(key=lambda stack: -cost_model.estimate_gpu_seconds([stack.run_set], engine.device.chip))
        concurrency = _get_concurrency(engine, [stack.run_set for stack in stacks])
        abort_event = threading.Event()
        finished_engines = []

        @contextmanager
        def open_engine() -> Iterator[Engine]:
            with engine.open() as thread_engine:
                yield thread_engine
            finished_engines.append(thread_engine)
            if len(finished_engines) == len(stacks):  # the next job can start while this one computes its outcomes
                self._device_resources.close()

        def should_stop(_completed_fraction: float = 0) -> bool:
            return abort_event.is_set() or self.is_stop_requested()

        def train_stack(stack: PendingStack, callback_interval: int) -> None:
            if not should_stop():
                self.train(Assignment(stack.run_set, engine.name, open_engine, callback_interval, "", should_stop))
                self._pending_stacks.remove(stack)

        with ThreadPoolExecutor(concurrency) as pool:
            try:
                futures = [
                    pool.submit(train_stack, stack, engine.get_callback_interval(stack.run_set, concurrency))
                    for stack in stacks
                ]
                for future in as_completed(futures):
                    future.result()
            finally:
                abort_event.set()  # after a failure, the other threads save a checkpoint at their next callback


def _create_pending_stacks(run_sets: list[RunSet]) -> list[PendingStack]:
    """Partition `run_sets` into stacks with their placements. Anything that prevents training is raised here."""
    selector = DeviceSelector()
    is_large_job = sum(map(cost_model.estimate_training_seconds, run_sets)) >= MIN_CPU_SECONDS_FOR_GPU
    stacks = []
    for run_set in run_sets:
        run_config = run_set.run_config
        run_config.check_dependencies()
        considers_gpu = run_config.may_use_gpu and (is_large_job or run_config.engine != "auto")
        placement = selector.select_placement(run_set) if considers_gpu else Placement()
        max_run_count = _get_max_run_count(run_set, placement)
        stacks += [PendingStack(subset, placement) for subset in run_set.partition(max_run_count)]
    return stacks


def _get_max_run_count(run_set: RunSet, placement: Placement) -> int:
    """Return the size of a stack: the CPU's where possible, so that either device finds the other's checkpoints."""
    limits = [
        cost_model.get_max_gpu_runs(run_set, engine.name, engine.device.memory_bytes) for engine in placement.engines
    ]
    if not any(engine.name == BATCHED_ENGINE for engine in placement.engines):
        limits.append(cost_model.get_max_stack_runs(run_set))
    return min(limits)


def _get_concurrency(engine: GpuEngine, run_sets: list[RunSet]) -> int:
    """Return how many of `run_sets` train on the device at once."""
    if engine.name == BATCHED_ENGINE:  # no other launch may run while torch captures a graph
        return 1
    memory_limits = (
        cost_model.get_max_gpu_runs(run_set, engine.name, engine.device.memory_bytes) // len(run_set.runs)
        for run_set in run_sets
    )
    return max(min(len(run_sets), cost_model.MAX_CONCURRENT_LAUNCHES, *memory_limits), 1)
