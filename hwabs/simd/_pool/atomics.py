"""What the thread pool needs beyond plain loads and stores."""

from llvmlite import ir

from hwabs.simd._pool.jobs import call_address
from hwabs.simd._toolchain import machine
from hwabs.simd._toolchain.numba_api import types
from hwabs.simd._toolchain.values import I64, Code, Value, primitive


@primitive
def read(code: Code, words: Value, at: Value) -> Value:
    place = code.element_address(words, at, I64)
    return Value(types.int64, code.builder.load_atomic(place, "acquire", 8))


@primitive
def write(code: Code, words: Value, at: Value, word: Value) -> None:
    code.builder.store_atomic(code.index(word), code.element_address(words, at, I64), "release", 8)


@primitive
def update(code: Code, words: Value, at: Value, operation: Value, word: Value) -> Value:
    """Apply "add" or "xchg", and give the word that was there."""
    place, name = code.element_address(words, at, I64), operation.type.literal_value
    return Value(types.int64, code.builder.atomic_rmw(name, place, code.index(word), "acq_rel"))


@primitive
def change(code: Code, words: Value, at: Value, old: Value, new: Value) -> Value:
    """Replace `old` by `new`; false if something else was there."""
    place = code.element_address(words, at, I64)
    outcome = code.builder.cmpxchg(place, code.index(old), code.index(new), "acq_rel", "acquire")
    return Value(types.boolean, code.builder.extract_value(outcome, 1))


@primitive
def pause(code: Code) -> None:
    if machine.is_x86():
        code.call("llvm.x86.sse2.pause", ir.VoidType())


@primitive
def call(code: Code, function: Value, *words: Value) -> Value:
    """Call a C function, by name or by address, whose arguments are integers or addresses."""
    arguments = [code.index(word) for word in words]
    if isinstance(function.type, types.StringLiteral):
        return Value(types.int64, code.call(function.type.literal_value, I64, *arguments))
    return Value(types.int64, call_address(code, code.index(function), *arguments))
