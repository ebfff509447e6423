"""The language of the CPU and CUDA kernels: Python operators and context managers that emit LLVM IR.

Every floating-point operation is correctly rounded, and none is reordered or fused, so all processors agree bitwise.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from llvmlite import ir

FLOAT = ir.FloatType()
DOUBLE = ir.DoubleType()
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT_POINTER = FLOAT.as_pointer()

_CAST_INSTRUCTIONS = {
    ("f32", "f64"): "fpext",
    ("f64", "f32"): "fptrunc",
    ("f64", "i64"): "fptosi",
    ("i32", "i64"): "zext",
    ("i64", "i32"): "trunc",
}


def _create_operator(
    integer_instruction: str, float_instruction: str = "", reflected: bool = False
) -> Callable[["Value", Any], "Value"]:
    def apply_operator(self: "Value", other: Any) -> "Value":
        emit = getattr(self.builder.llvm, integer_instruction if self.is_integer else float_instruction)
        operands = [self.llvm, self._coerce(other).llvm]
        return Value(self.builder, emit(*(operands[::-1] if reflected else operands)))

    return apply_operator


class Value:
    """A scalar or vector that is computed when the kernel runs. Python operands become constants of its type."""

    def __init__(self, builder: "FunctionBuilder", llvm: ir.Value) -> None:
        self.builder = builder
        self.llvm = llvm
        self.type = llvm.type
        self.is_vector = isinstance(self.type, ir.VectorType)
        self.element_type = self.type.element if self.is_vector else self.type
        self.is_integer = isinstance(self.element_type, ir.IntType)

    __add__ = __radd__ = _create_operator("add", "fadd")
    __mul__ = __rmul__ = _create_operator("mul", "fmul")
    __sub__ = _create_operator("sub", "fsub")
    __rsub__ = _create_operator("sub", "fsub", reflected=True)
    __floordiv__ = _create_operator("udiv")
    __mod__ = _create_operator("urem")
    __lshift__ = _create_operator("shl")
    __rlshift__ = _create_operator("shl", reflected=True)
    __rshift__ = _create_operator("lshr")
    __and__ = _create_operator("and_")
    __or__ = _create_operator("or_")
    __xor__ = _create_operator("xor")

    def __truediv__(self, divisor: Any) -> "Value":
        return self.builder.emit_division(self, self._coerce(divisor))

    def __rtruediv__(self, dividend: Any) -> "Value":
        return self._coerce(dividend) / self

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.llvm.fneg(self.llvm))

    def __abs__(self) -> "Value":
        return self._call_math_intrinsic("fabs")

    def __lt__(self, other: Any) -> "Value":
        return self._compare("<", other)

    def __gt__(self, other: Any) -> "Value":
        return self._coerce(other) < self

    def __le__(self, other: Any) -> "Value":
        return self._compare("<=", other)

    def __ge__(self, other: Any) -> "Value":
        return self._coerce(other) <= self

    def equals(self, other: Any) -> "Value":
        return self._compare("==", other)

    def is_unordered_with(self, other: "Value") -> "Value":
        """Return whether `self` or `other` is NaN."""
        return Value(self.builder, self.builder.llvm.fcmp_unordered("uno", self.llvm, other.llvm))

    def any(self) -> "Value":
        return self.builder.call_intrinsic(f"llvm.vector.reduce.or.v{self.type.count}i1", self.element_type, self)

    def select(self, if_true: Any, if_false: Any) -> "Value":
        """Choose by this condition in each lane. At least one of `if_true` and `if_false` must be a Value."""
        typed_operand = if_true if isinstance(if_true, Value) else if_false
        operands = [typed_operand._coerce(operand).llvm for operand in (if_true, if_false)]
        return Value(self.builder, self.builder.llvm.select(self.llvm, *operands))

    def clamp_max(self, limit: Any) -> "Value":
        return (self > limit).select(limit, self)

    def clamp_min(self, limit: Any) -> "Value":
        return (self < limit).select(limit, self)

    def fma(self, factor: Any, addend: Any) -> "Value":
        """Return `self * factor + addend`, rounded once if the processor has fused multiply-add."""
        return self._call_math_intrinsic("fmuladd", self._coerce(factor), self._coerce(addend))

    def sqrt(self) -> "Value":
        return self.builder.emit_square_root(self)

    def cast(self, element_type: ir.Type) -> "Value":
        """Convert each lane to `element_type`."""
        instruction = _CAST_INSTRUCTIONS.get((self.element_type.intrinsic_name, element_type.intrinsic_name), "sitofp")
        emit = getattr(self.builder.llvm, instruction)
        return Value(self.builder, emit(self.llvm, self._replace_element_type(element_type)))

    def bitcast(self, element_type: ir.Type) -> "Value":
        return Value(self.builder, self.builder.llvm.bitcast(self.llvm, self._replace_element_type(element_type)))

    def extract_lanes(self) -> list["Value"]:
        extract = self.builder.llvm.extract_element
        return [Value(self.builder, extract(self.llvm, INT32(lane))) for lane in range(self.type.count)]

    def shuffle(self, other: "Value", lane_indices: Sequence[int]) -> "Value":
        """Return the lanes at `lane_indices` of the concatenation of `self` and `other`."""
        mask = ir.Constant(ir.VectorType(INT32, len(lane_indices)), list(lane_indices))
        return Value(self.builder, self.builder.llvm.shuffle_vector(self.llvm, other.llvm, mask))

    def broadcast(self, lane_count: int) -> "Value":
        """Repeat this scalar or short vector to fill `lane_count` lanes."""
        vector = self if self.is_vector else build_vector([self])
        return vector.shuffle(vector, [lane % vector.type.count for lane in range(lane_count)])

    def _coerce(self, operand: Any) -> "Value":
        return self.builder.as_value(operand, self.type)

    def _compare(self, relation: str, other: Any) -> "Value":
        emit = self.builder.llvm.icmp_signed if self.is_integer else self.builder.llvm.fcmp_ordered
        return Value(self.builder, emit(relation, self.llvm, self._coerce(other).llvm))

    def _call_math_intrinsic(self, name: str, *operands: "Value") -> "Value":
        vector_prefix = f"v{self.type.count}" if self.is_vector else ""
        full_name = f"llvm.{name}.{vector_prefix}{self.element_type.intrinsic_name}"
        return self.builder.call_intrinsic(full_name, self.type, self, *operands)

    def _replace_element_type(self, element_type: ir.Type) -> ir.Type:
        return ir.VectorType(element_type, self.type.count) if self.is_vector else element_type


Index = Value | int


def build_vector(scalars: Sequence[Value]) -> Value:
    builder = scalars[0].builder
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), None)
    for lane, scalar in enumerate(scalars):
        vector = builder.llvm.insert_element(vector, scalar.llvm, INT32(lane))
    return Value(builder, vector)


def concatenate_vectors(vectors: list[Value]) -> Value:
    """Concatenate `vectors`, whose count must be a power of 2."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [first.shuffle(second, range(2 * first.type.count)) for first, second in pairs]
    return vectors[0]


