"""Selection of the engine and the devices that can train a set of runs."""

import os
from contextlib import AbstractContextManager, ExitStack, closing
from functools import cache, cached_property
from importlib import import_module
from typing import NamedTuple, cast

from netsize.engines.cuda.driver import DeviceError, is_used_exclusively
from netsize.engines.cuda.engine import CudaEngine, release_device
from netsize.engines.devices import Device, list_visible_devices, try_lock_device
from netsize.engines.stack import Engine
from netsize.exceptions import UserError
from netsize.training import cost_model
from netsize.training.device_self_test import DeviceTimings, get_self_test_result
from netsize.training.run_config import BATCHED_ENGINE, FUSED_ENGINE, RunConfig
from netsize.training.run_set import RunSet
from netsize.utils.optional import is_torch_installed

MIN_CPU_SECONDS_FOR_TORCH = 20  # less work would finish before torch's self-test does
_CPU_ENGINE_MODULES = {"cpu": "cpu.engine", "lm": "levenberg_marquardt", "torch": "torch.reference"}


def select_cpu_engine(run_config: RunConfig) -> tuple[str, Engine]:
    """Return the name and the module of the CPU engine. It is imported on demand, because torch is slow to import."""
    run_config.check_dependencies()
    name = run_config.cpu_engine
    return name, cast(Engine, import_module(f"netsize.engines.{_CPU_ENGINE_MODULES[name]}"))


class GpuEngine(NamedTuple):
    """An engine that has passed its self-test on a device."""

    name: str
    device: Device
    timings: DeviceTimings

    def acquire_device(self, exit_stack: ExitStack) -> bool:
        """Hold the device's lock and context until `exit_stack` closes, or return False if either is in use."""
        with ExitStack() as resources:
            if not try_lock_device(self.device, resources):
                return False
            if self.device.kind == "cuda":
                if is_used_exclusively(self.device.ordinal):
                    return False
                resources.callback(release_device, self.device)  # before the lock, for the job that acquires it next
            exit_stack.enter_context(resources.pop_all())
        return True

    def open(self) -> AbstractContextManager[Engine]:
        """Return an engine for the calling thread."""
        if self.name == FUSED_ENGINE:
            return closing(CudaEngine(self.device))
        from netsize.engines.torch.batched import BatchedEngine

        return closing(BatchedEngine(f"{self.device.kind}:{self.device.ordinal}", self.device.name))

    def estimate_speedup(self, run_sets: list[RunSet], completed_fraction: float = 0.0) -> float:
        """Return the speedup over one core on the remaining work, including start-up and compilation."""
        timings = self.timings
        kernel_count = len({cost_model.find_gpu_layout(run_set, self.device.chip) for run_set in run_sets})
        startup_seconds = timings.startup_seconds + timings.compile_seconds * kernel_count
        gpu_seconds = timings.slowdown_factor * cost_model.estimate_gpu_seconds(run_sets, self.device.chip)
        cpu_seconds = timings.cpu_slowdown_factor * sum(map(cost_model.estimate_training_seconds, run_sets))
        remaining_fraction = 1 - completed_fraction
        return remaining_fraction * cpu_seconds / (startup_seconds + remaining_fraction * gpu_seconds)

    def get_callback_interval(self, run_set: RunSet, concurrency: int) -> int:
        """Return the epochs between two callbacks, if `concurrency` stacks like `run_set` share the device."""
        max_seconds = (
            cost_model.WATCHDOG_LAUNCH_SECONDS if self._has_launch_timeout else cost_model.GPU_CALLBACK_SECONDS
        )
        return max(int(max_seconds / self._estimate_epoch_seconds(run_set, concurrency)), 1)

    def exceeds_launch_timeout(self, run_set: RunSet) -> bool:
        """Return whether the shortest launch for `run_set`, one epoch, is too long for the device's watchdog."""
        if not self._has_launch_timeout:
            return False
        largest_stack = run_set.partition(cost_model.get_max_stack_runs(run_set))[0]
        return self._estimate_epoch_seconds(largest_stack, 1) > cost_model.WATCHDOG_LAUNCH_SECONDS

    def _estimate_epoch_seconds(self, run_set: RunSet, concurrency: int) -> float:
        if self.name == FUSED_ENGINE:
            seconds = cost_model.estimate_kernel_epoch_seconds([run_set] * concurrency, self.device.chip)
        else:
            seconds = cost_model.estimate_batched_epoch_seconds(run_set)
        return self.timings.slowdown_factor * seconds

    @property
    def _has_launch_timeout(self) -> bool:
        """Torch launches a short kernel for each operation, so only the fused kernel can time out."""
        return self.name == FUSED_ENGINE and self.device.has_watchdog


