"""Between an element in memory and its value in a register, for scalars and vectors alike.

Numba has no 16-bit floats, so they are stored as integers and computed with as float32.
"""

from typing import Any

from llvmlite import ir

from hwabs.simd._toolchain import machine
from hwabs.simd._toolchain.arguments import element_bytes
from hwabs.simd._toolchain.values import I16, I32, constant, shaped_like

_FLOAT = ir.FloatType()
_INFINITY = 0x7F800000


class _BFloatType(ir.Type):  # type: ignore[misc]
    """LLVM has this type; llvmlite does not name it."""

    def _to_string(self) -> str:
        return "bfloat"


def stored_type(element: str) -> Any:
    floats = {"float32": _FLOAT, "float64": ir.DoubleType()}
    return floats.get(element) or ir.IntType(8 * element_bytes(element))


def widen(builder: Any, stored: Any, element: str) -> Any:
    if element == "bool":
        return builder.icmp_unsigned("!=", stored, constant(stored.type, 0))
    if element not in ("float16", "bfloat16"):
        return stored
    floats = shaped_like(stored, _FLOAT)
    if element == "float16" and machine.rounds_to("half"):
        return builder.fpext(builder.bitcast(stored, shaped_like(stored, ir.HalfType())), floats)
    bits = _Bits(builder, builder.zext(stored, shaped_like(stored, I32)))
    return (bits << 16 if element == "bfloat16" else _from_half(bits)).as_float()


def narrow(builder: Any, value: Any, element: str) -> Any:
    """Rounds to nearest, ties to even."""
    if element == "bool":
        return builder.zext(value, shaped_like(value, stored_type(element)))
    if element not in ("float16", "bfloat16"):
        return value
    short = ir.HalfType() if element == "float16" else _BFloatType()
    if machine.rounds_to(str(short)):
        rounded = builder.fptrunc(value, shaped_like(value, short))
        return builder.bitcast(rounded, shaped_like(value, I16))
    bits = _Bits(builder, builder.bitcast(value, shaped_like(value, I32)))
    result = _to_half(bits) if element == "float16" else _to_bfloat(bits)
    return builder.trunc(result.value, shaped_like(value, I16))


def _from_half(half: "_Bits") -> "_Bits":
    moved = (half & 0x7FFF) << 13
    normal = moved + ((127 - 15) << 23)
    # A subnormal gets the exponent of 2^-14, which is then subtracted.
    subnormal = (normal + (1 << 23)).plus_float(-(2.0**-14))
    finite = moved.choose_below(0x0400 << 13, subnormal, normal)
    return moved.choose_below(0x7C00 << 13, finite, moved | _INFINITY) | ((half & 0x8000) << 16)


def _to_half(bits: "_Bits") -> "_Bits":
    size = bits & 0x7FFFFFFF
    normal = _round_off(size + ((15 - 127) << 23), 13)
    # Adding 0.5 leaves the value in the low bits, in units of 2^-24, rounded by the processor.
    subnormal = size.plus_float(0.5) & 0xFFFF
    finite = size.choose_below((127 - 14) << 23, subnormal, normal)
    beyond = size.choose_below(_INFINITY + 1, 0x7C00, 0x7E00)
    return size.choose_below((127 + 16) << 23, finite, beyond) | ((bits >> 16) & 0x8000)


def _to_bfloat(bits: "_Bits") -> "_Bits":
    return (bits & 0x7FFFFFFF).choose_below(_INFINITY + 1, _round_off(bits, 16), 0x7FC0)


def _round_off(bits: "_Bits", dropped: int) -> "_Bits":
    return (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped


class _Bits:
    """32-bit integers with operators, so that the conversions above read as formulas."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    def _operand(self, other: "_Bits | int") -> Any:
        return other.value if isinstance(other, _Bits) else constant(self.value.type, other)

    def _apply(self, instruction: Any, other: "_Bits | int") -> "_Bits":
        return _Bits(self.builder, instruction(self.value, self._operand(other)))

    def __add__(self, other: "_Bits | int") -> "_Bits":
        return self._apply(self.builder.add, other)

    def __and__(self, other: "_Bits | int") -> "_Bits":
        return self._apply(self.builder.and_, other)

    def __or__(self, other: "_Bits | int") -> "_Bits":
        return self._apply(self.builder.or_, other)

    def __lshift__(self, other: int) -> "_Bits":
        return self._apply(self.builder.shl, other)

    def __rshift__(self, other: int) -> "_Bits":
        return self._apply(self.builder.lshr, other)

    def as_float(self) -> Any:
        return self.builder.bitcast(self.value, shaped_like(self.value, _FLOAT))

    def plus_float(self, number: float) -> "_Bits":
        floats = self.as_float()
        result = self.builder.fadd(floats, constant(floats.type, number))
        return _Bits(self.builder, self.builder.bitcast(result, self.value.type))

    def choose_below(self, limit: int, below: "_Bits | int", otherwise: "_Bits | int") -> "_Bits":
        test = self.builder.icmp_signed("<", self.value, self._operand(limit))
        chosen = self.builder.select(test, self._operand(below), self._operand(otherwise))
        return _Bits(self.builder, chosen)
