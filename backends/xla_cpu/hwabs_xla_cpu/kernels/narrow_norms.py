"""The normalising ops on many rows that are each shorter than a vector.

An item is 16 rows. The last overlaps the one before, and writes the same values there again.
"""

from hwabs import simd
from hwabs.simd import LANES, Pointer

_SQUARE = LANES * LANES


@simd.function
def layer_norm_narrow(
    start: int,
    stop: int,
    columns: tuple[int, ...],
    rows: int,
    eps: float,
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    mean: Pointer | None = None,
    inv_std: Pointer | None = None,
) -> None:
    """With `mean` and `inv_std` this is norm_ce."""
    scales, biases = simd.stack(simd.full(0, x), _SQUARE), simd.stack(simd.full(0, x), _SQUARE)
    _tile(scales, scale, len(columns))
    _tile(biases, bias, len(columns))
    for index in range(start, stop):
        first = min(index * LANES, rows - LANES)
        at = first * len(columns)
        means, variances = simd.narrow_moments(x + at, columns)
        inverses = simd.inverse_roots(variances, eps, x)
        if mean is not None:
            simd.store(mean, first, means)
            simd.store(inv_std, first, inverses)
        simd.normalize_narrow(x + at, scales, biases, y + at, columns, means, inverses)


@simd.function
def normalize_narrow(
    start: int,
    stop: int,
    columns: tuple[int, ...],
    rows: int,
    eps: float,
    x: Pointer,
    mean: Pointer,
    variance: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    inv_std: Pointer,
) -> None:
    scales, biases = simd.stack(simd.full(0, x), _SQUARE), simd.stack(simd.full(0, x), _SQUARE)
    _tile(scales, scale, len(columns))
    _tile(biases, bias, len(columns))
    for index in range(start, stop):
        first = min(index * LANES, rows - LANES)
        at, means = first * len(columns), simd.load(mean, first)
        inverses = simd.inverse_roots(simd.load(variance, first), eps, x)
        simd.store(inv_std, first, inverses)
        simd.normalize_narrow(x + at, scales, biases, y + at, columns, means, inverses)


@simd.function
def _tile(tiled: Pointer, weights: Pointer, width: int) -> None:
    values = simd.load(weights, 0, width)
    for row in range(LANES):  # each store's spare lanes lie under the next
        simd.store(tiled, row * width, values)
