"""Compile LLVM IR to a callable for this processor."""

import ctypes
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property

import llvmlite.binding as llvm

from netsize.engines.codegen.compilation import llvm_lock, load_or_compile, optimize_module

VECTOR_ADD_IR = """define void @add(ptr %p) {
  %v = load <16 x float>, ptr %p
  %w = fadd <16 x float> %v, %v
  store <16 x float> %w, ptr %p
  ret void
}"""


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str = ""

    def create_target_machine(self) -> llvm.TargetMachine:
        return llvm.Target.from_triple(self.triple).create_target_machine(self.name, self.features, opt=2, jit=True)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @cached_property
    def lane_count(self) -> int:
        """The number of floats in a vector register, read from the registers that LLVM selects for 16 floats."""
        assembly = self.create_target_machine().emit_assembly(llvm.parse_assembly(VECTOR_ADD_IR))
        if "zmm" in assembly:
            return 16
        return 8 if "ymm" in assembly else 4

    @property
    def register_count(self) -> int:
        return 16 if self.is_x86 and self.lane_count < 16 else 32


@cache
def get_target_processor() -> Processor:
    """Return the host processor, unless NUMBA_CPU_NAME names another one to compile for."""
    name = os.environ.get("NUMBA_CPU_NAME")
    if name:
        return Processor(llvm.get_process_triple(), name, os.environ.get("NUMBA_CPU_FEATURES", ""))
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def load_function(name: str, cache_key: object, generate_ir: Callable[[], str]) -> Callable[..., None]:
    """Return the function `name` of the IR from `generate_ir`. `cache_key` must identify that IR uniquely."""
    with llvm_lock:
        full_key = cache_key, asdict(get_target_processor())
        return _link_function(name, load_or_compile(full_key, ".o", lambda: _compile_object(generate_ir())))


def compile_function(name: str, llvm_ir: str, argument_types: Sequence[type]) -> Callable[..., None]:
    """Like `load_function`, without the disk cache. Its arguments are converted to the ctypes `argument_types`."""
    with llvm_lock:
        return _link_function(name, _compile_object(llvm_ir), argument_types)


def _compile_object(llvm_ir: str) -> bytes:
    machine = get_target_processor().create_target_machine()
    return machine.emit_object(optimize_module(llvm_ir, machine))


def _link_function(name: str, object_code: bytes, argument_types: Sequence[type] = ()) -> Callable[..., None]:
    machine = get_target_processor().create_target_machine()
    execution_engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    execution_engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    execution_engine.finalize_object()
    function = ctypes.CFUNCTYPE(None, *argument_types)(execution_engine.get_function_address(name))
    function.execution_engine = execution_engine  # type: ignore[attr-defined]  # owns the function's memory
    return function
