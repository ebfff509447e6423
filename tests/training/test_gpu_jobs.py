"""Whole jobs on simulated GPUs."""

import platform
import signal
import threading
from contextlib import ExitStack, closing
from unittest.mock import Mock

import pytest
from helpers.projects import TINY_STUDY
from pandas.testing import assert_frame_equal

from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.cuda import driver as cuda_driver
from netsize.engines.cuda.engine import CudaEngine
from netsize.engines.devices import list_visible_devices, try_lock_device
from netsize.engines.torch.batched import BatchedEngine
from netsize.exceptions import UserError
from netsize.planning import estimate, speed_test
from netsize.planning.gpu_jobs import suggest_gpu_job_grouping
from netsize.planning.prune import prune_study
from netsize.reporting.grid.report import describe_hardware
from netsize.training import cost_model, device_selection, device_self_test, dispatch
from netsize.training.device_selection import GpuEngine
from netsize.training.device_self_test import DeviceTimings
from netsize.training.job import Job
from netsize.utils import optional
from netsize.workflow.inventory import Inventory, gather_dataset_infos
from netsize.workflow.preflight import open_study

SMALL_STUDY = {
    "datasets": [{"name": "bump", "function": "wendland", "noise": 0.1, "test_rows": 4}],
    "sizes": [12],
    "widths": [3, 9],
    "depths": [1],
    "seeds": 2,
    "training": {"epochs": 2, "batch_size": 4, "learning_rate": 0.01, "init": "he"},
}


