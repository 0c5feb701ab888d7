"""Pointers, loads and stores. Offsets count elements and are 64-bit; nothing need be aligned.

Nothing here checks bounds. A `count` limits a vector access to its first lanes: the others are
neither read nor written, and load as zero. It may be negative or above LANES.
"""

import operator
from typing import Any

from llvmlite import ir

from hwabs.simd._toolchain import machine
from hwabs.simd._toolchain.arguments import element_bytes
from hwabs.simd._toolchain.machine import LANES, LINE_BYTES
from hwabs.simd._toolchain.numba_api import TypingError, cgutils, types
from hwabs.simd._toolchain.values import (
    ADDRESS,
    I32,
    I64,
    Code,
    PointerType,
    Value,
    VectorType,
    constant,
    define,
    primitive,
    register_type,
)
from hwabs.simd._vectors import halves
from hwabs.simd._vectors.arithmetic import convert

_VOID = ir.VoidType()
_MASK = ir.VectorType(ir.IntType(1), LANES)


def _advance(code: Code, start: Value, offset: Value) -> Value:
    return Value(start.type, code.element_address(start, offset))


def _read(code: Code, source: Value, offset: Value) -> Value:
    place = code.element_address(source, offset, halves.stored_type(source.element))
    value = halves.widen(code.builder, code.builder.load(place, align=1), source.element)
    return Value(register_type(source.element), value)


def _write(code: Code, target: Value, offset: Value, value: Value) -> None:
    stored = halves.narrow(
        code.builder, code.cast(value, register_type(target.element)), target.element
    )
    code.builder.store(stored, code.element_address(target, offset, stored.type), align=1)


define(operator.add, _advance, (PointerType, types.Integer))
define(operator.iadd, _advance, (PointerType, types.Integer))
define(operator.getitem, _read, (PointerType, types.Integer))
define(
    operator.setitem,
    _write,
    (PointerType, types.Integer, types.Number),
    (PointerType, types.Integer, types.Boolean),
)


@primitive
def pointer(code: Code, address: Value, like: Value) -> Value:
    """`pointer(address, like)`: a pointer, typed by a dtype's name or by another pointer."""
    return Value(PointerType(like.element), code.builder.inttoptr(code.index(address), ADDRESS))


@primitive
def address(code: Code, pointer: Value) -> Value:
    """`address(pointer)`, as an integer."""
    return Value(types.int64, code.builder.ptrtoint(pointer.ir, I64))


@primitive
def itemsize(code: Code, like: Value) -> Value:
    """`itemsize(like)`: the bytes in one element, a constant."""
    return Value(types.int64, I64(element_bytes(like.element)))


@primitive
def stack(code: Code, like: Value, length: Value) -> Value:
    """`stack(like, length)`: uninitialised scratch, of constant length, until the function ends."""
    if not isinstance(length.type, types.IntegerLiteral):
        raise TypingError("the length of a stack array must be a literal or a global constant")
    return _on_stack(code, like.element, length.type.literal_value)


@primitive
def spill(code: Code, vector: Value) -> Value:
    """`spill(vector)`: a pointer to a copy on the stack. Use it to pick lanes in a loop."""
    copy = _on_stack(code, vector.element, LANES)
    store(code, copy, Value(types.int64, I64(0)), vector)
    return copy


def _on_stack(code: Code, element: str, length: int) -> Value:
    array = ir.ArrayType(halves.stored_type(element), length)
    with code.builder.goto_entry_block():
        memory = code.builder.alloca(array)
    memory.align = LINE_BYTES
    return Value(PointerType(element), code.builder.bitcast(memory, ADDRESS))


@primitive
def first_lanes(code: Code, count: Value) -> Value:
    """`first_lanes(count)`: a mask that is true in those lanes."""
    limit = code.intrinsic("smin", I64, code.index(count), I64(LANES))
    limit = code.builder.trunc(code.intrinsic("smax", I64, limit, I64(0)), I32)
    bits = code.builder.sub(code.builder.shl(I32(1), limit), I32(1))
    mask = code.builder.bitcast(code.builder.trunc(bits, ir.IntType(LANES)), _MASK)
    return Value(VectorType(types.boolean), mask)


