"""The CUDA kernel must match the CPU engine bitwise: in the simulator, and on a GPU if there is one."""

import os
import re
import subprocess
from contextlib import closing
from importlib.metadata import PackageNotFoundError, files

import numpy as np
import pytest
from helpers.simulated_gpu import SimulatedDriver
from helpers.stacks import make_random_stack, make_stack, make_variant_stack, train_copy, vary_architecture

from netsize.engines.codegen.compilation import KernelSpec
from netsize.engines.codegen.optimizers import OptimizerEmitter
from netsize.engines.cpu import engine as cpu_engine
from netsize.engines.cuda import compiler
from netsize.engines.cuda.driver import MEMORY_POOLS_SUPPORTED
from netsize.engines.cuda.engine import CudaEngine, release_device
from netsize.engines.cuda.layout import Layout
from netsize.engines.cuda.layout_selection import generate_layouts, select_layout
from netsize.engines.cuda.thread_block import BARRIER_INTRINSIC
from netsize.engines.devices import H100, Chip, list_visible_devices
from netsize.nn.architecture import Architecture
from netsize.nn.losses import REGRESSION_LOSSES, SOFT_CROSS_ENTROPY
from netsize.nn.training_config import TrainingConfig

ADAMW = TrainingConfig(optimizer="adamw", learning_rate=0.01, batch_size=6, epochs=3)
SGD = TrainingConfig(optimizer="sgd", learning_rate=0.01, batch_size=6, epochs=3)
V100 = Chip(80, 96 << 10, 96 << 10)
A100 = Chip(108, 164 << 10, 163 << 10)
RTX_5090 = Chip(170, 100 << 10, 99 << 10)
PAPER_SIZES = [(3, 4, 9), (11, 12, 5), (3, 30, 9), (11, 55, 5)]
APPROXIMATE_INSTRUCTIONS = (b"rcp.approx.ftz.f32", b"rsqrt.approx.ftz.f32")


@pytest.fixture(params=["simulated", "real"])
def device(request, monkeypatch):
    if request.param == "simulated":
        SimulatedDriver().install(monkeypatch)
    devices = [device for device in list_visible_devices() if device.kind == "cuda"]
    return devices[0] if devices else pytest.skip("there is no NVIDIA GPU")


def get_canonical_bits(values):
    """Return the bits of `values` with one representation of NaN, whose payload depends on the processor."""
    return np.where(np.isnan(values), np.nan, values).view(np.uint32)


