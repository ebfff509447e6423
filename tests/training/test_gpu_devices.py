"""Listing, locking and self-testing of GPUs."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from helpers.projects import REPOSITORY_ROOT, TINY_STUDY

from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.cuda import compiler
from netsize.engines.cuda import driver as cuda_driver
from netsize.engines.cuda.driver import DeviceError
from netsize.engines.cuda.engine import CudaEngine
from netsize.engines.devices import list_visible_devices, try_lock_device
from netsize.nn.architecture import Architecture
from netsize.training import cost_model, device_self_test
from netsize.training.device_self_test import DeviceTimings, get_self_test_result, run_kernel_self_test
from netsize.utils.files import get_cache_directory
from netsize.workflow.preflight import open_study
from netsize.workflow.stages.data import prepare_from_spec

PASSING_COMMAND = ["sh", "-c", "echo [1, 2, 3, 4]"]
CRASHING_COMMAND = ["sh", "-c", "echo details >&2; echo illegal address >&2; kill -9 $$"]


@pytest.fixture(autouse=True)
def _isolate_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NETSIZE_CACHE", str(tmp_path / "cache"))


def test_device_lock_any_device_order_admits_one_job(driver, monkeypatch):
    with ExitStack() as first_job, ExitStack() as second_job:
        assert try_lock_device(list_visible_devices()[0], first_job)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
        results = [(device.name, try_lock_device(device, second_job)) for device in list_visible_devices()]
        assert results == [("Simulated GPU 1", True), ("Simulated GPU 0", False)]
        first_job.close()
        assert try_lock_device(list_visible_devices()[1], second_job)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert list_visible_devices() == []


def test_visible_devices_slurm_job_lists_only_allocation(driver, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    assert list_visible_devices() == []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    [device] = list_visible_devices()
    assert device.name == "Simulated GPU 1"
    with ExitStack() as locks:
        assert try_lock_device(device, locks)
        monkeypatch.setenv("SLURM_JOB_ID", "2")  # allocated a shard of the same device
        assert try_lock_device(device, locks)


def test_visible_devices_old_or_broken_driver_raises_with_cause(driver):
    driver.version = 11080
    with pytest.raises(DeviceError, match=r"for CUDA 11\.8"):
        list_visible_devices()
    driver.error_statuses["cuInit"] = 803
    with pytest.raises(DeviceError, match="unsupported driver in cuInit"):
        list_visible_devices()


class FakeClock:
    """Replaces the `time` module. Only calls of an engine advance it."""

    seconds = 0

    def perf_counter(self):
        return self.seconds

    def patch_engine(self, monkeypatch, engine, call_seconds, epoch_seconds):
        train_epochs = engine.train_epochs

        def train_and_advance_clock(*arguments):
            self.seconds += call_seconds + epoch_seconds * len(arguments[-1])
            return train_epochs(*arguments)

        monkeypatch.setattr(engine, "train_epochs", train_and_advance_clock)


def test_kernel_self_test_times_correct_kernel_and_rejects_wrong_one(driver, monkeypatch):
    driver.attributes |= {
        cuda_driver.MULTIPROCESSOR_COUNT: 1,
        cuda_driver.MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: 6000,
        cuda_driver.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: 6000,
    }
    first_case, (_, timed_config) = device_self_test.TEST_CASES
    monkeypatch.setattr(device_self_test, "TEST_CASES", [first_case, (Architecture(3, 4, 1), timed_config)])
    monkeypatch.setattr(device_self_test, "TIMING_ROW_COUNTS", (32, 0, 0))
    clock = FakeClock()
    clock.patch_engine(monkeypatch, CudaEngine, call_seconds=5, epoch_seconds=0.5)
    clock.patch_engine(monkeypatch, cpu_engine, call_seconds=3, epoch_seconds=0.25)
    monkeypatch.setattr(device_self_test, "time", clock)
    monkeypatch.setattr(cost_model, "estimate_kernel_epoch_seconds", lambda *_: 0.125)
    monkeypatch.setattr(cost_model, "estimate_epoch_seconds", lambda *_: 0.5)
    first_device, second_device = list_visible_devices()
    expected = DeviceTimings(startup_seconds=0, compile_seconds=6, slowdown_factor=4, cpu_slowdown_factor=0.5)
    assert run_kernel_self_test(first_device) == expected

    compile_kernel = compiler.compile_kernel

    def compile_without_negation(spec):
        return compile_kernel(spec).replace(b"fneg float", b"freeze float")

    monkeypatch.setattr(compiler, "compile_kernel", compile_without_negation)
    with pytest.raises(SystemExit, match="differ from the CPU's"):
        run_kernel_self_test(second_device)
    with pytest.raises(SystemExit, match=r"capability is 6\.1, and 7\.0 is needed"):
        run_kernel_self_test(first_device._replace(capability=(6, 1)))


def test_self_test_cache_is_per_device_and_driver_and_expires_failures(driver, monkeypatch, caplog):
    def get_error(device, retry=False):
        return get_self_test_result("gpu", device, retry).error_message

    first_device, second_device = list_visible_devices()
    upgraded_device = first_device._replace(driver_version=14000)
    monkeypatch.setattr(device_self_test, "COMMAND", PASSING_COMMAND)
    assert get_self_test_result("gpu", first_device, False) == ("", (1, 2, 3, 4))

    monkeypatch.setattr(device_self_test, "COMMAND", CRASHING_COMMAND)
    assert get_error(first_device) == ""
    assert get_error(second_device) == get_error(upgraded_device) == "illegal address"
    assert "details" in caplog.text

    monkeypatch.setattr(device_self_test, "COMMAND", PASSING_COMMAND)
    assert get_error(second_device) == "illegal address"
    assert get_error(second_device, retry=True) == ""
    assert get_error(upgraded_device) == "illegal address"
    for path in get_cache_directory("devices").glob("*.json"):
        os.utime(path, (0, path.stat().st_mtime - 3601))
    assert get_error(upgraded_device) == ""


def test_self_test_device_missing_in_subprocess_reports_it(driver):
    assert get_self_test_result("gpu", list_visible_devices()[0], False).error_message == "it is no longer visible"


def test_self_test_real_gpu_passes_with_both_engines():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no NVIDIA GPU")
    for engine_name in ("gpu", "batched"):
        assert get_self_test_result(engine_name, list_visible_devices()[0], True).error_message == ""


def test_auto_job_without_gpu_imports_no_gpu_library(project):
    files = open_study(TINY_STUDY | {"widths": [3], "depths": [1]})
    prepare_from_spec(files.dataset_specs["bump"]).save(files.get_info_file("bump"))
    code = (
        "import json, pathlib, sys; from netsize.workflow.stages.train import run_training_job;"
        "run_training_job(sys.argv[1], 'store', pathlib.Path('out.npz')); print(json.dumps(list(sys.modules)))"
    )
    environment = {"PYTHONPATH": str(REPOSITORY_ROOT / "src"), "CUDA_VISIBLE_DEVICES": "", "NETSIZE_CACHE": "cache"}
    command = [sys.executable, "-c", code, files.serialize_job_spec(*files.jobs)]
    imported_modules = json.loads(subprocess.check_output(command, env=environment))
    assert not {"torch", "numba", "cuda", "filelock"} & set(imported_modules)