def interleave_vectors(vectors: list[Value]) -> list[Value]:
    """Take one lane from each of `vectors` in rotation. Their count must be a power of 2."""
    lane_count = vectors[0].type.count
    half_count = len(vectors) // 2
    lane_indices = [start + lane for lane in range(lane_count) for start in (0, lane_count)]
    masks = lane_indices[:lane_count], lane_indices[lane_count:]
    for _ in range(half_count.bit_length()):  # each round interleaves the first half of the vectors with the second
        pairs = zip(vectors[:half_count], vectors[half_count:], strict=True)
        vectors = [first.shuffle(second, mask) for first, second in pairs for mask in masks]
    return vectors


def transpose_vectors(vectors: list[Value]) -> list[Value]:
    """Transpose a square matrix whose rows are `vectors`, and whose elements are groups of adjacent lanes.

    Each round swaps the off-diagonal blocks of one size. With AVX2, only the last round crosses a vector's halves.
    """
    lane_count = vectors[0].type.count
    vectors = list(vectors)
    for distance in (1 << power for power in range(len(vectors).bit_length() - 1)):
        block_lanes = distance * lane_count // len(vectors)
        low_mask = [lane_count + lane - block_lanes if lane & block_lanes else lane for lane in range(lane_count)]
        high_mask = [index + block_lanes for index in low_mask]
        for row in (row for row in range(len(vectors)) if not row & distance):
            first = vectors[row]
            second = vectors[row + distance]
            vectors[row] = first.shuffle(second, low_mask)
            vectors[row + distance] = first.shuffle(second, high_mask)
    return vectors


class Pointer:
    """An address. Adding an offset moves it by that many elements."""

    def __init__(self, builder: "FunctionBuilder", llvm: ir.Value) -> None:
        self.builder = builder
        self.llvm = llvm
        self._alignment = None if llvm.type.addrspace else 4  # in GPU address spaces, vectors are naturally aligned

    def __add__(self, offset: Index) -> "Pointer":
        indices = [self.builder.as_value(offset, INT64).llvm]
        return Pointer(self.builder, self.builder.llvm.gep(self.llvm, indices, inbounds=True))

    def load(self, lane_count: int = 0) -> Value:
        """Load a vector of `lane_count` lanes, or a scalar if `lane_count` is 0."""
        element_type = self.llvm.type.pointee
        value_type = ir.VectorType(element_type, lane_count) if lane_count else element_type
        return Value(self.builder, self.builder.llvm.load(self._cast_pointee(value_type), align=self._alignment))

    def store(self, value: Value) -> None:
        self.builder.llvm.store(value.llvm, self._cast_pointee(value.type), align=self._alignment)

    def prefetch(self) -> None:
        """Prefetch this address into the L2 cache."""
        read_access = self.builder.as_value(0, INT32)
        l2_locality = self.builder.as_value(2, INT32)
        data_cache = self.builder.as_value(1, INT32)
        self.builder.call_intrinsic("llvm.prefetch.p0", ir.VoidType(), self, read_access, l2_locality, data_cache)

    def _cast_pointee(self, value_type: ir.Type) -> ir.Value:
        return self.builder.llvm.bitcast(self.llvm, value_type.as_pointer(self.llvm.type.addrspace))


