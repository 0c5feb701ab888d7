"""Pointers and vectors as Numba types, and `primitive`, which defines an operation on them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

from hwabs.simd._toolchain import numba_api
from hwabs.simd._toolchain.arguments import ELEMENTS, FLOATS, element_bytes
from hwabs.simd._toolchain.machine import LANES
from hwabs.simd._toolchain.numba_api import TypingError, cgutils, types

# For annotations: such values exist only inside compiled code.
Pointer: TypeAlias = Any
Vector: TypeAlias = Any

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
ADDRESS = I8.as_pointer()


class PointerType(types.Type):  # type: ignore[misc]
    """The address of an element."""

    def __init__(self, element: str) -> None:
        self.element = element
        super().__init__(f"Pointer({element})")


class VectorType(types.Type):  # type: ignore[misc]
    """LANES numbers or truth values in registers."""

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        super().__init__(f"Vector({scalar})")


numba_api.represent(PointerType, lambda pointer, llvm_type_of: ADDRESS)
numba_api.represent(
    VectorType, lambda vector, llvm_type_of: ir.VectorType(llvm_type_of(vector.scalar), LANES)
)


class Value(NamedTuple):
    """An LLVM value with its Numba type."""

    type: Any
    ir: Any

    @property
    def scalar(self) -> Any:
        """The type of one lane, or the value's own."""
        return self.type.scalar if self.is_vector else types.unliteral(self.type)

    @property
    def is_vector(self) -> bool:
        return isinstance(self.type, VectorType)

    @property
    def element(self) -> str:
        """The dtype that a pointer points to, a constant string names or a number has."""
        if isinstance(self.type, PointerType):
            return self.type.element
        name = getattr(self.type, "literal_value", None)
        name = name if isinstance(name, str) else str(self.scalar)
        if name not in ELEMENTS:
            raise TypingError(f"expected a pointer, a number or a dtype's name, got {self.type}")
        return name


def register_type(element: str) -> Any:
    """The type that an element has once loaded: 16-bit floats widen to float32."""
    if element in FLOATS:
        return types.float64 if element == "float64" else types.float32
    return types.boolean if element == "bool" else getattr(types, element)


def shaped_like(model: Any, lane: Any) -> Any:
    """The LLVM type `lane`, as a vector if the LLVM value `model` is one."""
    return ir.VectorType(lane, model.type.count) if isinstance(model.type, ir.VectorType) else lane


def constant(llvm_type: Any, number: float) -> Any:
    if isinstance(llvm_type, ir.VectorType):
        return llvm_type([llvm_type.element(number)] * llvm_type.count)
    return llvm_type(number)


class Code:
    """Where a primitive writes its instructions."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context = context
        self.builder = builder

    def cast(self, value: Value, numba_type: Any) -> Any:
        """`value` as that type; a scalar fills every lane of a vector."""
        if value.type == numba_type:
            return value.ir
        if value.is_vector:
            raise TypingError(f"expected {numba_type}, got {value.type}: use simd.convert")
        if isinstance(numba_type, VectorType):
            return self.spread(self.cast(value, numba_type.scalar))
        return self.context.cast(self.builder, value.ir, value.type, numba_type)

    def index(self, value: Value) -> Any:
        if not isinstance(value.type, types.Integer | types.Boolean):
            raise TypingError(f"expected an integer, got {value.type}")
        return self.cast(value, types.int64)

    def spread(self, scalar: Any) -> Any:
        vector = self.builder.insert_element(
            ir.VectorType(scalar.type, LANES)(None), scalar, I32(0)
        )
        return self.shuffle(vector, vector, [0] * LANES)

    def shuffle(self, first: Any, second: Any, picks: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(picks))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """Call a C function or an LLVM intrinsic."""
        prototype = ir.FunctionType(result, [argument.type for argument in arguments])
        callee = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(callee, arguments)

    def intrinsic(self, name: str, result: Any, *arguments: Any) -> Any:
        """Call an overloaded intrinsic. LLVM corrects the suffix, which need only be unique."""
        typed = "".join(map(str, (result, *(argument.type for argument in arguments))))
        return self.call(f"llvm.{name}.{''.join(filter(str.isalnum, typed))}", result, *arguments)

    def element_address(self, pointer: Value, offset: Value, llvm_type: Any = I8) -> Any:
        if not isinstance(pointer.type, PointerType):
            raise TypingError(f"expected a pointer, got {pointer.type}")
        distance = self.builder.mul(self.index(offset), I64(element_bytes(pointer.element)))
        moved = self.builder.gep(pointer.ir, [distance])
        return self.builder.bitcast(moved, llvm_type.as_pointer())


Emitter: TypeAlias = Callable[..., Value | None]


def primitive(emit: Emitter) -> Callable[..., Any]:
    """Make `emit(code, *values)` callable from compiled code as `emit(*values)`."""
    define(emit, emit, (types.VarArg(types.Any),))
    return emit


def define(operation: Any, emit: Emitter, *patterns: tuple[Any, ...]) -> None:
    """Implement the function or operator for arguments that fit one of the patterns."""

    def fits(pattern: tuple[Any, ...], argument_types: tuple[Any, ...]) -> bool:
        if isinstance(pattern[0], types.VarArg):
            return True
        return len(pattern) == len(argument_types) and all(map(isinstance, argument_types, pattern))

    def type_call(argument_types: tuple[Any, ...]) -> Any:
        if not any(fits(pattern, argument_types) for pattern in patterns):
            return None
        return numba_api.signature(_result_type(emit, argument_types), *argument_types)

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        result = emit(Code(context, builder), *map(Value, call.args, arguments))
        return context.get_dummy_value() if result is None else result.ir

    numba_api.implement(operation, type_call, lower, patterns, prefer_literal=True)


@cache
def _result_type(emit: Emitter, argument_types: tuple[Any, ...]) -> Any:
    """Found by a rehearsal in a scratch function, so that no primitive needs typing rules."""
    context = numba_api.target_context()
    prototype = ir.FunctionType(ir.VoidType(), [context.get_value_type(t) for t in argument_types])
    scratch = ir.Function(ir.Module(), prototype, "scratch")
    code = Code(context, ir.IRBuilder(scratch.append_basic_block()))
    result = emit(code, *map(Value, argument_types, scratch.args))
    return types.none if result is None else result.type
