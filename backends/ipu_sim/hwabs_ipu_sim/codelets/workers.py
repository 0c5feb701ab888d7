"""Running vertices: each worker reads and writes only what its size and offset give it."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from hwabs import simd
from hwabs.simd import Pointer
from hwabs_ipu_sim.codelets import stable, vendor
from hwabs_ipu_sim.codelets.table import COLUMNS, IS_SPLIT, OFFSETS, ROWS, SIZES
from hwabs_ipu_sim.target import WORKERS


def _kernel(arithmetic: ModuleType) -> Callable[..., None]:
    @simd.function
    def normalise(
        start: int,
        stop: int,
        first_rows: Pointer,
        lines: Pointer,
        shapes: Pointer,
        width: int,
        eps: float,
        training: bool,
        stats: Pointer,
        x: Pointer,
        scale: Pointer,
        bias: Pointer,
        y: Pointer,
    ) -> None:
        for vertex in range(start, stop):
            first, shape = first_rows[vertex], shapes + lines[vertex] * COLUMNS
            own = x + first * width, scale, bias, y + first * width
            if not training and shape[IS_SPLIT]:
                _split_rows(arithmetic, shape, own, width, eps)
            else:
                _whole_rows(arithmetic, shape, own, width, eps, training, stats + 2 * first)

    return normalise


normalise_stable = _kernel(stable)
normalise_vendor = _kernel(vendor)


@simd.function
def _whole_rows(
    arithmetic: Any,
    shape: Pointer,
    own: Any,
    width: int,
    eps: float,
    training: bool,
    stats: Pointer,
) -> None:
    x, scale, bias, y = own
    for worker in range(WORKERS):
        first = shape[OFFSETS + worker]
        for row in range(first, first + shape[SIZES + worker]):
            at = row * width
            mean, inv_std = arithmetic.statistics(arithmetic.partial(x + at, width), width, eps, x)
            arithmetic.normalise(x + at, scale, bias, y + at, width, mean, inv_std)
            if training:
                stats[2 * row], stats[2 * row + 1] = mean, inv_std


@simd.function
def _split_rows(arithmetic: Any, shape: Pointer, own: Any, width: int, eps: float) -> None:
    """A team sums its pieces, the sums are combined in worker order, and each member normalises."""
    x, scale, bias, y = own
    team = WORKERS // shape[ROWS]
    for row in range(shape[ROWS]):
        pair, count = (0.0, 0.0), 0
        for worker in range(row * team, (row + 1) * team):
            size = shape[SIZES + worker]
            if size:
                sums = arithmetic.partial(x + shape[OFFSETS + worker], size)
                pair, count = arithmetic.combine(pair, count, sums, size), count + size
        mean, inv_std = arithmetic.statistics(pair, width, eps, x)
        for worker in range(row * team, (row + 1) * team):
            at, size = shape[OFFSETS + worker], shape[SIZES + worker]
            column = at - row * width
            arithmetic.normalise(x + at, scale + column, bias + column, y + at, size, mean, inv_std)


@simd.function
def convert(
    start: int,
    stop: int,
    first_rows: Pointer,
    lines: Pointer,
    shapes: Pointer,
    stats: Pointer,
    mean: Pointer,
    inv_std: Pointer,
) -> None:
    """Separate the float32 pairs, rounding each to the dtype of its result."""
    for vertex in range(start, stop):
        first = first_rows[vertex]
        for row in range(first, first + shapes[lines[vertex] * COLUMNS + ROWS]):
            mean[row], inv_std[row] = stats[2 * row], stats[2 * row + 1]
