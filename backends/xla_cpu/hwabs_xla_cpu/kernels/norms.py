"""layer_norm, norm_ce and normalize, over a range of rows or of groups of them.

A group's rows take a lane each, so that they share their square root and division.
"""

from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Pointer, Vector
from hwabs_xla_cpu.kernels import extreme_rows
from hwabs_xla_cpu.kernels.policies import LONG_ROW, PART_WIDTH, RowForm

_BOTH_COPIES = 2 * PART_WIDTH


class _Weights(NamedTuple):
    """Rows read a copy of one part at a time: aligned, widened, and in the nearest cache."""

    scale: Any
    bias: Any
    copies: Any


@simd.function
def layer_norm_groups(
    start: int,
    stop: int,
    form: RowForm,
    group: int,
    rows: int,
    width: int,
    eps: float,
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    mean: Pointer | None = None,
    inv_std: Pointer | None = None,
) -> None:
    """With `mean` and `inv_std` this is norm_ce."""
    width = _known(width, form)
    weights = _Weights(scale, bias, simd.stack(simd.full(0, x), _BOTH_COPIES))
    all_ordinary = simd.first_lanes(LANES)
    for index in range(start, stop):
        first = index * group
        count, at = min(rows - first, group), first * width
        means, variances = simd.group_moments(x + at, width, count)
        inverses, ordinary = extreme_rows.quick_inverses(means, variances, eps, x)
        if mean is not None:
            simd.store(mean, first, means, count)
            simd.store(inv_std, first, inverses, count)
        for left in range(0, width, PART_WIDTH):
            if form.copies_weights and (index == start or width > PART_WIDTH):
                _copy(weights, left, width)
            _normalize(x + at, weights, y + at, count, left, width, means, inverses, form)
        all_ordinary &= ordinary | ~simd.first_lanes(count)
    if simd.count(all_ordinary) < LANES:  # inside the loop, this would take its registers
        arrays = extreme_rows.Rows(x, scale, bias, y, width, 0, width)
        for first in range(start * group, min(stop * group, rows), group):
            count = min(rows - first, group)
            means, variances = simd.group_moments(x + first * width, width, count)
            _, ordinary = extreme_rows.quick_inverses(means, variances, eps, x)
            extreme_rows.redo_layer_norms(ordinary, first, count, arrays, eps, mean, inv_std)


@simd.function
def layer_norm_rows(
    start: int,
    stop: int,
    streaming: bool,
    width: int,
    eps: float,
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    mean: Pointer | None = None,
    inv_std: Pointer | None = None,
) -> None:
    """For rows of one part, but too long for a group of them to stay in the nearest cache.

    A row is written only after the next has been read, so nothing waits for its square root.
    """
    weights = _Weights(scale, bias, simd.stack(simd.full(0, x), _BOTH_COPIES))
    _copy(weights, 0, width)
    scales, biases = weights.copies, weights.copies + PART_WIDTH
    row_mean, inverse, ordinary = 0.0, 0.0, True
    for row in range(start, stop + 1):
        earlier, at = (row_mean, inverse, ordinary), (row - 1) * width
        if row < stop:
            row_mean, variance = simd.row_moments(x + row * width, width)
            inverse = 1 / simd.sqrt(variance + eps)
            ordinary = extreme_rows.is_ordinary(row_mean, variance + eps, x)
            if mean is not None and inv_std is not None:
                mean[row], inv_std[row] = row_mean, inverse
        if row > start:
            simd.normalize_row(
                x + at, scales, biases, y + at, width, earlier[0], earlier[1], streaming, 2 * width
            )
            if not earlier[2]:
                arrays = extreme_rows.Rows(x, scale, bias, y, width, 0, width)
                extreme_rows.redo_layer_norm(row - 1, arrays, eps, mean, inv_std)


@simd.function
def normalize_groups(
    start: int,
    stop: int,
    form: RowForm,
    group: int,
    rows: int,
    width: int,
    eps: float,
    x: Pointer,
    mean: Pointer,
    variance: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    inv_std: Pointer,
) -> None:
    """An item is up to PART_WIDTH columns of a group, so even one row can go to many threads."""
    width = _known(width, form)
    weights = _Weights(scale, bias, simd.stack(simd.full(0, x), _BOTH_COPIES))
    parts = (width + PART_WIDTH - 1) // PART_WIDTH
    all_ordinary = simd.first_lanes(LANES)
    for index in range(start, stop):
        first, left = index // parts * group, index % parts * PART_WIDTH
        count, at = min(rows - first, group), first * width
        means, variances = simd.load(mean, first, count), simd.load(variance, first, count)
        inverses, ordinary = extreme_rows.quick_given_inverses(means, variances, eps, x)
        if left == 0:
            simd.store(inv_std, first, inverses, count)
        if form.copies_weights and (index == start or parts > 1):
            _copy(weights, left, width)
        _normalize(x + at, weights, y + at, count, left, width, means, inverses, form)
        all_ordinary &= ordinary | ~simd.first_lanes(count)
    if simd.count(all_ordinary) < LANES:  # inside the loop, this would take its registers
        for index in range(start, stop):
            first, left = index // parts * group, index % parts * PART_WIDTH
            count, right = min(rows - first, group), min(left + PART_WIDTH, width)
            arrays = extreme_rows.Rows(x, scale, bias, y, width, left, right)
            extreme_rows.redo_normalize(first, count, arrays, eps, (mean, variance, inv_std))


@simd.function
def _known(width: int, form: RowForm) -> int:
    """The same width, in a form that shows the compiler how many vectors a short row has."""
    return width if form.vectors == LONG_ROW else form.vectors * LANES | width & (LANES - 1)


@simd.function
def _copy(weights: _Weights, left: int, width: int) -> None:
    columns = min(width - left, PART_WIDTH)
    simd.write_row(weights.copies, columns, simd.load, weights.scale + left)
    simd.write_row(weights.copies + PART_WIDTH, columns, simd.load, weights.bias + left)


@simd.function
def _normalize(
    x: Pointer,
    weights: _Weights,
    y: Pointer,
    rows: int,
    left: int,
    width: int,
    means: Vector,
    inv_stds: Vector,
    form: RowForm,
) -> None:
    """One part of a group."""
    shape, x, y = (rows, min(width - left, PART_WIDTH), width), x + left, y + left
    if form.copies_weights:
        copies = weights.copies, weights.copies + PART_WIDTH
        simd.normalize_group(x, copies[0], copies[1], y, shape, means, inv_stds, form.streaming)
    else:
        scale, bias = weights.scale + left, weights.bias + left
        simd.normalize_group(x, scale, bias, y, shape, means, inv_stds, form.streaming)
