"""ctypes bindings for the CUDA driver API. The library comes with the GPU's driver, so there is nothing to install."""

import ctypes
import os
import threading
from contextlib import suppress
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np

from netsize.exceptions import UserError

MIN_VERSION = 12000

# CUresult
OUT_OF_MEMORY = 2
DEVICE_UNAVAILABLE = 46
NO_DEVICE = 100
# CUdevice_attribute
MULTIPROCESSOR_COUNT = 16
KERNEL_EXEC_TIMEOUT = 17
COMPUTE_CAPABILITY_MAJOR = 75
COMPUTE_CAPABILITY_MINOR = 76
MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81
MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
MEMORY_POOLS_SUPPORTED = 115
# CUfunction_attribute
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
PREFERRED_SHARED_MEMORY_CARVEOUT = 9
# CUjit_option
ERROR_LOG_BUFFER = 5
ERROR_LOG_BUFFER_SIZE_BYTES = 6
# CUctx_flags and CUstream_flags
CTX_SCHED_BLOCKING_SYNC = 4
STREAM_NON_BLOCKING = 1

_contexts: dict[int, c_void_p] = {}  # by device ordinal
_contexts_lock = threading.Lock()


class DeviceError(UserError):
    def __init__(self, cause: str, status: int = 0) -> None:
        hint = "Stop its other programs" if status == OUT_OF_MEMORY else "Check it with nvidia-smi"
        super().__init__(f"the GPU failed: {cause}. {hint}, or write `engine: cpu`.")
        self.cause = cause
        self.status = status


def load_library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")


@cache
def _get_library() -> Any:
    return load_library()


def call_api(name: str, *arguments: Any) -> None:
    """Call the driver function `name`, and raise DeviceError if it fails."""
    status = getattr(_get_library(), name)(*arguments)
    if status:
        message = c_char_p()
        _get_library().cuGetErrorString(status, ctypes.pointer(message))
        description = message.value.decode() if message.value else f"error {status}"
        raise DeviceError(f"{description} in {name}", status)


def query_api(name: str, *arguments: Any, result_type: Any = c_int) -> Any:
    """Call a driver function whose first parameter is an output of `result_type`, and return that output."""
    result = result_type()
    call_api(name, ctypes.pointer(result), *arguments)
    return result


def get_attribute(ordinal: int, attribute: int) -> int:
    return query_api("cuDeviceGetAttribute", attribute, query_api("cuDeviceGet", ordinal)).value


def retain_context(ordinal: int) -> c_void_p:
    """Return the device's primary context, which torch shares. It is retained once, until `release_context`."""
    with _contexts_lock:
        if ordinal not in _contexts:
            handle = query_api("cuDeviceGet", ordinal)
            # By default a thread that waits for a launch spins, and a job has many such threads on one core.
            call_api("cuDevicePrimaryCtxSetFlags_v2", handle, CTX_SCHED_BLOCKING_SYNC)
            _contexts[ordinal] = query_api("cuDevicePrimaryCtxRetain", handle, result_type=c_void_p)
        return _contexts[ordinal]


def release_context(ordinal: int) -> None:
    """Invalidate the device's streams and functions. An earlier error that the driver repeats is ignored."""
    with _contexts_lock, suppress(DeviceError):
        if _contexts.pop(ordinal, None) is not None:
            call_api("cuDevicePrimaryCtxRelease_v2", query_api("cuDeviceGet", ordinal))


def is_used_exclusively(ordinal: int) -> bool:
    """Return whether another process has the only context that EXCLUSIVE_PROCESS mode allows. If not, retain it."""
    try:
        retain_context(ordinal)
    except DeviceError as error:  # any other error recurs when a Stream is created
        return error.status == DEVICE_UNAVAILABLE
    return False


