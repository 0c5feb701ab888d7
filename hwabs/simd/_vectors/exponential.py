"""The exponential of a vector."""

import math
from typing import Any, NamedTuple

from llvmlite import ir

from hwabs.simd._toolchain.numba_api import TypingError, types
from hwabs.simd._toolchain.values import Code, Value, constant, primitive, shaped_like


class _Format(NamedTuple):
    mantissa_bits: int
    max_exponent: int
    # Taylor's series to this degree errs by under a fifth of an ulp for |r| <= ln(2) / 2.
    degree: int
    # ln(2) in two parts. The first is short enough that its product with an exponent is exact.
    ln2: tuple[float, float]
    # The least argument whose result is not subnormal.
    lowest: float


_FORMATS = {
    types.float32: _Format(23, 127, 7, (0.693359375, -2.1219444005469057e-4), -87.33654),
    types.float64: _Format(
        52, 1023, 13, (0.6931471803691238, 1.9082149292705877e-10), -708.3964185322641
    ),
}


@primitive
def exp(code: Code, vector: Value) -> Value:
    """`exp(vector)`, to about 1 ulp. exp(0) is exactly 1, and subnormal results become zero."""
    if vector.scalar not in _FORMATS:
        raise TypingError(f"expected floats, got {vector.type}")
    builder, form, floats = code.builder, _FORMATS[vector.scalar], vector.ir.type
    integers = shaped_like(vector.ir, ir.IntType(vector.scalar.bitwidth))

    def number(value: float) -> Any:
        return constant(floats, value)

    def fma(left: Any, right: Any, addend: Any) -> Any:
        return code.intrinsic("fmuladd", floats, left, right, addend)

    # NaN fails both tests and so flows through.
    highest = number((form.max_exponent + 1.25) * math.log(2))
    vanishes = builder.fcmp_ordered("<", vector.ir, number(form.lowest))
    x = builder.select(builder.fcmp_ordered(">", vector.ir, highest), highest, vector.ir)
    x = builder.select(vanishes, number(0), x)

    # x = n ln(2) + r. Adding `shift` rounds to an integer, and leaves it in the low bits.
    shift = number(1.5 * 2**form.mantissa_bits)
    shifted = fma(x, number(1 / math.log(2)), shift)
    minus_n = builder.fsub(shift, shifted)
    r = fma(minus_n, number(form.ln2[1]), fma(minus_n, number(form.ln2[0]), x))
    series = number(1 / math.factorial(form.degree))
    for power in reversed(range(form.degree)):
        series = fma(series, r, number(1 / math.factorial(power)))

    # 2^n overflows for the largest n while the result need not, so apply one doubling apart.
    positive = builder.fcmp_ordered(">", x, number(0))
    bias = builder.select(positive, *(constant(integers, form.max_exponent - k) for k in (1, 0)))
    exponent = builder.add(builder.bitcast(shifted, integers), bias)
    scale = builder.bitcast(builder.shl(exponent, constant(integers, form.mantissa_bits)), floats)
    result = builder.fmul(builder.select(positive, builder.fadd(series, series), series), scale)
    return Value(vector.type, builder.select(vanishes, number(0), result))
