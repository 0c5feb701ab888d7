"""segsum, in bands of 16 rows.

Left of a band's diagonal tile, every sum splits at the band's top row into a part that belongs to
its column and a part that belongs to its row, so the result is a product of two exponentials.
Sums are float64 and only ever add terms of their own segment: none is a difference of two others.
"""

from typing import Any

import numpy as np

from hwabs import simd
from hwabs.simd import LANES, Pointer, Vector

# Columns whose factors are held at once.
_PANEL = 2048
# Within these, exp neither overflows nor underflows in float32, and in float64.
_RANGE_32, _RANGE_64 = 87.0, 708.0
_TINY_32, _TINY_64 = (float(np.finfo(name).smallest_normal) for name in ("float32", "float64"))


@simd.function
def segsum_bands(
    start: int, stop: int, streaming: int, length: int, x: Pointer, out: Pointer
) -> None:
    bands = (length + LANES - 1) // LANES
    sequence, top = start // bands, start % bands * LANES
    for _ in range(start, stop):
        rows = min(length - top, LANES)
        steps, band = x + sequence * length, out + (sequence * length + top) * length
        if top > 0:
            _left(steps, top, rows, band, length, streaming != 0)
        _diagonal(steps + top, rows, band + top, length, length - top, streaming != 0)
        top += LANES
        if top >= length:
            sequence, top = sequence + 1, 0


@simd.function
def _diagonal(
    steps: Pointer, rows: int, tile: Pointer, length: int, columns: int, streaming: bool
) -> None:
    """The tile on the diagonal, and the zeros to its right."""
    sums = simd.full(0, "float64")
    for row in range(rows):
        sums = simd.where(simd.lanes() < row, sums + steps[row], sums)
        decays = simd.where(simd.lanes() <= row, _exp(sums, steps), 0)
        simd.store(tile, row * length, decays, rows)
    for row in range(rows if columns > LANES else 0):
        simd.write_row(tile + row * length + LANES, columns - LANES, _zeros, steps, streaming)


@simd.function
def _left(steps: Pointer, top: int, rows: int, band: Pointer, length: int, streaming: bool) -> None:
    """The columns before `top`, a panel at a time from right to left."""
    wide = simd.itemsize(steps) == 8
    limit, tiny = (_RANGE_64, _TINY_64) if wide else (_RANGE_32, _TINY_32)
    row_sums = simd.running_total(simd.convert(simd.load(steps, top, rows), "float64"), "up")
    row_factors = _exp(row_sums, steps)
    floors = tiny / row_factors
    rows_grow, rows_vanish, rows_overflow = _extremes(row_sums, limit)
    column_sums, column_factors = simd.stack("float64", _PANEL), simd.stack(floors, _PANEL)
    later = 0.0
    for right in range(top, 0, -_PANEL):
        left = max(right - _PANEL, 0)
        grow = vanish = overflow = simd.full(False, "bool")
        for column in range(right - LANES, left - 1, -LANES):
            terms = simd.load(steps, column + 1, top - column - 1)
            within = simd.running_total(simd.convert(terms, "float64"), "down")
            sums = within + later
            later += within[0]
            simd.store(column_sums, column - left, sums)
            simd.store(column_factors, column - left, _exp(sums, steps))
            grows, vanishes, overflows = _extremes(sums, limit)
            grow, vanish, overflow = grow | grows, vanish | vanishes, overflow | overflows
        # A factor that has left the range spoils any product that should come back into it.
        spoilt = simd.count(overflow | rows_overflow) > 0
        spoilt |= simd.count(vanish) * simd.count(rows_grow) > 0
        spoilt |= simd.count(grow) * simd.count(rows_vanish) > 0
        for row in range(rows):
            target = band + row * length + left
            if spoilt:
                simd.write_row(
                    target, right - left, _direct, (column_sums, row_sums[row], steps), False
                )
            else:
                operands = column_factors, row_factors[row], floors[row]
                simd.write_row(target, right - left, _product, operands, streaming)


@simd.function
def _extremes(sums: Vector, limit: float) -> tuple[Vector, Vector, Vector]:
    """Where a factor is above 1, where it underflows, and where it overflows or is NaN."""
    return sums > 0, sums < -limit, ~(sums <= limit)


@simd.function
def _exp(sums: Vector, steps: Pointer) -> Vector:
    """In the precision that `steps` is computed in."""
    return simd.exp(simd.convert(sums, simd.full(0, steps)))


@simd.function
def _product(operands: Any, start: int, count: int) -> Vector:
    column_factors, row_factor, floor = operands
    factors = simd.load(column_factors, start, count)
    # Subnormal products are flushed before they are made: they can be a hundred times slower.
    return simd.where(factors >= floor, factors, 0) * row_factor


@simd.function
def _direct(operands: Any, start: int, count: int) -> Vector:
    column_sums, row_sum, steps = operands
    return _exp(simd.load(column_sums, start, count) + row_sum, steps)


@simd.function
def _zeros(steps: Pointer, start: int, count: int) -> Vector:
    return simd.full(0, steps)