def _loaded(code: Code, stored: Any, element: str) -> Value:
    return Value(VectorType(register_type(element)), halves.widen(code.builder, stored, element))


def _to_store(code: Code, value: Value, element: str) -> Any:
    scalar = register_type(element)
    if value.is_vector and value.scalar != scalar:
        value = convert(code, value, Value(scalar, None))
    return halves.narrow(code.builder, code.cast(value, VectorType(scalar)), element)


@primitive
def load(code: Code, source: Value, offset: Value, count: Value | None = None) -> Value:
    """`load(pointer, offset[, count])`: a vector."""
    stored_type = ir.VectorType(halves.stored_type(source.element), LANES)
    place = code.element_address(source, offset, stored_type)
    if count is None:
        return _loaded(code, code.builder.load(place, align=1), source.element)
    mask, zeros = first_lanes(code, count).ir, constant(stored_type, 0)
    stored = code.intrinsic("masked.load", stored_type, place, I32(1), mask, zeros)
    return _loaded(code, stored, source.element)


@primitive
def store(
    code: Code, target: Value, offset: Value, value: Value, count: Value | None = None
) -> None:
    """`store(pointer, offset, vector[, count])`, converting to the pointer's dtype."""
    stored = _to_store(code, value, target.element)
    place = code.element_address(target, offset, stored.type)
    if count is None:
        code.builder.store(stored, place, align=1)
    else:
        code.intrinsic("masked.store", _VOID, stored, place, I32(1), first_lanes(code, count).ir)


@primitive
def stream(code: Code, target: Value, offset: Value, value: Value) -> None:
    """`stream(pointer, offset, vector)`: a store that bypasses the caches.

    The address must be a multiple of the stored vector's size, or of 64 if that is less.
    """
    stored = _to_store(code, value, target.element)
    alignment = min(LANES * element_bytes(target.element), LINE_BYTES)
    place = code.element_address(target, offset, stored.type)
    instruction = code.builder.store(stored, place, align=alignment)
    instruction.set_metadata("nontemporal", code.builder.module.add_metadata([I32(1)]))


@primitive
def store_selected(code: Code, target: Value, offset: Value, value: Value, mask: Value) -> None:
    """`store_selected(pointer, offset, vector, mask)`: the true lanes, side by side.

    It may overwrite LANES elements, whatever the mask.
    """
    builder, stored = code.builder, _to_store(code, value, target.element)
    position = code.index(offset)
    # One cache line at a time: LLVM takes a wider vector through the stack. Elsewhere than on x86,
    # one lane at a time: on an emulated Arm with SVE, LLVM's `compress` packs the wrong lanes.
    step = min(LANES, LINE_BYTES // element_bytes(target.element)) if machine.is_x86() else 1
    for first in range(0, LANES, step):
        picks = list(range(first, first + step))
        part, chosen = code.shuffle(stored, stored, picks), code.shuffle(mask.ir, mask.ir, picks)
        if step > 1:
            part = code.intrinsic("experimental.vector.compress", part.type, part, chosen, part)
        place = code.element_address(target, Value(types.int64, position), part.type)
        builder.store(part, place, align=1)
        bits = builder.zext(builder.bitcast(chosen, ir.IntType(step)), I64)
        position = builder.add(position, builder.ctpop(bits))


@primitive
def copy(code: Code, target: Value, source: Value, size: Value) -> None:
    """`copy(target, source, size)`: move bytes unchanged. A small constant size needs no call."""
    cgutils.raw_memcpy(code.builder, target.ir, source.ir, code.index(size), 1)


@primitive
def prefetch(code: Code, source: Value, offset: Value) -> None:
    """`prefetch(pointer, offset)`: start reading that cache line. Any address is harmless."""
    code.intrinsic("prefetch", _VOID, code.element_address(source, offset), I32(0), I32(3), I32(1))
