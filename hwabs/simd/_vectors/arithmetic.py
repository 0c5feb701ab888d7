"""Arithmetic on vectors. A scalar beside a vector takes its type and fills every lane."""

import operator
from functools import partial
from typing import Any

from llvmlite import ir

from hwabs.simd._toolchain.machine import LANES
from hwabs.simd._toolchain.numba_api import TypingError, types
from hwabs.simd._toolchain.values import (
    I32,
    I64,
    Code,
    Value,
    VectorType,
    constant,
    define,
    primitive,
    register_type,
    shaped_like,
)
from hwabs.simd._vectors import halves

# The instruction for floats, for signed integers and for unsigned ones.
_ARITHMETIC = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def _family(scalar: Any) -> int:
    return 0 if isinstance(scalar, types.Float) else 1 if getattr(scalar, "signed", False) else 2


def _common(code: Code, *values: Value) -> tuple[Any, list[Any]]:
    """The type of the first vector, or else of the first value, and all the values in it."""
    leader = next((value for value in values if value.is_vector), values[0])
    common = types.unliteral(leader.type)
    if _family(leader.scalar) and not all(_family(value.scalar) for value in values):
        raise TypingError(f"cannot mix {common} with floats: use simd.convert")
    return common, [code.cast(value, common) for value in values]


def _arithmetic(name: str, code: Code, left: Value, right: Value) -> Value:
    common, operands = _common(code, left, right)
    instruction = _ARITHMETIC[name][_family(common.scalar)]
    if instruction is None:
        raise TypingError(f"{common} has no operator {name!r}")
    return Value(common, getattr(code.builder, instruction)(*operands))


def _comparison(relation: str, code: Code, left: Value, right: Value) -> Value:
    common, operands = _common(code, left, right)
    floats = "fcmp_unordered" if relation == "!=" else "fcmp_ordered"
    compare = getattr(
        code.builder, (floats, "icmp_signed", "icmp_unsigned")[_family(common.scalar)]
    )
    return Value(VectorType(types.boolean), compare(relation, *operands))


def _negate(code: Code, vector: Value) -> Value:
    negate = code.builder.neg if _family(vector.scalar) else code.builder.fneg
    return Value(vector.type, negate(vector.ir))


def _invert(code: Code, vector: Value) -> Value:
    return Value(vector.type, code.builder.xor(vector.ir, constant(vector.ir.type, -1)))


def _lane(code: Code, vector: Value, index: Value) -> Value:
    return Value(vector.scalar, code.builder.extract_element(vector.ir, code.index(index)))


_SCALARS = (types.Number, types.Boolean)
_PAIRS = [
    (VectorType, VectorType),
    *((VectorType, scalar) for scalar in _SCALARS),
    *((scalar, VectorType) for scalar in _SCALARS),
]
for _name in _ARITHMETIC:
    for _spelling in (f"__{_name}__", f"__i{_name}__"):
        define(getattr(operator, _spelling), partial(_arithmetic, _name), *_PAIRS)
for _name, _relation in _RELATIONS.items():
    define(getattr(operator, _name), partial(_comparison, _relation), *_PAIRS)
define(operator.neg, _negate, (VectorType,))
define(operator.invert, _invert, (VectorType,))
define(operator.getitem, _lane, (VectorType, types.Integer))


@primitive
def full(code: Code, value: Value, like: Value) -> Value:
    """`full(value, like)`: a vector of one value, typed by a dtype's name, pointer or vector."""
    vector_type = VectorType(register_type(like.element))
    return Value(vector_type, code.cast(value, vector_type))


@primitive
def lanes(code: Code) -> Value:
    """`lanes()`: the int32 vector 0, 1, ... 15."""
    return Value(VectorType(types.int32), ir.VectorType(I32, LANES)(list(range(LANES))))


@primitive
def convert(code: Code, value: Value, like: Value) -> Value:
    """`convert(value, like)`: a scalar or vector as it would be after a store and a load."""
    builder, source, target = code.builder, value.scalar, register_type(like.element)
    result_type = VectorType(target) if value.is_vector else target
    if not value.is_vector:
        result = code.cast(value, target)
    elif target == types.boolean:
        result = _comparison("!=", code, value, Value(types.int64, I64(0))).ir
    else:
        instruction = getattr(builder, _conversion(source, target))
        result = instruction(value.ir, code.context.get_value_type(result_type))
    stored = halves.narrow(builder, result, like.element)
    return Value(result_type, halves.widen(builder, stored, like.element))


