"""The default arithmetic. A pair is a mean and a variance, so that no large squares cancel."""

import math

from hwabs import simd

Pair = tuple[float, float]

partial = simd.row_moments
normalise = simd.normalize_row


@simd.function
def combine(pair: Pair, count: int, other: Pair, size: int) -> Pair:
    """The variance of the union is that within the two parts plus that between them."""
    share = size / (count + size)
    gap = other[0] - pair[0]
    within = (1 - share) * pair[1] + share * other[1]
    return pair[0] + share * gap, within + share * (1 - share) * gap * gap


@simd.function
def statistics(pair: Pair, width: int, eps: float, row: simd.Pointer) -> Pair:
    return pair[0], 1 / math.sqrt(pair[1] + eps)
