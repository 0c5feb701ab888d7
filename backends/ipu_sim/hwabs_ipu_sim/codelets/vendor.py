"""Our model of the vendor's published arithmetic. A pair is the sum and the sum of squares.

Scalars are float64 rounded to float32 after each operation, which gives float32's own results.
"""

import math
from typing import Any

from hwabs import simd

Pair = tuple[float, float]


@simd.function
def _single(value: float) -> float:
    return float(simd.convert(value, "float32"))


@simd.function
def partial(piece: simd.Pointer, size: int) -> Pair:
    sums = squares = simd.full(0, piece)
    whole = size - size % simd.LANES
    for start in range(0, whole, simd.LANES):
        x = simd.load(piece, start)
        sums, squares = sums + x, squares + x * x
    x = simd.load(piece, whole, size - whole)
    return float(simd.total(sums + x)), float(simd.total(squares + x * x))


@simd.function
def combine(pair: Pair, count: int, other: Pair, size: int) -> Pair:
    return _single(pair[0] + other[0]), _single(pair[1] + other[1])


@simd.function
def statistics(pair: Pair, width: int, eps: float, row: simd.Pointer) -> Pair:
    reciprocal = _single(1 / width)
    mean = _single(pair[0] * reciprocal)
    # The mean is rounded to the row's dtype before it is squared, which ruins a small variance.
    rounded = float(simd.convert(mean, row))
    variance = _single(_single(pair[1] * reciprocal) - _single(rounded * rounded))
    variance = 0.0 if variance < 0 else variance
    return mean, _single(1 / _single(math.sqrt(_single(variance + _single(eps)))))


@simd.function
def normalise(
    piece: simd.Pointer,
    scale: simd.Pointer,
    bias: simd.Pointer,
    out: simd.Pointer,
    size: int,
    mean: float,
    inv_std: float,
) -> None:
    rounded = simd.convert(mean, piece), simd.convert(inv_std, piece)
    simd.write_row(out, size, _normalised, (piece, scale, bias, rounded, size))


@simd.function
def _normalised(operands: Any, start: int, count: int) -> simd.Vector:
    """Every operand and every result is rounded to x's dtype; the store rounds the last."""
    x, scale, bias, (mean, inv_std), size = operands
    simd.prefetch(x, start + size)  # the next piece
    centred = simd.convert(simd.load(x, start, count) - mean, x)
    standard = simd.convert(centred * inv_std, x)
    scaled = simd.convert(standard * simd.convert(simd.load(scale, start, count), x), x)
    return scaled + simd.convert(simd.load(bias, start, count), x)
