"""The GPUs that this process may use, and a lock that gives each to one job at a time."""

import ctypes
import os
import platform
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from netsize.engines.cuda import driver
from netsize.utils.files import get_cache_directory, lock_file
from netsize.utils.hashing import compute_digest


class Chip(NamedTuple):
    multiprocessor_count: int
    shared_bytes: int  # shared memory per multiprocessor
    max_block_bytes: int  # shared memory that one block may request


H100 = Chip(132, 228 * 1024, 227 * 1024)


class Device(NamedTuple):
    kind: str  # torch's device type
    ordinal: int  # index among the visible devices
    name: str
    uuid: str
    memory_bytes: int
    chip: Chip = Chip(0, 0, 0)
    capability: tuple[int, int] = (0, 0)
    driver_version: int = 0
    has_watchdog: bool = False  # whether the system aborts long launches, as it does on a GPU that drives a display


def list_visible_devices() -> list[Device]:
    """Return the usable GPUs. Raise DeviceError if a driver is installed but fails or is too old."""
    if platform.system() == "Darwin" and platform.machine() == "arm64":
        return [Device("mps", 0, "Apple GPU", "mps", os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)]
    # SLURM lists a job's GPUs in this variable, but not every cluster hides the node's other GPUs from the job.
    if "SLURM_JOB_ID" in os.environ and "CUDA_VISIBLE_DEVICES" not in os.environ:
        return []
    # The driver reads this at initialization. By default only 8 streams run concurrently.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    try:
        driver.call_api("cuInit", 0)  # applies CUDA_VISIBLE_DEVICES, and fails if that leaves no device
    except OSError:  # no driver is installed
        return []
    except driver.DeviceError as error:
        if error.status == driver.NO_DEVICE:
            return []
        raise
    version = driver.query_api("cuDriverGetVersion").value
    if version < driver.MIN_VERSION:
        raise driver.DeviceError(f"its driver is for CUDA {version // 1000}.{version % 1000 // 10}, and 12 is needed")
    return [_query_device(ordinal, version) for ordinal in range(driver.query_api("cuDeviceGetCount").value)]


def _query_device(ordinal: int, driver_version: int) -> Device:
    handle = driver.query_api("cuDeviceGet", ordinal)
    get_attribute = partial(driver.get_attribute, ordinal)
    return Device(
        kind="cuda",
        ordinal=ordinal,
        name=driver.query_api("cuDeviceGetName", 256, handle, result_type=ctypes.c_char * 256).value.decode(),
        # Version 2 distinguishes MIG instances.
        uuid=driver.query_api("cuDeviceGetUuid_v2", handle, result_type=ctypes.c_char * 16).raw.hex(),
        memory_bytes=driver.query_api("cuDeviceTotalMem_v2", handle, result_type=ctypes.c_size_t).value,
        chip=Chip(
            get_attribute(driver.MULTIPROCESSOR_COUNT),
            get_attribute(driver.MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
            get_attribute(driver.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        ),
        capability=(get_attribute(driver.COMPUTE_CAPABILITY_MAJOR), get_attribute(driver.COMPUTE_CAPABILITY_MINOR)),
        driver_version=driver_version,
        has_watchdog=bool(get_attribute(driver.KERNEL_EXEC_TIMEOUT)),
    )


def try_lock_device(device: Device, exit_stack: ExitStack) -> bool:
    """Lock `device` until `exit_stack` closes or the process dies. Return False if another job has locked it."""
    # Where SLURM splits one GPU into shards, jobs of different allocations must not wait for each other.
    scope = platform.node(), os.environ.get("SLURM_JOB_ID")
    lock_path = get_cache_directory("devices") / f"{compute_digest(scope, device.uuid)}.lock"
    try:
        exit_stack.enter_context(lock_file(lock_path, timeout=0))
    except TimeoutError:
        return False
    return True
