"""The CUDA extensions of the IR builder: thread indices, shared memory and barriers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from llvmlite import ir

from netsize.engines.codegen.ir_builder import FLOAT, INT32, FunctionBuilder, Index, Pointer, Value, build_vector
from netsize.engines.cuda.arithmetic import compute_quotient, compute_square_root

GLOBAL_SPACE = 1
SHARED_SPACE = 3
THREAD_INDEX_INTRINSIC = "llvm.nvvm.read.ptx.sreg.tid.x"
BLOCK_INDEX_INTRINSIC = "llvm.nvvm.read.ptx.sreg.ctaid.x"
BARRIER_INTRINSIC = "llvm.nvvm.barrier0"


class ThreadBlockBuilder(FunctionBuilder):
    """Emits a kernel that each of the `thread_count` threads of a block runs."""

    counter_type = INT32

    def __init__(self, module: ir.Module, name: str, thread_count: int, **parameter_types: ir.Type) -> None:
        super().__init__(module, name, **parameter_types)
        memory = ir.GlobalVariable(module, ir.ArrayType(FLOAT, 0), "shared_memory", SHARED_SPACE)
        memory.linkage = "external"
        memory.align = 16
        self.shared_memory = Pointer(self, self.llvm.bitcast(memory, FLOAT.as_pointer(SHARED_SPACE)))
        self.thread_count = thread_count
        self.thread_index = self.call_intrinsic(THREAD_INDEX_INTRINSIC, INT32)
        self.block_index = self.call_intrinsic(BLOCK_INDEX_INTRINSIC, INT32)

    def _set_attributes(self) -> None:
        self.function.calling_convention = "ptx_kernel"

    def emit_division(self, dividend: Value, divisor: Value) -> Value:
        if dividend.element_type != FLOAT:
            return super().emit_division(dividend, divisor)
        return _map_lanes(compute_quotient, dividend, divisor)

    def emit_square_root(self, radicand: Value) -> Value:
        if radicand.element_type != FLOAT:
            return super().emit_square_root(radicand)
        return _map_lanes(compute_square_root, radicand)

    def emit_barrier(self) -> None:
        self.call_intrinsic(BARRIER_INTRINSIC, ir.VoidType())

    def for_unrolled_range(self, stop: Value, unroll_factor: int) -> Iterator[tuple[Value, int]]:
        """Emit an unrolled loop over range(stop), and yield each index as (counter, constant offset)."""
        unrolled_stop = stop // unroll_factor * unroll_factor
        with self.for_range(0, unrolled_stop, unroll_factor) as counter:
            yield from ((counter, offset) for offset in range(unroll_factor))
        with self.for_range(unrolled_stop, stop) as counter:
            yield counter, 0

    @contextmanager
    def parallel_for(self, count: Index, max_count: int | None = None, reverse: bool = False) -> Iterator[Value]:
        """Distribute range(count) over the threads. `max_count` is a compile-time bound that may remove the loop.

        With `reverse`, the last threads go first, so the body runs concurrently with other work on the first threads.
        """
        first_index = self.thread_count - 1 - self.thread_index if reverse else self.thread_index
        if max_count is not None and max_count <= self.thread_count:
            with self.if_then(first_index < count):
                yield first_index
        else:
            with self.for_range(first_index, count, self.thread_count) as index:
                yield index


def _map_lanes(function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a scalar `function` to scalar `operands`, or to each lane of vectors."""
    if not operands[0].is_vector:
        return function(*operands)
    lanes = [operand.extract_lanes() for operand in operands]
    return build_vector(list(map(function, *lanes)))
