"""Compile the kernel to PTX, which NVIDIA's driver compiles for its own GPU. None of this needs a device."""

import llvmlite.binding as llvm

from netsize.engines.codegen.compilation import KernelSpec, llvm_lock, load_or_compile, optimize_module
from netsize.engines.cuda.kernel import KernelEmitter
from netsize.engines.cuda.layout import Layout

MIN_COMPUTE_CAPABILITY = (7, 0)
FLUSH_DENORMALS_ATTRIBUTE = '"denormal-fp-math-f32"="preserve-sign"'  # matches the CPU kernel


def compile_kernel(spec: KernelSpec[Layout]) -> bytes:
    """Return the PTX for `spec`, through the disk cache."""
    return load_or_compile(spec.cache_key, ".ptx", lambda: lower_to_ptx(generate_llvm_ir(spec)))


def generate_llvm_ir(spec: KernelSpec[Layout]) -> str:
    return add_flush_attribute(str(KernelEmitter(spec).emit_module()))


def add_flush_attribute(llvm_ir: str) -> str:
    """Add FLUSH_DENORMALS_ATTRIBUTE to each function in `llvm_ir`. llvmlite cannot emit string attributes."""
    return llvm_ir.replace(")\n{", f") {FLUSH_DENORMALS_ATTRIBUTE}\n{{")


def lower_to_ptx(llvm_ir: str) -> bytes:
    with llvm_lock:
        target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
        machine = target.create_target_machine("sm_{}{}".format(*MIN_COMPUTE_CAPABILITY), "+ptx70")
        return machine.emit_assembly(optimize_module(llvm_ir, machine)).encode()
