"""The default arithmetic. A pair is a mean and a variance, so that no large squares cancel.

It works in float32, and in float64 on a piece that float32 would spoil.
"""

import math

from hwabs import simd
from hwabs.simd import Pointer

Pair = tuple[float, float]

# float32 is trusted with a variance between these two, if the mean lies within 2**20 deviations
# of zero.
_LEAST, _MOST, _NEAR_ZERO = 1e-30, 1e30, 2.0**-40


@simd.function
def partial(piece: Pointer, size: int) -> Pair:
    mean, variance = simd.row_moments(piece, size)
    if _LEAST + _NEAR_ZERO * mean * mean < variance < _MOST:
        return mean, variance
    total = squares = 0.0
    for index in range(size):
        total += piece[index]
    mean = total / size
    for index in range(size):
        squares += (piece[index] - mean) * (piece[index] - mean)
    return mean, squares / size


@simd.function
def combine(pair: Pair, count: int, other: Pair, size: int) -> Pair:
    """The variance of the union is that within the two parts plus that between them."""
    share = size / (count + size)
    gap = other[0] - pair[0]
    within = (1 - share) * pair[1] + share * other[1]
    return pair[0] + share * gap, within + share * (1 - share) * gap * gap


@simd.function
def statistics(pair: Pair, width: int, eps: float, row: Pointer) -> Pair:
    return pair[0], 1 / math.sqrt(pair[1] + eps)


@simd.function
def normalise(
    piece: Pointer,
    scale: Pointer,
    bias: Pointer,
    out: Pointer,
    size: int,
    mean: float,
    inv_std: float,
) -> None:
    if _LEAST < inv_std * inv_std < _MOST:
        simd.normalize_row(piece, scale, bias, out, size, mean, inv_std)
    else:
        for index in range(size):
            out[index] = (piece[index] - mean) * inv_std * scale[index] + bias[index]
