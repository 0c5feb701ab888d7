"""Whole rows: their moments and their normalisation.

No result depends on a row's address or on the other rows of its group.
"""

import math
from typing import Any

from hwabs.simd._toolchain.compiler import function
from hwabs.simd._toolchain.machine import LANES
from hwabs.simd._toolchain.values import Pointer, Vector
from hwabs.simd._vectors.arithmetic import convert, count, fma, full, sqrt, total, totals, where
from hwabs.simd._vectors.memory import (
    first_lanes,
    itemsize,
    load,
    prefetch,
    spill,
    stack,
    store,
)
from hwabs.simd._vectors.rows import write_row

# Elements summed before they join the running total, so that rounding does not build up.
_BLOCK = 4096
_SQUARE = LANES * LANES
_TINY = 1e-30


@function
def row_moments(row: Pointer, width: int) -> tuple[float, float]:
    """The mean and the biased variance of `width` elements, as float64."""
    shift = full(0, row)[0]
    for _ in range(2):
        sums, squares = _shifted_sums(row, width, shift)
        mean, variance, shift, again = moments_from_sums(total(sums), total(squares), width, shift)
        if not again:
            break
    return mean, variance


@function
def group_moments(x: Pointer, width: int, rows: int) -> tuple[Vector, Vector]:
    """`row_moments` of up to 16 consecutive rows, one to a lane: the same values, sooner."""
    means, variances, shifts, again = _group_pass(x, width, rows, full(0, x), False)
    if count(again) > 0:
        means, variances, _, _ = _group_pass(x, width, rows, shifts, True)
    return means, variances


@function
def _group_pass(x: Pointer, width: int, rows: int, shifts: Vector, shifted: bool) -> Any:
    by_row, sums, squares = spill(shifts), stack(shifts, _SQUARE), stack(shifts, _SQUARE)
    for row in range(rows):
        shift = by_row[row] if shifted else convert(0, shifts)
        row_sums, row_squares = _shifted_sums(x + row * width, width, shift)
        store(sums, row * LANES, row_sums)
        store(squares, row * LANES, row_squares)
    used = first_lanes(rows)
    return moments_from_sums(
        where(used, totals(sums), 0), where(used, totals(squares), 0), width, shifts
    )


@function
def moments_from_sums(sums: Any, squares: Any, width: int, shift: Any) -> tuple[Any, Any, Any, Any]:
    """From sums about `shift`: the mean, the variance, and whether to try again about which shift.

    E[x²] - E[x]² loses about two bits at most while the mean is within two standard deviations of
    the shift. Otherwise the first pass serves only to find the mean.
    """
    offset = convert(sums, "float64") * (1 / width)
    variance = convert(squares, "float64") * (1 / width) - offset * offset
    again = (offset * offset > 4 * variance) | (variance == math.inf)
    better = where(again, convert(offset, shift), shift)
    return convert(shift, "float64") + offset, where(variance < 0, 0.0, variance), better, again


@function
def _shifted_sums(row: Pointer, width: int, shift: float) -> tuple[Vector, Vector]:
    """The sums of `row - shift` and of its squares, by lane."""
    sums = squares = -full(0, row)
    fours = width & -(4 * LANES)
    for block in range(0, fours, _BLOCK):
        # Four chains, so that each addition need not wait for the last.
        a = b = c = d = aa = bb = cc = dd = -full(0, row)
        for at in range(block, min(block + _BLOCK, fours), 4 * LANES):
            x, y = load(row, at) - shift, load(row, at + LANES) - shift
            z, w = load(row, at + 2 * LANES) - shift, load(row, at + 3 * LANES) - shift
            a, b, c, d = a + x, b + y, c + z, d + w
            aa, bb, cc, dd = fma(x, x, aa), fma(y, y, bb), fma(z, z, cc), fma(w, w, dd)
        sums, squares = sums + ((a + b) + (c + d)), squares + ((aa + bb) + (cc + dd))
    whole = width & -LANES
    for at in range(fours, whole, LANES):
        x = load(row, at) - shift
        sums, squares = sums + x, fma(x, x, squares)
    rest = width & (LANES - 1)
    if rest > 0:
        x = where(first_lanes(rest), load(row, whole, rest) - shift, 0)
        sums, squares = sums + x, fma(x, x, squares)
    return sums, squares


@function
def inverse_roots(variances: Vector, eps: float, like: Any) -> Vector:
    """`1 / sqrt(variances + eps)` in the precision that `like` is computed in, within 2 ulp."""
    working = convert(variances, full(0, like))
    sums = working + eps
    inverses = 1 / sqrt(sums)
    # float64 takes several times as long, so it is kept for sums that float32 would spoil.
    usual = (working >= 0) & (sums > _TINY) & (sums < 1 / _TINY)
    if itemsize(working) < 8 and count(usual) < LANES:
        exact = 1 / sqrt(convert(variances, "float64") + eps)
        inverses = where(usual, inverses, convert(exact, working))
    return inverses


@function
def normalize_row(
    row: Pointer,
    scale: Pointer,
    bias: Pointer,
    out: Pointer,
    width: int,
    mean: float,
    inv_std: float,
    streaming: bool = False,
    ahead: int = 0,
) -> None:
    """`out = (row - mean) * inv_std * scale + bias`. Each pointer may have its own float dtype.

    Meanwhile it fetches the elements that lie `ahead` of those it reads.
    """
    statistics = split_mean(mean, inv_std, full(0, row))
    write_row(out, width, _normalized, (row, scale, bias, statistics, ahead), streaming)


@function
def normalize_group(
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    out: Pointer,
    shape: tuple[int, int, int],
    means: Vector,
    inv_stds: Vector,
    streaming: bool,
) -> None:
    """`normalize_row` of up to 16 rows. `shape` is their number, their width and their stride.

    `streaming` is for arrays larger than the caches: it also fetches the next group meanwhile.
    """
    rows, width, stride = shape
    centre, inverse, residual = split_mean(means, inv_stds, full(0, x))
    centres, inverses, residuals = spill(centre), spill(inverse), spill(residual)
    ahead = rows * stride if streaming else 0
    for row in range(rows):
        at, statistics = row * stride, (centres[row], inverses[row], residuals[row])
        operands = x + at, scale, bias, statistics, ahead
        write_row(out + at, width, _normalized, operands, streaming)


@function
def split_mean(mean: Any, inv_std: Any, like: Vector) -> tuple[Any, Any, Any]:
    """The mean and inv_std in working precision, and a term for what the mean lost in rounding."""
    centre = convert(mean, like)
    rounded = convert(centre, mean)
    is_rounded = (rounded < mean) | (rounded > mean)  # unlike !=, known false for equal types
    residual = where(is_rounded, (rounded - mean) * convert(inv_std, mean), 0.0)
    return centre, convert(inv_std, like), convert(residual, like)


@function
def _normalized(operands: Any, start: int, count: int) -> Vector:
    row, scale, bias, statistics, ahead = operands
    if ahead != 0:
        prefetch(row, start + ahead)
    weights = load(scale, start, count), load(bias, start, count)
    return affine(load(row, start, count), statistics, weights[0], weights[1])


@function
def affine(values: Vector, statistics: Any, scale: Vector, bias: Vector) -> Vector:
    """The normalised values, given `split_mean`'s statistics."""
    centre, inv_std, residual = statistics
    standard = fma(values - centre, inv_std, residual)
    return fma(standard, convert(scale, standard), convert(bias, standard))