def _conversion(source: Any, target: Any) -> str:
    growth = target.bitwidth - getattr(source, "bitwidth", 1)
    if not _family(source):
        resize = "fpext" if growth > 0 else "fptrunc" if growth else "bitcast"
        return (resize, "fptosi", "fptoui")[_family(target)]
    if not _family(target):
        return "sitofp" if _family(source) == 1 else "uitofp"
    extend = "sext" if _family(source) == 1 else "zext"
    return extend if growth > 0 else "trunc" if growth else "bitcast"


@primitive
def reinterpret(code: Code, value: Value, like: Value) -> Value:
    """`reinterpret(value, like)`: the same bits as another type of the same size."""
    target = register_type(like.element)
    if target.bitwidth != value.scalar.bitwidth:
        raise TypingError(f"cannot reinterpret {value.type} as {target}")
    llvm_type = shaped_like(value.ir, code.context.get_value_type(target))
    result = code.builder.bitcast(value.ir, llvm_type)
    return Value(VectorType(target) if value.is_vector else target, result)


@primitive
def where(code: Code, condition: Value, chosen: Value, otherwise: Value) -> Value:
    """`where(condition, chosen, otherwise)`, lane by lane."""
    if condition.is_vector and not (chosen.is_vector or otherwise.is_vector):
        chosen = full(code, chosen, chosen)
    common, options = _common(code, chosen, otherwise)
    return Value(common, code.builder.select(condition.ir, *options))


@primitive
def fma(code: Code, left: Value, right: Value, addend: Value) -> Value:
    """`fma(a, b, c)`: `a * b + c`, rounded once where the processor can."""
    common, operands = _common(code, left, right, addend)
    return Value(common, code.intrinsic("fmuladd", operands[0].type, *operands))


@primitive
def sqrt(code: Code, value: Value) -> Value:
    """`sqrt(value)`, correctly rounded."""
    return Value(value.type, code.intrinsic("sqrt", value.ir.type, value.ir))


@primitive
def count(code: Code, mask: Value) -> Value:
    """`count(mask)`: how many lanes are true."""
    bits = code.builder.bitcast(mask.ir, ir.IntType(mask.ir.type.count))
    return Value(types.int64, code.builder.ctpop(code.builder.zext(bits, I64)))


def _fold(code: Code, scalar: Any, first: Any, second: Any, span: int) -> Any:
    """Halve each run of `span` lanes in the two vectors, by adding its halves."""
    low = [lane for lane in range(2 * LANES) if lane % span < span // 2]
    high = [lane + span // 2 for lane in low]
    add = code.builder.add if _family(scalar) else code.builder.fadd
    return add(code.shuffle(first, second, low), code.shuffle(first, second, high))


@primitive
def total(code: Code, vector: Value) -> Value:
    """`total(vector)`: the sum of the lanes, by halves."""
    folded, span = vector.ir, LANES
    while span > 1:
        folded, span = _fold(code, vector.scalar, folded, folded, span), span // 2
    return Value(vector.scalar, code.builder.extract_element(folded, I32(0)))


@primitive
def totals(code: Code, vectors: Value) -> Value:
    """`totals(pointer)`: the `total` of each of 16 stored vectors, far faster than one by one."""
    vector_type = VectorType(register_type(vectors.element))
    llvm_type = code.context.get_value_type(vector_type)
    offsets = (Value(types.int64, I64(row * LANES)) for row in range(LANES))
    level = [
        code.builder.load(code.element_address(vectors, at, llvm_type), align=1) for at in offsets
    ]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [_fold(code, vector_type.scalar, *pair, len(level)) for pair in pairs]
    return Value(vector_type, level[0])


@primitive
def running_total(code: Code, vector: Value, direction: Value) -> Value:
    """`running_total(vector, "up")`: each lane plus all before it; with "down", all after it."""
    sign = {"up": -1, "down": 1}[direction.type.literal_value]
    add = code.builder.add if _family(vector.scalar) else code.builder.fadd
    sums, distance = vector.ir, 1
    while distance < LANES:
        sources = (lane + sign * distance for lane in range(LANES))
        picks = [source if 0 <= source < LANES else LANES for source in sources]
        sums = add(sums, code.shuffle(sums, constant(sums.type, 0), picks))
        distance *= 2
    return Value(vector.type, sums)