def assert_matches_cpu(engine, stack, state, *epoch_ranges, **options):
    actual = train_copy(engine, stack, state, *epoch_ranges, **options)
    for name, expected in train_copy(cpu_engine, stack, state).items():
        if expected.dtype.kind == "f":
            np.testing.assert_array_equal(get_canonical_bits(actual[name]), get_canonical_bits(expected), err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(("index", "loss"), list(enumerate(REGRESSION_LOSSES.values())), ids=list(REGRESSION_LOSSES))
def test_kernel_each_loss_matches_cpu(device, index, loss):
    architecture = Architecture(3, 2, 1, 1 + index % 2, loss).replace_weighting(index % 3 == 0)
    with closing(CudaEngine(device)) as engine:
        assert_matches_cpu(engine, *make_stack(architecture, ADAMW, 2, (11, 4, 3)))


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_kernel_variant_stack_matches_cpu(device, seed):
    stack, state = make_variant_stack(seed)
    moment_count = OptimizerEmitter.from_config(stack.training_config).moment_count
    any_depth = stack.architecture.pad_layers()._replace(depth=0)
    layout = Layout(any_depth, stack.batch_size, moment_count, 2, 32, [4, 2][seed // 3], 32, 32)
    with closing(CudaEngine(device)) as engine:
        assert_matches_cpu(engine, stack, state, range(1), range(1, 3), layout=layout)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETSIZE_TEST_CASES", 18))))
@pytest.mark.slow
def test_kernel_random_stack_and_layout_matches_cpu(device, seed):
    rng = np.random.default_rng(seed)
    is_real = not device.name.startswith("Simulated")
    architecture = Architecture(
        input_count=int(rng.integers(1, 40)),
        width=int(rng.choice([1, 2, 3, 4, 7, 13, 16, 33])),
        depth=int(rng.integers(1, 5)),
    )
    if seed % 3:
        architecture = vary_architecture(architecture, seed // 2)
    config = make_random_stack(seed // 3)[0].training_config
    max_row_count = 500 if is_real else 5 * min(config.batch_size, 20)
    row_counts = int(rng.integers(1, max_row_count)), int(rng.choice([0, 5])), 3
    stack, state = make_stack(architecture, config, int(rng.choice([1, 3, 5])), row_counts, seed)
    moment_count = OptimizerEmitter.from_config(config).moment_count
    layouts = generate_layouts(architecture, stack.batch_size, moment_count, device.chip)
    layouts = [layout for layout in layouts if is_real or layout.thread_count <= 64]  # more only slow the simulator
    with closing(CudaEngine(device)) as engine:
        assert_matches_cpu(engine, stack, state, range(1), range(1, 3), layout=layouts[rng.integers(len(layouts))])


@pytest.mark.parametrize("sizes", PAPER_SIZES, ids=str)
@pytest.mark.slow
def test_kernel_selected_layout_for_paper_architecture_matches_cpu(device, sizes):
    architecture = Architecture(*sizes)
    if not select_layout(architecture, 50, 0, device.chip):
        pytest.skip("the net does not fit on this chip")
    config = TrainingConfig(optimizer="sgd", batch_size=50, epochs=1)
    assert_matches_cpu(CudaEngine(device), *make_stack(architecture, config, 2, (53, 0, 2)))


@pytest.mark.parametrize("sizes", [(5, 10, 2), (13, 40, 3), (40, 64, 2), (301, 8, 1)], ids=str)
@pytest.mark.slow
def test_kernel_selected_layout_for_adamw_matches_cpu(device, sizes):
    architecture = Architecture(*sizes)
    if not select_layout(architecture, 32, 2, device.chip):
        pytest.skip("the net does not fit on this chip")
    config = TrainingConfig(optimizer="adamw", batch_size=32, epochs=2)
    assert_matches_cpu(CudaEngine(device), *make_stack(architecture, config, 3, (35, 3, 2)))


@pytest.mark.parametrize("class_count", [2, 7])
def test_kernel_soft_cross_entropy_matches_cpu(device, class_count):
    architecture = Architecture(3, 5, 2, class_count, SOFT_CROSS_ENTROPY)
    assert_matches_cpu(CudaEngine(device), *make_stack(architecture, ADAMW, 1, (13, 4, 3)))


@pytest.mark.parametrize("first_epoch", [40, 1700, 4000])
def test_bias_corrections_in_late_epochs_match_cpu(device, first_epoch):
    config = TrainingConfig(optimizer="adamw", batch_size=6, epochs=5000)
    stack, state = make_stack(Architecture(2, 3, 1), config, 1, (19, 0, 0))
    epochs = range(first_epoch, first_epoch + 2)
    actual = train_copy(CudaEngine(device), stack, state, epochs)
    assert actual["weights"].tobytes() == train_copy(cpu_engine, stack, state, epochs)["weights"].tobytes()


@pytest.mark.parametrize("config", [SGD, ADAMW], ids=["sgd", "adamw"])
def test_kernel_diverged_and_denormal_nets_match_cpu(device, config):
    stack, state = make_stack(Architecture(3, 5, 2), config, 5, (13, 4, 3))
    state.weights[0, 3] = np.nan
    state.weights[1] *= 1e12
    state.weights[2] *= 1e-19
    state.weights[3] *= 3e-38
    state.moments[3] = abs(state.weights[3]) * (config is ADAMW)
    assert_matches_cpu(CudaEngine(device), stack, state)


@pytest.mark.parametrize("has_memory_pools", [1, 0])
def test_engine_changing_stacks_matches_cpu_and_frees_buffers(driver, has_memory_pools):
    driver.attributes[MEMORY_POOLS_SUPPORTED] = has_memory_pools
    stack, state = make_stack(Architecture(2, 3, 1), ADAMW, 3, (7, 2, 2))
    with closing(CudaEngine(list_visible_devices()[0])) as engine:
        for mask in np.array([[0, 1, 0], [1, 0, 1], [0, 0, 1]], bool):
            assert_matches_cpu(engine, stack.select_networks(mask), state.select_networks(mask))
        assert_matches_cpu(engine, *make_stack(Architecture(2, 3, 1), ADAMW, 1, (9, 2, 2), seed=1))
    assert not driver.buffers


def test_engine_without_memory_pools_in_new_context_matches_cpu(device, monkeypatch):
    monkeypatch.setattr("netsize.engines.cuda.driver.get_attribute", lambda ordinal, attribute: 0)
    for _ in range(2):
        with closing(CudaEngine(device)) as engine:
            assert_matches_cpu(engine, *make_stack(Architecture(2, 3, 1), ADAMW, 3, (7, 2, 2)), range(1), range(1, 3))
        release_device(device)


def test_simulator_missing_barrier_or_too_little_memory_raises(driver, monkeypatch):
    stack, state = make_stack(Architecture(2, 5, 2), SGD, 2, (7, 2, 2))
    layout = Layout(Architecture(2, 5, 0), 6, 0, 2, 32, 2, 32, 32)
    llvm_ir = compiler.generate_llvm_ir(KernelSpec(layout, OptimizerEmitter.from_config(SGD), output_bias=True))

    def run_kernel(kernel_ir, device_name):
        monkeypatch.setattr(compiler, "compile_kernel", lambda _: kernel_ir.encode())
        device = list_visible_devices()[0]._replace(name=device_name)  # a new name bypasses the cache of kernels
        train_copy(CudaEngine(device), stack, state, range(1), layout=layout)

    barriers = list(re.finditer(rf'call void @"{BARRIER_INTRINSIC}"\(\)', llvm_ir))
    assert len(barriers) == 7
    for index, barrier in enumerate(barriers):
        with pytest.raises(AssertionError, match="a data race"):
            run_kernel(llvm_ir[: barrier.start()] + llvm_ir[barrier.end() :], f"without barrier {index}")
    shared_bytes = layout.count_shared_bytes(stack.architecture.depth) - 4 * 8 * layout.network_count
    monkeypatch.setattr(Layout, "count_shared_bytes", lambda self, depth: shared_bytes)
    with pytest.raises(AssertionError, match="outside shared memory"):
        run_kernel(llvm_ir, "with too little memory")


@pytest.mark.parametrize(("target", "chip"), {"sm_70": V100, "sm_80": A100, "sm_90": H100, "sm_120": RTX_5090}.items())
@pytest.mark.slow
def test_ptx_assembles_without_spills_or_inexact_arithmetic(target, chip, tmp_path):
    try:
        [ptxas] = (path.locate() for path in files("nvidia-cuda-nvcc-cu12") if path.name == "ptxas")
    except PackageNotFoundError:
        pytest.skip("NVIDIA's assembler is not installed")
    for sizes, batch_size, config in [*((sizes, 50, SGD) for sizes in PAPER_SIZES), ((8, 32, 3), 32, ADAMW)]:
        optimizer = OptimizerEmitter.from_config(config)
        layout = select_layout(Architecture(*sizes), batch_size, optimizer.moment_count, chip)
        if not layout:
            assert chip in (V100, RTX_5090)
            continue
        ptx = compiler.compile_kernel(KernelSpec(layout, optimizer, output_bias=True))
        assert b".version 7.0" in ptx  # which every driver from CUDA 11 on reads
        # Without `.rn`, the assembler may fuse or approximate.
        for instruction in re.findall(rb"\b(?:add|sub|mul|fma)\.\S*f(?:32|64)", ptx):
            assert re.fullmatch(rb"\w+\.rn\.(ftz\.f32|f64)", instruction)
        # Rounded divisions and roots become subroutine calls. The only one is an epoch's mean loss.
        divisions = re.findall(rb"\b(?:div|sqrt|rcp|rsqrt)\.\S*f(?:32|64)", ptx)
        assert [name for name in divisions if name not in APPROXIMATE_INSTRUCTIONS] == [b"div.rn.f64"]
        (tmp_path / "kernel.ptx").write_bytes(ptx)
        command = [ptxas, "--verbose", "--gpu-name", target, "kernel.ptx", "--output-file", "kernel.cubin"]
        report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
        assert " 0 bytes stack frame, 0 bytes spill stores" in report, layout
        assert int(re.search(r"Used (\d+) registers", report)[1]) * layout.thread_count <= 2**16


def test_select_layout_narrow_nets_share_block():
    assert select_layout(Architecture(3, 4, 9), 50, 0, H100).network_count > 1
