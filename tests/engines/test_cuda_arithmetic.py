"""The GPU kernel's division and square root must round as IEEE 754 does, with denormals flushed to 0."""

import ctypes
from contextlib import closing
from functools import cache, partial

import llvmlite.binding as llvm
import numpy as np
import pytest
from helpers.simulated_gpu import emulate_approximations
from llvmlite import ir

from netsize.engines.codegen.compilation import optimize_module
from netsize.engines.codegen.ir_builder import FLOAT, FLOAT_POINTER, INT32, INT64, FunctionBuilder
from netsize.engines.cpu.compiler import get_target_processor
from netsize.engines.cpu.kernel import flush_denormals
from netsize.engines.cuda import compiler, driver
from netsize.engines.cuda.arithmetic import compute_quotient, compute_square_root
from netsize.engines.cuda.thread_block import GLOBAL_SPACE, ThreadBlockBuilder
from netsize.engines.devices import list_visible_devices

MIN_NORMAL = np.finfo(np.float32).tiny
BLOCK_COUNT = 4096
THREAD_COUNT = 256
EDGE_FRACTIONS = [0, 1, 2, 0x3504F3, 0x400000, 0x555555, 0x7FFFFD, 0x7FFFFE, 0x7FFFFF]
EDGE_EXPONENTS = [0, 1, 2, 3, 24, 25, 62, 63, 64, 125, 126, 127, 128, 129, 190, 191, 192, 251, 252, 253, 254, 255]


def emit_operation(builder, operation, operand_count, index):
    pointers = list(builder.arguments.values())
    operands = [(pointer + index).load() for pointer in pointers[1 : 1 + operand_count]]
    (builder.arguments["results"] + index).store(operation(*operands))


@cache
def compile_for_host(operation, operand_count, ulp_error):
    processor = get_target_processor()
    module = ir.Module()
    builder = FunctionBuilder(
        module, "apply", results=FLOAT_POINTER, first=FLOAT_POINTER, last=FLOAT_POINTER, count=INT64
    )
    with flush_denormals(builder, processor.is_x86), builder.for_range(0, builder.arguments["count"]) as index:
        emit_operation(builder, operation, operand_count, index)
    builder.emit_return()
    target = llvm.Target.from_triple(processor.triple)
    machine = target.create_target_machine(processor.name, processor.features, jit=True)
    engine = llvm.create_mcjit_compiler(
        optimize_module(emulate_approximations(str(module), ulp_error), machine), machine
    )
    engine.finalize_object()
    return engine


def run_on_host(ulp_error, operation, *operands):
    engine = compile_for_host(operation, len(operands), ulp_error)
    apply = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)(engine.get_function_address("apply"))
    results = np.empty_like(operands[0])
    apply(results.ctypes.data, operands[0].ctypes.data, operands[-1].ctypes.data, len(results))
    return results


def launch_kernel(stream, builder, arrays, *scalars):
    """Return the first of `arrays` after a launch of `builder`."""
    for name, array in arrays.items():
        stream.upload_array(name, array)
    builder.emit_return()
    ptx = compiler.lower_to_ptx(compiler.add_flush_attribute(str(builder.module)))
    arguments = [*(stream.buffers[name] for name in arrays), *scalars]
    stream.run_kernel(driver.load_function(ptx, builder.function.name, 0), BLOCK_COUNT, THREAD_COUNT, 0, arguments)
    return stream.download_array(*next(iter(arrays.items())))


def run_on_device(stream, operation, *operands):
    arrays = {"results": np.full_like(operands[0], 7), "first": operands[0], "last": operands[-1]}
    pointer_types = dict.fromkeys(arrays, FLOAT.as_pointer(GLOBAL_SPACE))
    builder = ThreadBlockBuilder(ir.Module(), "apply", THREAD_COUNT, **pointer_types, count=INT32)
    first_index = builder.block_index * THREAD_COUNT + builder.thread_index
    with builder.for_range(first_index, builder.arguments["count"], BLOCK_COUNT * THREAD_COUNT) as index:
        emit_operation(builder, operation, len(operands), index)
    return launch_kernel(stream, builder, arrays, ctypes.c_int(len(operands[0])))


@pytest.fixture
def stream():
    devices = [device for device in list_visible_devices() if device.kind == "cuda"]
    if not devices:
        pytest.skip("there is no NVIDIA GPU")
    with closing(driver.Stream(devices[0].ordinal)) as stream:
        yield stream


@pytest.fixture
def runners(request):
    """Functions that apply an operation to arrays: on the device, or on the host with each error of the seed."""
    if request.param == "device":
        return [partial(run_on_device, request.getfixturevalue("stream"))]
    return [partial(run_on_host, ulp_error) for ulp_error in range(-2, 3)]


on_host_and_device = pytest.mark.parametrize("runners", ["host", "device"], indirect=True)


def zero_denormals(values):
    return np.where(abs(values) < MIN_NORMAL, np.copysign(0, values), values)


def assert_correctly_rounded(runners, operation, *operands):
    """Compare with NumPy's float64, from which rounding to float32 is exact for these two operations."""
    reference = {compute_quotient: np.divide, compute_square_root: np.sqrt}[operation]
    with np.errstate(all="ignore"):
        exact = reference(*(zero_denormals(operand.astype(np.float64)) for operand in operands))
        expected = zero_denormals(exact).astype(np.float32)
    for run in runners:
        actual = run(operation, *operands)
        is_wrong = (actual.view(np.uint32) != expected.view(np.uint32)) & ~(np.isnan(actual) & np.isnan(expected))
        assert not is_wrong.any(), [values[is_wrong][:5].tolist() for values in (*operands, actual, expected)]