def load_function(ptx: bytes, name: str, max_shared_bytes: int) -> c_void_p:
    """Return the function `name` of `ptx`, which the driver compiles through its own cache."""
    log = ctypes.create_string_buffer(2000)
    option_keys = (c_int * 2)(ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE_BYTES)
    option_values = (c_void_p * 2)(ctypes.addressof(log), len(log))
    try:
        module = query_api("cuModuleLoadDataEx", ptx, 2, option_keys, option_values, result_type=c_void_p)
    except DeviceError as error:
        raise DeviceError(" ".join([error.cause, *log.value.decode().splitlines()[:1]]), error.status) from None
    function = query_api("cuModuleGetFunction", module, name.encode(), result_type=c_void_p)
    call_api("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, max_shared_bytes)  # the default is 48 KiB
    # One split between cache and shared memory for all launches, so that they can share a multiprocessor.
    call_api("cuFuncSetAttribute", function, PREFERRED_SHARED_MEMORY_CARVEOUT, 100)
    return function


class Stream:
    """A CUDA stream with named device buffers, for use by the thread that created it. Streams run concurrently."""

    def __init__(self, ordinal: int) -> None:
        call_api("cuCtxSetCurrent", retain_context(ordinal))
        self.handle = query_api("cuStreamCreate", STREAM_NON_BLOCKING, result_type=c_void_p)
        self.buffers: dict[str, c_uint64] = {}
        self._capacities: dict[str, int] = {}
        self._has_memory_pools = bool(get_attribute(ordinal, MEMORY_POOLS_SUPPORTED))

    def reserve_buffer(self, name: str, byte_count: int) -> None:
        if byte_count > self._capacities.get(name, -1):
            self._free_buffer(name)
            self.buffers[name] = self._allocate_buffer(max(byte_count, 4))
            self._capacities[name] = byte_count

    def upload_array(self, name: str, array: np.ndarray) -> None:
        """Copy `array` to the buffer `name`. The caller may modify `array` as soon as this returns."""
        array = np.ascontiguousarray(array)
        self.reserve_buffer(name, array.nbytes)
        call_api("cuMemcpyHtoDAsync_v2", self.buffers[name], array.ctypes, c_size_t(array.nbytes), self.handle)

    def download_array(self, name: str, like: np.ndarray) -> np.ndarray:
        """Return the buffer `name` as a new array with the shape and dtype of `like`."""
        array = np.empty(like.shape, like.dtype)
        call_api("cuMemcpyDtoHAsync_v2", array.ctypes, self.buffers[name], c_size_t(array.nbytes), self.handle)
        call_api("cuStreamSynchronize", self.handle)
        return array

    def run_kernel(
        self, function: c_void_p, block_count: int, thread_count: int, shared_bytes: int, arguments: list[Any]
    ) -> None:
        """Launch `function` and wait until it has finished."""
        addresses = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        dimensions = block_count, 1, 1, thread_count, 1, 1
        call_api("cuLaunchKernel", function, *dimensions, shared_bytes, self.handle, addresses, None)
        call_api("cuStreamSynchronize", self.handle)

    def close(self) -> None:
        for name in list(self.buffers):
            self._free_buffer(name)
        call_api("cuStreamSynchronize", self.handle)  # returns the freed memory to the device, for other processes
        call_api("cuStreamDestroy_v2", self.handle)

    def _allocate_buffer(self, byte_count: int) -> c_uint64:
        """Allocate in stream order if the device has memory pools, since cuMemFree stalls the other streams."""
        if self._has_memory_pools:
            return query_api("cuMemAllocAsync", c_size_t(byte_count), self.handle, result_type=c_uint64)
        return query_api("cuMemAlloc_v2", c_size_t(byte_count), result_type=c_uint64)

    def _free_buffer(self, name: str) -> None:
        if name not in self.buffers:
            return
        del self._capacities[name]
        if self._has_memory_pools:
            call_api("cuMemFreeAsync", self.buffers.pop(name), self.handle)
        else:
            call_api("cuMemFree_v2", self.buffers.pop(name))
