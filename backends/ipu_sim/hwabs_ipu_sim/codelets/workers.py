"""Running vertices: each worker reads and writes only what its size and offset give it."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from hwabs import simd
from hwabs.simd import Pointer
from hwabs_ipu_sim.codelets import stable, vendor
from hwabs_ipu_sim.codelets.table import (
    COLUMNS,
    FIRST_ROW,
    IS_SPLIT,
    OFFSETS,
    ROW_STRIDE,
    ROWS,
    SIZES,
    TILE,
    TILES,
)
from hwabs_ipu_sim.target import WORKERS


def _kernel(arithmetic: ModuleType) -> Callable[..., None]:
    @simd.function
    def normalise(
        start: int,
        stop: int,
        runs: int,
        table: Pointer,
        width: int,
        eps: float,
        training: bool,
        stats: Pointer,
        x: Pointer,
        scale: Pointer,
        bias: Pointer,
        y: Pointer,
    ) -> None:
        """No round reads another's results, so tiles `start` to `stop` wait for no others."""
        for line in range(runs):
            run = table + line * COLUMNS
            for first in _first_rows(run, start, stop):
                own = x + first * width, scale, bias, y + first * width
                if not training and run[IS_SPLIT]:
                    _split_rows(arithmetic, run, own, width, eps)
                else:
                    _whole_rows(arithmetic, run, own, width, eps, training, stats + 2 * first)

    return normalise


normalise_stable = _kernel(stable)
normalise_vendor = _kernel(vendor)


@simd.function
def _first_rows(run: Pointer, start: int, stop: int) -> range:
    """The first row of each of a run's vertices on tiles `start` to `stop`."""
    begin, end = max(start - run[TILE], 0), min(stop - run[TILE], run[TILES])
    first, stride = run[FIRST_ROW], run[ROW_STRIDE]
    return range(first + begin * stride, first + end * stride, stride)


@simd.function
def _whole_rows(
    arithmetic: Any,
    run: Pointer,
    own: Any,
    width: int,
    eps: float,
    training: bool,
    stats: Pointer,
) -> None:
    x, scale, bias, y = own
    for worker in range(WORKERS):
        first = run[OFFSETS + worker]
        for row in range(first, first + run[SIZES + worker]):
            at = row * width
            mean, inv_std = arithmetic.statistics(arithmetic.partial(x + at, width), width, eps, x)
            arithmetic.normalise(x + at, scale, bias, y + at, width, mean, inv_std)
            if training:
                stats[2 * row], stats[2 * row + 1] = mean, inv_std


@simd.function
def _split_rows(arithmetic: Any, run: Pointer, own: Any, width: int, eps: float) -> None:
    """A team sums its pieces, the sums are combined in worker order, and each member normalises."""
    x, scale, bias, y = own
    team = WORKERS // run[ROWS]
    for row in range(run[ROWS]):
        pair, count = (0.0, 0.0), 0
        for worker in range(row * team, (row + 1) * team):
            size = run[SIZES + worker]
            if size:
                sums = arithmetic.partial(x + run[OFFSETS + worker], size)
                pair, count = arithmetic.combine(pair, count, sums, size), count + size
        mean, inv_std = arithmetic.statistics(pair, width, eps, x)
        for worker in range(row * team, (row + 1) * team):
            at, size = run[OFFSETS + worker], run[SIZES + worker]
            column = at - row * width
            arithmetic.normalise(x + at, scale + column, bias + column, y + at, size, mean, inv_std)


@simd.function
def convert(
    start: int,
    stop: int,
    runs: int,
    table: Pointer,
    stats: Pointer,
    mean: Pointer,
    inv_std: Pointer,
) -> None:
    """Separate the float32 pairs, rounding each to the dtype of its result."""
    for line in range(runs):
        run = table + line * COLUMNS
        for first in _first_rows(run, start, stop):
            for row in range(first, first + run[ROWS]):
                mean[row], inv_std[row] = stats[2 * row], stats[2 * row + 1]