def create_floats(exponents, fractions):
    """Return every combination of sign, biased exponent and fraction."""
    signs, exponents, fractions = np.ix_([0, 1], exponents, fractions)
    return (signs << 31 | exponents << 23 | fractions).astype(np.uint32).view(np.float32).ravel()


def create_near_ties(divisors):
    """Return the (dividends, divisors) of 24 bits whose quotient lies within 16 / divisor half-ulps of a midpoint.

    A quotient is never a midpoint itself, and the error before the last rounding is too small to cross any other.
    """
    pairs = []
    for shift in range(5):
        odd_parts = divisors[divisors % (2 << shift) == 1 << shift] >> shift
        inverses = odd_parts.copy()
        for _ in range(4):  # Newton's iteration for the inverse modulo 2**25
            inverses = inverses * (2 - odd_parts * inverses % 2**25) % 2**25
        for distance in (odd for odd in range(-15, 16, 2) if abs(odd) << shift <= 16):
            for modulus in (2**24 >> shift, 2**25 >> shift):
                for midpoints in distance * inverses % modulus + np.arange(0, 2**25, modulus)[:, None]:
                    dividends = (midpoints * odd_parts - distance) // modulus
                    is_valid = (midpoints >> 24 == 1) & (dividends >> 23 == 1)
                    pairs.append([dividends[is_valid], odd_parts[is_valid] << shift])
    return np.concatenate(pairs, axis=1).astype(np.float32)


@on_host_and_device
def test_quotient_special_values_and_extreme_exponents_is_correctly_rounded(runners):
    dividends, divisors = np.meshgrid(
        create_floats(range(256), EDGE_FRACTIONS), create_floats(EDGE_EXPONENTS, EDGE_FRACTIONS)
    )
    assert_correctly_rounded(runners, compute_quotient, dividends.ravel(), divisors.ravel())
    assert_correctly_rounded(runners, compute_quotient, divisors.ravel(), dividends.ravel())


@on_host_and_device
def test_quotient_near_ties_is_correctly_rounded(runners):
    divisors = np.r_[2**23 : 2**23 + 1000, 2**23 : 2**24 : 257, 2**24 - 1000 : 2**24]
    assert_correctly_rounded(runners, compute_quotient, *create_near_ties(divisors))


@on_host_and_device
def test_square_root_every_exponent_is_correctly_rounded(runners):
    fractions = [*EDGE_FRACTIONS, *range(0, 2**23, 9973)]
    assert_correctly_rounded(runners, compute_square_root, create_floats(range(256), fractions))


@on_host_and_device
@pytest.mark.slow
def test_quotient_near_ties_for_every_divisor_is_correctly_rounded(runners):
    for divisors in np.arange(2**23, 2**24).reshape(32, -1):
        assert_correctly_rounded(runners, compute_quotient, *create_near_ties(divisors))


@on_host_and_device
@pytest.mark.slow
def test_square_root_every_significand_is_correctly_rounded(runners):
    radicands = np.arange(127 << 23, 129 << 23, dtype=np.uint32).view(np.float32)
    assert_correctly_rounded(runners, compute_square_root, radicands)


def count_mismatches(stream, iteration_count, compute_results):
    """`compute_results(index, iteration)` returns two floats. In 4,096 iterations, `index` takes all 2**32 values."""
    builder = ThreadBlockBuilder(ir.Module(), "count", THREAD_COUNT, counts=INT32.as_pointer(GLOBAL_SPACE))
    thread = builder.block_index * THREAD_COUNT + builder.thread_index
    count = builder.create_variable(builder.as_value(0, INT32))
    with builder.for_range(0, iteration_count) as iteration:
        actual, expected = compute_results(iteration * (BLOCK_COUNT * THREAD_COUNT) + thread, iteration)
        are_nan = actual.is_unordered_with(actual) & expected.is_unordered_with(expected)
        is_equal = actual.bitcast(INT32).equals(expected.bitcast(INT32)) | are_nan
        count.store(is_equal.select(count.load(), count.load() + 1))
    (builder.arguments["counts"] + thread).store(count.load())
    return launch_kernel(stream, builder, {"counts": np.ones(BLOCK_COUNT * THREAD_COUNT, np.uint32)}).sum()


def test_square_root_every_float_matches_nvidia(stream):
    def compute_roots(index, _):
        radicand = index.bitcast(FLOAT)
        return radicand.sqrt(), FunctionBuilder.emit_square_root(index.builder, radicand)

    assert count_mismatches(stream, 4096, compute_roots) == 0


def test_quotient_16_dividends_per_float_matches_nvidia(stream):
    def compute_quotients(index, iteration):
        hashed = (index ^ index >> 15) * 0x2C1B3C6D + (iteration >> 12) * 0x1E3779B1
        dividend = ((hashed ^ hashed >> 13) * 0x297A2D39).bitcast(FLOAT)
        divisor = index.bitcast(FLOAT)
        return dividend / divisor, FunctionBuilder.emit_division(index.builder, dividend, divisor)

    assert count_mismatches(stream, 16 * 4096, compute_quotients) == 0
