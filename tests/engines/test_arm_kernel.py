"""The kernel compiled for AArch64 and run under QEMU, against the same kernel on this processor."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers.stacks import make_stack, train_copy

from netsize.engines.codegen.compilation import optimize_module
from netsize.engines.cpu import engine
from netsize.engines.cpu.compiler import Processor, get_target_processor
from netsize.engines.cpu.kernel import generate_llvm_ir
from netsize.engines.cpu.layout import Layout
from netsize.nn.architecture import Architecture
from netsize.nn.training_config import TrainingConfig

ARM = Processor("aarch64-unknown-linux-gnu", "neoverse-n1")
# Calls the kernel on a memory image and writes the image to stdout. The exit status is 1 if FPCR has changed.
PROGRAM = """
__asm__(".data\\n.balign 64\\n.globl memory\\nmemory: .incbin \\"memory.bin\\"\\n.text");
extern char memory[];
void train();
static void call_linux(long number, long first, long second, long third) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
  register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
}
void _start(void) {
  long fpcr = __builtin_arm_rsr64("fpcr");
  train(ARGUMENTS);
  call_linux(64, 1, (long)memory, BYTE_COUNT);
  call_linux(93, __builtin_arm_rsr64("fpcr") != fpcr, 0, 0);
}
"""


def get_base(array):
    return array if array.base is None else array.base


def run_under_qemu(spec, arguments, directory):
    """Run the kernel on `arguments`, whose arrays it changes in place."""
    bases = [get_base(value) for value in arguments if isinstance(value, np.ndarray)]
    buffers = {id(base): base for base in bases}
    image = b""
    offsets = {}
    for key, buffer in buffers.items():
        offsets[key] = len(image)
        image += buffer.tobytes()

    def format_argument(value):
        if isinstance(value, int):
            return f"{value}L"
        base = get_base(value)
        return f"memory + {offsets[id(base)] + value.ctypes.data - base.ctypes.data}"

    machine = ARM.create_target_machine()
    module = optimize_module(generate_llvm_ir(spec, ARM.is_x86), machine)
    (directory / "kernel.o").write_bytes(machine.emit_object(module))
    (directory / "memory.bin").write_bytes(image)
    (directory / "main.c").write_text(PROGRAM, encoding="utf-8")
    macros = [f"-DARGUMENTS={', '.join(map(format_argument, arguments))}", f"-DBYTE_COUNT={len(image)}"]
    subprocess.run(["clang", f"--target={ARM.triple}", "-w", *macros, "-c", "main.c"], cwd=directory, check=True)
    subprocess.run(["aarch64-linux-gnu-ld", "-static", "main.o", "kernel.o", "-o", "main"], cwd=directory, check=True)
    output = subprocess.run(["qemu-aarch64", "main"], cwd=directory, check=True, capture_output=True).stdout
    for key, buffer in buffers.items():
        buffer[...] = np.frombuffer(output, buffer.dtype, buffer.size, offsets[key]).reshape(buffer.shape)


@pytest.mark.skipif(
    not all(map(shutil.which, ["clang", "aarch64-linux-gnu-ld", "qemu-aarch64"])),
    reason="needs clang, binutils-aarch64-linux-gnu and qemu-user",
)
@pytest.mark.skipif(
    get_target_processor().is_x86 and get_target_processor().lane_count == 4, reason="needs fused multiply-add"
)
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_arm_kernel_with_denormals_matches_host_bitwise(tmp_path, monkeypatch, optimizer):
    architecture = Architecture(2, 4, 2)
    config = TrainingConfig(
        optimizer=optimizer, learning_rate=0.02, weight_decay=30, schedule="constant", batch_size=4, epochs=40
    )
    stack, state = make_stack(architecture, config, 1)
    state.weights[0, 8] = -100  # the first unit is dead, so its weights only decay
    expected = train_copy(engine, stack, state)
    assert abs(expected["weights"][0, 0]) < 1e-37

    def make_emulated_kernel(spec):
        return lambda *arguments: run_under_qemu(spec, arguments, tmp_path)

    monkeypatch.setattr(engine, "load_kernel", make_emulated_kernel)
    monkeypatch.setattr(engine, "_interleave_rows", lambda parts, _: np.pad(parts[0].pack().ravel(), (0, 256)))
    monkeypatch.setattr(engine, "_call_native", lambda function, *arguments: function(*arguments))
    layout = Layout(architecture._replace(depth=0), 4, 1, ARM.lane_count, ARM.register_count)
    actual = train_copy(engine, stack, state, layout=layout)
    np.testing.assert_equal(actual, expected)
