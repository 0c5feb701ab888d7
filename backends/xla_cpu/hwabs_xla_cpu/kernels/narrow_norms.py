"""The normalising ops on many rows that are each shorter than a vector.

An item is 16 rows. The last overlaps the one before, and writes the same values there again.
"""

from hwabs import simd
from hwabs.simd import LANES, Pointer
from hwabs_xla_cpu.kernels import extreme_rows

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
        inverses, ordinary = extreme_rows.quick_inverses(means, variances, eps, x)
        if mean is not None:
            simd.store(mean, first, means)
            simd.store(inv_std, first, inverses)
        simd.normalize_narrow(x + at, scales, biases, y + at, columns, means, inverses)
        if simd.count(ordinary) < LANES:
            arrays = extreme_rows.Rows(x, scale, bias, y, len(columns), 0, len(columns))
            extreme_rows.redo_layer_norms(ordinary, first, LANES, arrays, eps, mean, inv_std)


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
    all_ordinary = simd.first_lanes(LANES)
    for index in range(start, stop):
        first = min(index * LANES, rows - LANES)
        at = first * len(columns)
        means, variances = simd.load(mean, first), simd.load(variance, first)
        inverses, ordinary = extreme_rows.quick_given_inverses(means, variances, eps, x)
        simd.store(inv_std, first, inverses)
        simd.normalize_narrow(x + at, scales, biases, y + at, columns, means, inverses)
        all_ordinary &= ordinary
    if simd.count(all_ordinary) < LANES:  # inside the loop, this would take its registers
        arrays = extreme_rows.Rows(x, scale, bias, y, len(columns), 0, len(columns))
        for index in range(start, stop):
            first = min(index * LANES, rows - LANES)
            extreme_rows.redo_normalize(first, LANES, arrays, eps, (mean, variance, inv_std))


@simd.function
def _tile(tiled: Pointer, weights: Pointer, width: int) -> None:
    values = simd.load(weights, 0, width)
    for row in range(LANES):  # each store's spare lanes lie under the next
        simd.store(tiled, row * width, values)
