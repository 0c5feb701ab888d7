"""Rows shorter than a vector, 16 at a time, with no lane left idle.

The values are those of rows.py, bit for bit. The width is compiled in, as the length of a tuple
`columns`: Numba's types keep that, where they drop an integer's value.
"""

from typing import Any

from hwabs.simd._norms.rows import affine, moments_from_sums, split_mean
from hwabs.simd._toolchain.compiler import function
from hwabs.simd._toolchain.machine import LANES
from hwabs.simd._toolchain.numba_api import types
from hwabs.simd._toolchain.values import I64, Code, Pointer, Value, Vector, primitive
from hwabs.simd._vectors.arithmetic import count, full
from hwabs.simd._vectors.memory import load, stack, store

_HALF = LANES // 2
_SQUARE = LANES * LANES


@function
def narrow_moments(x: Pointer, columns: tuple[int, ...]) -> tuple[Vector, Vector]:
    """`group_moments` of exactly 16 rows."""
    shifts = full(0, x)
    by_column = stack(shifts, _SQUARE)
    _transpose(by_column, x, columns)
    for _ in range(2):
        sums, squares = _column_sums(by_column, shifts, columns)
        means, variances, shifts, again = moments_from_sums(sums, squares, len(columns), shifts)
        if count(again) == 0:
            break
    return means, variances


@function
def _column_sums(by_column: Pointer, shifts: Vector, columns: Any) -> tuple[Vector, Vector]:
    """Added by halves, which is the order that `total` adds a row's lanes in."""
    width, sums, squares = len(columns), stack(shifts, _SQUARE), stack(shifts, _SQUARE)
    for at in range(0, width * LANES, LANES):
        deviations = load(by_column, at) - shifts
        store(sums, at, deviations)
        store(squares, at, deviations * deviations)
    for span in (8, 4, 2, 1):
        for at in range(0, min(width - span, span) * LANES, LANES):
            store(sums, at, load(sums, at) + load(sums, at + span * LANES))
            store(squares, at, load(squares, at) + load(squares, at + span * LANES))
    return load(sums, 0), load(squares, 0)


@function
def normalize_narrow(
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    out: Pointer,
    columns: tuple[int, ...],
    means: Vector,
    inv_stds: Vector,
) -> None:
    """`normalize_group` of exactly 16 rows. `scale` and `bias` hold their values 16 times over."""
    like = full(0, x)
    centres, inverses, residuals = stack(like, _SQUARE), stack(like, _SQUARE), stack(like, _SQUARE)
    centre, inverse, residual = split_mean(means, inv_stds, like)
    _repeat(centres, centre, columns)
    _repeat(inverses, inverse, columns)
    _repeat(residuals, residual, columns)
    for at in range(0, len(columns) * LANES, LANES):
        statistics = load(centres, at), load(inverses, at), load(residuals, at)
        store(out, at, affine(load(x, at), statistics, load(scale, at), load(bias, at)))


@primitive
def _transpose(code: Code, target: Value, source: Value, columns: Value) -> None:
    """16 rows as a vector for each column. Four perfect shuffles of all the elements do that."""
    width = len(columns.type)
    vectors = [load(code, source, _offset(index)) for index in range(width)]
    parts = [vector.ir for vector in vectors]
    for _ in range(4):
        parts = [_interleave(code, parts, half, half + width) for half in range(width)]
    for index, part in enumerate(parts):
        store(code, target, _offset(index), Value(vectors[0].type, part))


def _interleave(code: Code, vectors: list[Any], first: int, second: int) -> Any:
    """Lanes from two half vectors in turn. The halves are counted through all of `vectors`."""
    starts = first % 2 * _HALF, LANES + second % 2 * _HALF
    picks = [start + lane for lane in range(_HALF) for start in starts]
    return code.shuffle(vectors[first // 2], vectors[second // 2], picks)


@primitive
def _repeat(code: Code, target: Value, vector: Value, columns: Value) -> None:
    """Each lane, once for every column."""
    width = len(columns.type)
    for index in range(width):
        picks = [(index * LANES + lane) // width for lane in range(LANES)]
        repeated = code.shuffle(vector.ir, vector.ir, picks)
        store(code, target, _offset(index), Value(vector.type, repeated))


def _offset(vectors: int) -> Value:
    return Value(types.int64, I64(vectors * LANES))