class FunctionBuilder:
    """Emits one void function into `module`. `arguments` maps each parameter name to its Value or Pointer."""

    counter_type = INT64

    def __init__(self, module: ir.Module, name: str, **parameter_types: ir.Type) -> None:
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), list(parameter_types.values())), name)
        self._set_attributes()
        self.llvm = ir.IRBuilder(self.function.append_basic_block())
        self.arguments: dict[str, Any] = {}
        for parameter_name, argument in zip(parameter_types, self.function.args, strict=True):
            wrapper = Pointer if isinstance(argument.type, ir.PointerType) else Value
            self.arguments[parameter_name] = wrapper(self, argument)

    def _set_attributes(self) -> None:
        self.function.attributes.add("noinline")
        self.function.attributes.alignstack = 64  # a vector spilled across two pages would halve a loop's speed

    def as_value(self, operand: Any, value_type: ir.Type) -> Value:
        """Return `operand` if it is a Value, or else a constant of `value_type`."""
        if isinstance(operand, Value):
            return operand
        if isinstance(value_type, ir.VectorType) and not isinstance(operand, list):
            operand = [operand] * value_type.count
        return Value(self, ir.Constant(value_type, operand))

    def create_zeros(self, lane_count: int, element_type: ir.Type = FLOAT) -> Value:
        return self.as_value(0.0, ir.VectorType(element_type, lane_count))

    def create_variable(self, initial_value: Value) -> Pointer:
        """Allocate a mutable local variable, which LLVM promotes to a register."""
        current_block = self.llvm.block
        self.llvm.position_at_start(self.function.entry_basic_block)
        variable = Pointer(self, self.llvm.alloca(initial_value.type))
        self.llvm.position_at_end(current_block)
        variable.store(initial_value)
        return variable

    def emit_division(self, dividend: Value, divisor: Value) -> Value:
        return Value(self, self.llvm.fdiv(dividend.llvm, divisor.llvm))

    def emit_square_root(self, radicand: Value) -> Value:
        return radicand._call_math_intrinsic("sqrt")

    @contextmanager
    def if_then(self, condition: Value | None) -> Iterator[None]:
        """Emit the body under `condition`, or unconditionally if it is None."""
        with self.llvm.if_then(condition.llvm) if condition else nullcontext():
            yield

    @contextmanager
    def while_loop(self, emit_condition: Callable[[], Value]) -> Iterator[None]:
        header_block, body_block, exit_block = (self.llvm.append_basic_block() for _ in range(3))
        self.llvm.branch(header_block)
        self.llvm.position_at_end(header_block)
        self.llvm.cbranch(emit_condition().llvm, body_block, exit_block)
        self.llvm.position_at_end(body_block)
        yield
        self.llvm.branch(header_block)
        self.llvm.position_at_end(exit_block)

    @contextmanager
    def for_range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Value]:
        counter = self.create_variable(self.as_value(start, self.counter_type))
        with self.while_loop(lambda: counter.load() < stop):
            index = counter.load()
            yield index
            counter.store(index + step)

    @contextmanager
    def for_constant_range(self, count: int) -> Iterator[Value]:
        """Emit a loop over range(count), or only its body if `count` is 1."""
        with self.for_range(0, count) if count > 1 else nullcontext(self.as_value(0, self.counter_type)) as index:
            yield index

    def for_chunks(
        self, size: int, chunk_size: int, emit_chunk: Callable[[Index, int, bool], None], peel_last: bool = False
    ) -> None:
        """Call emit_chunk(start, count, is_last) over range(size), in a loop over the chunks of `chunk_size`.

        A shorter last chunk follows the loop, with `is_last` set. With `peel_last`, a full last chunk does too.
        """
        loop_stop = (size - peel_last) // chunk_size * chunk_size
        if loop_stop == chunk_size:
            emit_chunk(0, chunk_size, False)
        elif loop_stop:
            with self.for_range(0, loop_stop, chunk_size) as start:
                emit_chunk(start, chunk_size, False)
        if size > loop_stop:
            emit_chunk(loop_stop, size - loop_stop, True)

    def call_intrinsic(self, name: str, return_type: ir.Type, *arguments: Value | Pointer) -> Value:
        operands = [argument.llvm for argument in arguments]
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(return_type, [operand.type for operand in operands]), name)
        return Value(self, self.llvm.call(self.module.globals[name], operands))

    def call_function(self, callee: "FunctionBuilder", *arguments: Value | Pointer) -> None:
        self.llvm.call(callee.function, [argument.llvm for argument in arguments])

    def emit_return(self) -> None:
        self.llvm.ret_void()