@pytest.fixture
def run_study(project):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield lambda **overrides: project.compute_tables(**SMALL_STUDY | overrides)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def gpu(driver, monkeypatch, tmp_path):
    """One device that is faster than the CPU for any job. The simulator runs its kernel, and the CPU runs its torch."""
    driver.device_count = 1
    open_engine = GpuEngine.open

    def open_simulated_engine(engine):
        if engine.name == "gpu":
            return open_engine(engine)
        return closing(BatchedEngine("cpu", engine.device.name, 4))

    monkeypatch.setenv("NETSIZE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(GpuEngine, "open", open_simulated_engine)
    monkeypatch.setattr(device_selection, "MIN_CPU_SECONDS_FOR_TORCH", 0)
    monkeypatch.setattr(dispatch, "MIN_CPU_SECONDS_FOR_GPU", 0)
    set_self_test_timings(monkeypatch, DeviceTimings(cpu_slowdown_factor=1e12))
    return driver


def set_self_test_timings(monkeypatch, timings):
    monkeypatch.setattr(device_self_test, "COMMAND", ["sh", "-c", f"echo {list(timings)}"])


def add_training_hook(monkeypatch, engine, hook):
    """Call `hook(stack, epochs)` before each `engine.train_epochs`."""
    train_epochs = engine.train_epochs

    def call_hook_and_train(*arguments):
        *_, stack, _, epochs = arguments
        hook(stack, epochs)
        return train_epochs(*arguments)

    monkeypatch.setattr(engine, "train_epochs", call_hook_and_train)


def list_engines(tables):
    return list(tables["runs"]["engine"])


def assert_same_results(actual_tables, expected_tables):
    actual = actual_tables["runs"].drop(columns=["engine", "device"])
    expected = expected_tables["runs"].drop(columns=["engine", "device"])
    assert_frame_equal(actual, expected, check_exact=True)


def build_inventory(study):
    files = open_study(study)
    return Inventory(files, gather_dataset_infos(files))


def test_gpu_job_matches_cpu_results_and_key(gpu, run_study, project):
    gpu_tables = run_study()
    cpu_tables = run_study(engine="cpu", name="other")
    assert describe_hardware(gpu_tables) == "4 nets by the gpu engine on Simulated GPU 0"
    assert set(list_engines(cpu_tables)) == {"cpu"}
    assert_same_results(gpu_tables, cpu_tables)
    for engine in ("cpu", "gpu"):
        assert describe_hardware(run_study(engine=engine)) == describe_hardware(gpu_tables)
    assert project.count_stored_runs() == 4


def test_auto_job_slow_gpu_startup_stays_on_cpu(gpu, run_study, monkeypatch):
    set_self_test_timings(monkeypatch, DeviceTimings(startup_seconds=1, slowdown_factor=1e-9))
    assert set(list_engines(run_study())) == {"cpu"}


def test_auto_job_little_work_lists_no_devices(run_study, monkeypatch):
    monkeypatch.setattr(device_selection, "list_visible_devices", lambda: pytest.fail("it listed the devices"))
    assert set(list_engines(run_study())) == {"cpu"}


def test_auto_job_locked_gpu_trains_on_cpu_and_moves_between_epochs(gpu, run_study, monkeypatch):
    expected_tables = run_study(engine="cpu", name="expected")
    calls = []
    monkeypatch.setattr(cost_model, "get_callback_interval", lambda *_: 1)
    with ExitStack() as other_job:

        def record_gpu_call(stack, epochs):
            calls.append(("gpu", stack.architecture.width, epochs))

        def record_cpu_call_and_unlock(stack, epochs):
            calls.append(("cpu", stack.architecture.width, epochs))
            if stack.architecture.width == 9:
                other_job.close()

        try_lock_device(list_visible_devices()[0], other_job)
        add_training_hook(monkeypatch, CudaEngine, record_gpu_call)
        add_training_hook(monkeypatch, cpu_engine, record_cpu_call_and_unlock)
        tables = run_study()
    assert calls == [("cpu", 3, range(1)), ("cpu", 3, range(1, 2)), ("cpu", 9, range(1)), ("gpu", 9, range(1, 2))]
    assert_same_results(tables, expected_tables)


def test_gpu_job_locked_gpu_waits(gpu, run_study, monkeypatch):
    with ExitStack() as other_job:
        try_lock_device(list_visible_devices()[0], other_job)
        sleep = Mock(side_effect=lambda _: other_job.close())
        monkeypatch.setattr(dispatch, "time", Mock(sleep=sleep))
        add_training_hook(monkeypatch, cpu_engine, lambda *_: pytest.fail("it trained on the CPU"))
        assert set(list_engines(run_study(engine="gpu"))) == {"gpu"}
    assert sleep.call_count == 1


def test_gpu_job_end_releases_context_before_lock(gpu, run_study, monkeypatch):
    release_context = gpu.cuDevicePrimaryCtxRelease_v2
    was_unlocked = []

    def record_lock_and_release(handle):
        with ExitStack() as other_job:
            was_unlocked.append(try_lock_device(list_visible_devices()[0], other_job))
        release_context(handle)

    monkeypatch.setattr(gpu, "cuDevicePrimaryCtxRelease_v2", record_lock_and_release)
    assert set(list_engines(run_study(job_per=["seed"]))) == {"gpu"}
    assert was_unlocked == [False, False]
    assert gpu.context_references == 0


def test_job_gpu_in_exclusive_use_treats_it_as_locked(gpu, run_study, monkeypatch):
    gpu.error_statuses["cuDevicePrimaryCtxRetain"] = cuda_driver.DEVICE_UNAVAILABLE
    assert describe_hardware(run_study()) == f"4 nets by the cpu engine on {cpu_engine.get_device_name()}"
    monkeypatch.setattr(dispatch, "time", Mock(sleep=lambda _: gpu.error_statuses.clear()))
    assert set(list_engines(run_study(engine="gpu", name="other"))) == {"gpu"}


@pytest.mark.parametrize(("has_watchdog", "expected_epoch_counts"), [(0, [5]), (1, [2, 2, 1])])
def test_gpu_job_watchdog_shortens_launches(gpu, run_study, monkeypatch, has_watchdog, expected_epoch_counts):
    gpu.attributes[cuda_driver.KERNEL_EXEC_TIMEOUT] = has_watchdog
    epoch_counts = []
    monkeypatch.setattr(cost_model, "estimate_kernel_epoch_seconds", lambda *_: 0.2)
    add_training_hook(monkeypatch, CudaEngine, lambda _, epochs: epoch_counts.append(len(epochs)))
    run_study(widths=[9], training=SMALL_STUDY["training"] | {"epochs": 5, "patience": None})
    assert epoch_counts == expected_epoch_counts


def test_auto_job_epoch_exceeds_watchdog_timeout_trains_on_cpu(gpu, run_study, monkeypatch):
    gpu.attributes[cuda_driver.KERNEL_EXEC_TIMEOUT] = 1
    monkeypatch.setattr(cost_model, "estimate_kernel_epoch_seconds", lambda *_: 2.0)
    assert "(no GPU used: Simulated GPU 0: one epoch is too long for the watchdog" in describe_hardware(run_study())


def test_job_nets_exceed_shared_memory_use_torch_under_separate_key(gpu, run_study, project):
    gpu.attributes[cuda_driver.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 1000
    assert list_engines(run_study()) == ["gpu", "gpu", "batched", "batched"]
    assert prune_study(build_inventory(TINY_STUDY | SMALL_STUDY), delete=True)[0] == 0
    assert list_engines(run_study(engine="gpu")) == ["gpu", "gpu", "batched", "batched"]
    assert project.count_stored_runs() == 4
    assert list_engines(run_study(engine="cpu")) == ["gpu", "gpu", "cpu", "cpu"]
    assert project.count_stored_runs() == 6


def test_job_nets_exceed_shared_memory_without_torch_use_cpu_or_raise(gpu, run_study, monkeypatch):
    gpu.attributes[cuda_driver.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 1000
    monkeypatch.setattr(optional, "find_spec", lambda name: None)
    tables = run_study()
    assert list_engines(tables) == ["gpu", "gpu", "cpu", "cpu"]
    assert "netsize[torch] is not installed" in describe_hardware(tables)
    with pytest.raises(UserError, match="these nets need torch"):
        run_study(engine="gpu", name="other")


def test_auto_job_failed_self_test_runs_once_and_falls_back_to_cpu(gpu, run_study, monkeypatch, tmp_path):
    script = f"echo called >> {tmp_path}/calls; echo no kernel image >&2; exit 1"
    monkeypatch.setattr(device_self_test, "COMMAND", ["sh", "-c", script])
    with ExitStack() as other_job:
        try_lock_device(list_visible_devices()[0], other_job)
        description = describe_hardware(run_study(job_per=["width"]))
    cause = "Simulated GPU 0: no kernel image"
    assert description == f"4 nets by the cpu engine on {cpu_engine.get_device_name()} (no GPU used: {cause})"
    assert (tmp_path / "calls").read_text() == "called\n"
    with pytest.raises(UserError, match=rf"cannot be used \({cause}\)"):
        run_study(engine="gpu", name="other")


@pytest.mark.parametrize("function", ["cuInit", "cuDevicePrimaryCtxRetain", "cuMemAllocAsync", "cuLaunchKernel"])
@pytest.mark.slow
def test_auto_job_driver_error_falls_back_to_cpu(gpu, run_study, function):
    gpu.error_statuses[function] = cuda_driver.OUT_OF_MEMORY
    tables = run_study()
    assert_same_results(tables, run_study(engine="cpu", name="cpu"))
    assert describe_hardware(tables).endswith(f"out of memory in {function})")
    with pytest.raises(UserError, match="out of memory"):
        run_study(engine="gpu", name="gpu")


def test_auto_job_broken_driver_is_reported_for_any_net_size(gpu, run_study, monkeypatch):
    monkeypatch.setattr(device_selection, "MIN_CPU_SECONDS_FOR_TORCH", 1e9)
    gpu.error_statuses["cuInit"] = 803
    assert describe_hardware(run_study()).endswith("(no GPU used: unsupported driver in cuInit)")


def test_gpu_job_no_device_raises(driver, run_study):
    driver.device_count = 0
    with pytest.raises(UserError, match="this job has no GPU"):
        run_study(engine="gpu")


def test_job_apple_gpu_is_used_only_if_faster_or_required(gpu, run_study, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    set_self_test_timings(monkeypatch, DeviceTimings())
    assert set(list_engines(run_study())) == {"cpu"}
    assert describe_hardware(run_study(engine="gpu", name="other")) == "4 nets by the batched engine on Apple GPU"


def test_gpu_job_little_memory_partitions_runs_with_same_results(gpu, run_study, monkeypatch):
    stack_sizes = []

    def record_stack_size(stack, epochs):
        if epochs.start == 0:
            stack_sizes.append(len(stack.splits))

    add_training_hook(monkeypatch, CudaEngine, record_stack_size)
    expected_tables = run_study(engine="gpu", widths=[9])
    gpu.memory_bytes = 6000
    assert_same_results(run_study(engine="gpu", widths=[9], name="partitioned"), expected_tables)
    assert stack_sizes == [2, 1, 1]
    gpu.memory_bytes = 100
    with pytest.raises(UserError, match="exceed its memory"):
        run_study(engine="gpu")


def test_gpu_job_stop_during_concurrent_launches_resumes_each_on_cpu(gpu, run_study, monkeypatch):
    expected_tables = run_study(name="expected")
    epoch_ranges = []
    jobs = []
    run_job = Job.run

    def record_and_run_job(job):
        jobs.append(job)
        return run_job(job)

    def request_stop():
        jobs[-1].should_stop = True

    barrier = threading.Barrier(2, request_stop, timeout=30)

    def record_and_wait_for_other_launch(stack, epochs):
        epoch_ranges.append(epochs)
        barrier.wait()

    monkeypatch.setattr(cost_model, "GPU_CALLBACK_SECONDS", 0)
    monkeypatch.setattr(Job, "run", record_and_run_job)
    add_training_hook(monkeypatch, CudaEngine, record_and_wait_for_other_launch)
    add_training_hook(monkeypatch, cpu_engine, lambda _, epochs: epoch_ranges.append(epochs))
    with pytest.raises(UserError, match="stopped on request"):
        run_study()
    assert_same_results(run_study(engine="cpu"), expected_tables)
    assert epoch_ranges == [range(1), range(1), range(1, 2), range(1, 2)]


def test_gpu_job_failure_in_one_stack_raises_its_error(gpu, run_study, monkeypatch):
    def fail_for_wide_nets(stack, epochs):
        if stack.architecture.width == 9:
            raise UserError("the disk is full")

    add_training_hook(monkeypatch, CudaEngine, fail_for_wide_nets)
    with pytest.raises(UserError, match="disk is full"):
        run_study()


def test_plan_gpu_study_loads_no_driver_and_suggests_jobs_that_fill_gpu(project, driver, monkeypatch):
    monkeypatch.setattr(cuda_driver, "load_library", lambda: pytest.fail("it loaded the driver"))
    monkeypatch.setattr(speed_test, "TRIAL_SECONDS", 0)
    study = TINY_STUDY | SMALL_STUDY | {"engine": "gpu"}
    assert estimate.TimeEstimator(build_inventory(study), cores=1).calibrate_speed().estimate_seconds() > 0
    assert suggest_gpu_job_grouping(build_inventory(study))[:2] == ([], 1)
    training = {"optimizer": "adamw", "batch_size": 32, "learning_rate": 0.01}
    large_grid = {"sizes": [50, 60, 70], "widths": [48, 52], "depths": [5], "seeds": 60, "training": training}
    suggestion = suggest_gpu_job_grouping(build_inventory(study | large_grid))
    assert suggestion[:2] == (["dataset", "width", "depth"], 2)
    assert suggestion.occupancy >= 1
