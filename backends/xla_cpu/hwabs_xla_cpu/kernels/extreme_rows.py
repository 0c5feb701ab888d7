"""Rows that the working precision would spoil, done again in float64 and scaled into its range.

The kernels normalise every row the quick way, and then write over the rows that are not ordinary.
A row's own statistics decide that, so its bits do not depend on its neighbours.
"""

import math
from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Pointer, Vector

# Limits on `variance + eps`. Below the least, what underflowed on the way to it would show.
_LEAST, _MOST_FLOAT32, _MOST_FLOAT64 = 1e-30, 1e30, 1e290
# The mean's own rounding shows once it lies 2**20 deviations from zero.
_NEAR_ZERO = 2.0**-40
# float64 holds the squared deviations of a row whose largest value lies between these two. The
# factor brings any other row near enough, and is a power of two so that it rounds nothing.
_SMALL, _LARGE, _FACTOR = 2.0**-300, 2.0**300, 2.0**600
_DWARFS_ANY_VARIANCE = 2.0**1000
# Elements summed before they join the running total, so that rounding does not build up.
_BLOCK = 1024


class Rows(NamedTuple):
    """A call's arrays and their width. Only the columns from `left` up to `right` are written."""

    x: Any
    scale: Any
    bias: Any
    y: Any
    width: int
    left: int
    right: int


class _Standardiser(NamedTuple):
    """A value's standard score is `(x * factor - centre - offset) * inverse * restore`."""

    factor: float
    centre: float
    offset: float
    inverse: float
    restore: float


@simd.function
def quick_inverses(means: Vector, variances: Vector, eps: float, x: Pointer) -> Any:
    """`1 / sqrt(variances + eps)` in working precision, and the lanes whose rows are ordinary."""
    like = simd.full(0, x)
    sums = simd.convert(variances, like) + eps
    return 1 / simd.sqrt(sums), is_ordinary(simd.convert(means, like), sums, x)


@simd.function
def quick_given_inverses(means: Vector, variances: Vector, eps: float, x: Pointer) -> Any:
    """The same for a caller's statistics, whose mean is exact and whose variance may be below 0."""
    sums, least = variances + eps, 0.0 if eps > _LEAST else _LEAST
    return 1 / simd.sqrt(sums), (variances >= least) & (simd.fma(means, means, sums) < _most(x))


@simd.function
def is_ordinary(mean: Any, variance_and_eps: Any, x: Pointer) -> Any:
    """Whether the quick way is right for a row, or for each lane's row. It is false for NaN."""
    least = simd.fma(mean * _NEAR_ZERO, mean, _LEAST)
    return (variance_and_eps > least) & (variance_and_eps < _most(x))


@simd.function
def _most(x: Pointer) -> float:
    return _MOST_FLOAT64 if simd.itemsize(x) == 8 else _MOST_FLOAT32


@simd.function
def redo_layer_norms(
    ordinary: Vector, first: int, count: int, arrays: Rows, eps: float, mean: Any, inv_std: Any
) -> None:
    """Write again those of `count` rows from `first` whose lanes are not ordinary."""
    flags = simd.spill(ordinary)
    for lane in range(count):
        if not flags[lane]:
            redo_layer_norm(first + lane, arrays, eps, mean, inv_std)


@simd.function
def redo_layer_norm(row: int, arrays: Rows, eps: float, mean: Any, inv_std: Any) -> None:
    """Write one row again, and its statistics unless `mean` and `inv_std` are None."""
    x, width = arrays.x + row * arrays.width, arrays.width
    factor = _factor(x, width) if simd.itemsize(x) == 8 else 1.0
    # The first pass finds the mean. It starts from a value of the row, so a constant row is exact.
    centre, offset, square = x[0] * factor, 0.0, 0.0
    for _ in range(2):
        centre += offset
        offset, square = _mean_and_mean_square(x, width, factor, centre)
    if math.isnan(offset - square):  # the row is not finite, and the quick way has said so
        return
    variance, scaled_eps = square - offset * offset, eps * factor * factor
    if variance > 0 and scaled_eps < _DWARFS_ANY_VARIANCE:
        inverse, restore = 1 / simd.sqrt(variance + scaled_eps), 1.0
    else:  # only eps counts, and scaling may have lost it
        inverse, restore = 1 / simd.sqrt(eps), 1 / factor
    _write(row, arrays, _Standardiser(factor, centre, offset, inverse, restore))
    if mean is not None and inv_std is not None:
        mean[row], inv_std[row] = (centre + offset) / factor, inverse * (factor * restore)


@simd.function
def redo_normalize(first: int, count: int, arrays: Rows, eps: float, statistics: Any) -> None:
    """Write again those of `count` rows from `first` whose given statistics are not ordinary."""
    means, variances, inv_std = statistics
    given = simd.load(means, first, count), simd.load(variances, first, count)
    flags = simd.spill(quick_given_inverses(given[0], given[1], eps, arrays.x)[1])
    for row in range(first, first + count):
        if flags[row - first]:
            continue
        # Halving keeps a large sum or difference finite. It would round a subnormal one.
        half = 0.5 if variances[row] > _LARGE else 1.0
        inverse = half / simd.sqrt(variances[row] * half * half + eps * half * half)
        factor = 0.5 if abs(means[row]) > _LARGE else 1.0
        _write(row, arrays, _Standardiser(factor, means[row] * factor, 0.0, inverse, 1 / factor))
        if arrays.left == 0:
            inv_std[row] = inverse


@simd.function
def _factor(x: Pointer, width: int) -> float:
    large = not_small = 0
    for at in range(0, width, LANES):
        values = simd.load(x, at, width - at)
        large += simd.count(values * values > _LARGE * _LARGE)
        not_small += simd.count(values * values > _SMALL * _SMALL)
    return 1 / _FACTOR if large else 1.0 if not_small else _FACTOR


@simd.function
def _mean_and_mean_square(x: Pointer, width: int, factor: float, centre: float) -> Any:
    """Of `x * factor - centre`."""
    sums = squares = zeros = simd.full(0, "float64")
    for block in range(0, width, _BLOCK):
        own_sums = own_squares = zeros
        for at in range(block, min(block + _BLOCK, width), LANES):
            values = simd.convert(simd.load(x, at, width - at), "float64") * factor
            deviations = simd.where(simd.first_lanes(width - at), values - centre, 0)
            own_sums += deviations
            own_squares = simd.fma(deviations, deviations, own_squares)
        sums, squares = sums + own_sums, squares + own_squares
    return simd.total(sums) / width, simd.total(squares) / width


@simd.function
def _write(row: int, arrays: Rows, by: _Standardiser) -> None:
    x, y = arrays.x + row * arrays.width, arrays.y + row * arrays.width
    for at in range(arrays.left, arrays.right, LANES):
        count = arrays.right - at
        values = simd.convert(simd.load(x, at, count), "float64")
        scale = simd.convert(simd.load(arrays.scale, at, count), "float64")
        bias = simd.convert(simd.load(arrays.bias, at, count), "float64")
        standard = (values * by.factor - by.centre - by.offset) * by.inverse * by.restore
        simd.store(y, at, simd.fma(standard, scale, bias), count)