class Placement(NamedTuple):
    """Where a set of runs may train. The default is the CPU alone."""

    engines: tuple[GpuEngine, ...] = ()  # one engine, on each device where it works
    requires_gpu: bool = False  # whether to wait for one of them rather than train on the CPU
    fallback_reason: str = ""  # why no GPU is used; the tables and the report show it beside the processor


class _UnusableDeviceError(Exception):
    """A device cannot train a set of runs. The message is the reason."""


class DeviceSelector:
    """Selects among the GPUs that are visible to this job. It lists and tests each device at most once."""

    def __init__(self) -> None:
        self._get_self_test_result = cache(get_self_test_result)

    def select_placement(self, run_set: RunSet) -> Placement:
        """Return the placement of `run_set`. Raise UserError if its engine requires a GPU and none is usable."""
        requires_gpu = run_set.run_config.engine != "auto"
        devices, error_message = self._devices_and_error
        kernel_devices = [device for device in devices if cost_model.find_gpu_layout(run_set, device.chip)]
        if kernel_devices and run_set.run_config.engine != BATCHED_ENGINE:
            engine_name = FUSED_ENGINE
            devices = kernel_devices
        elif requires_gpu or cost_model.estimate_training_seconds(run_set) >= MIN_CPU_SECONDS_FOR_TORCH:
            engine_name = BATCHED_ENGINE
        else:
            return Placement(fallback_reason=error_message)
        engines = []
        for device in devices:
            try:
                engines.append(self._create_engine(engine_name, device, run_set, requires_gpu))
            except _UnusableDeviceError as error:
                error_message = f"{device.name}: {error}"
        if not engines:
            if requires_gpu:
                raise UserError(_format_missing_gpu_error(error_message))
            return Placement(fallback_reason=error_message)
        if engine_name == FUSED_ENGINE or requires_gpu:
            return Placement(tuple(engines), requires_gpu)
        # Torch rounds differently from the CPU, so the choice must not depend on which device happens to be free.
        # It is used only if it is faster even when every core's job queues for it.
        min_speedup = (os.cpu_count() or 1) / len(engines)
        faster_engines = tuple(engine for engine in engines if engine.estimate_speedup([run_set]) > min_speedup)
        return Placement(faster_engines, requires_gpu=bool(faster_engines))

    def _create_engine(self, engine_name: str, device: Device, run_set: RunSet, requires_gpu: bool) -> GpuEngine:
        """Return the engine, or raise _UnusableDeviceError if it cannot train `run_set` on `device`."""
        if engine_name == BATCHED_ENGINE and not is_torch_installed():
            raise _UnusableDeviceError("these nets need torch on this GPU, and netsize[torch] is not installed")
        min_run_count = 1
        if engine_name == FUSED_ENGINE and not requires_gpu:  # it must hold the CPU's stacks, to share checkpoints
            min_run_count = min(cost_model.get_max_stack_runs(run_set), len(run_set.runs))
        if cost_model.get_max_gpu_runs(run_set, engine_name, device.memory_bytes) < min_run_count:
            raise _UnusableDeviceError("the nets and their rows exceed its memory")
        result = self._get_self_test_result(engine_name, device, requires_gpu)
        if result.error_message:
            raise _UnusableDeviceError(result.error_message)
        engine = GpuEngine(engine_name, device, result.timings)
        if engine.exceeds_launch_timeout(run_set):
            raise _UnusableDeviceError("one epoch is too long for the watchdog timeout of a GPU that drives a display")
        return engine

    @cached_property
    def _devices_and_error(self) -> tuple[list[Device], str]:
        try:
            return list_visible_devices(), ""
        except DeviceError as error:
            return [], error.cause


def _format_missing_gpu_error(cause: str) -> str:
    if cause:
        return f"engine: the GPU cannot be used ({cause}). Fix that, or write `engine: auto`."
    return (
        "engine: gpu, but this job has no GPU. Check the NVIDIA driver and CUDA_VISIBLE_DEVICES, "
        "or under SLURM the partition; or write `engine: auto`."
    )
