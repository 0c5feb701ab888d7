"""segsum, in bands of 16 rows.

Left of a band's diagonal tile, every sum splits at the band's top row into a part that belongs to
its column and a part that belongs to its row, so the result is a product of two exponentials.
Those sums are float64 and only ever add terms of their own segment: none is a difference.
"""

from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Pointer, Vector

# The columns whose factors, and the steps whose exponentials, are held at once.
_PANEL, _WINDOW = 2048, 256
_TWO_VECTORS = 2 * LANES
# Within these, exp neither overflows nor underflows in float32, and in float64.
_RANGE_32, _RANGE_64 = 87.0, 708.0
# Adding this rounds to a multiple of 2^-40. Sums of those are exact within float64's range for exp.
_GRID = 1.5 * 2**12


class _Band(NamedTuple):
    sequence: Any
    length: int
    top: int
    rows: int
    out: Any  # its first row
    streaming: bool


@simd.function
def segsum_bands(
    start: int, stop: int, streaming: bool, length: int, x: Pointer, out: Pointer
) -> None:
    bands = (length + LANES - 1) // LANES
    top = start % bands * LANES
    at, end = start // bands * length + top, stop // bands * length + stop % bands * LANES
    # exp(x) for the steps from `window` on. Made in bulk, the exponentials overlap in time.
    growths, window = simd.stack("float64", _WINDOW), at - _WINDOW
    one_hot = simd.stack("float64", _TWO_VECTORS)
    simd.store(one_hot, 0, 0)
    simd.store(one_hot, LANES, simd.lanes() == 0)
    # Decays end in subnormal numbers, which can be a hundred times slower.
    mode = simd.flush_subnormals()
    while at < end:
        rows = min(length - top, LANES)
        if simd.itemsize(x) < 8 and at + rows > window + _WINDOW:
            window = at
            simd.write_row(growths, min(end - at, _WINDOW), _growth, x + at)
        band = _Band(x + (at - top), length, top, rows, out + at * length, streaming)
        if top > 0:
            _left(band)
        _right(band, growths + (at - window), one_hot)
        at, top = at + rows, top + rows if top + rows < length else 0
    simd.set_float_mode(mode)


@simd.function
def _right(band: _Band, growths: Pointer, one_hot: Pointer) -> None:
    """The tile on the diagonal, and the zeros beyond it."""
    steps, columns = band.sequence + band.top, band.length - band.top
    # Two ways spare an exponential for each row, if nothing can leave float64's range on the way.
    # Running products in float64 are good enough for any narrower result, and quotients for all.
    terms = simd.load(steps, 0, band.rows)
    mild = (terms < _RANGE_64 / LANES) & (terms > -_RANGE_64 / LANES)
    is_mild, is_narrow = simd.count(mild) == LANES, simd.itemsize(steps) < 8
    prefixes = terms if is_narrow else _exact_growths(terms)
    by_row, by_column = simd.spill(prefixes), 1 / prefixes
    running = simd.full(0, "float64")
    for row in range(band.rows):
        if is_mild and is_narrow:
            running = simd.fma(running, growths[row], simd.load(one_hot, LANES - row))
            decays = _working(running, steps)
        elif is_mild:
            diagonal = _working(simd.load(one_hot, LANES - row), steps)
            decays = simd.where(simd.lanes() < row, by_column * by_row[row], diagonal)
        else:
            running = simd.where(simd.lanes() < row, running + steps[row], running)
            decays = simd.where(simd.lanes() <= row, simd.exp(_working(running, steps)), 0)
        target = band.out + (row * band.length + band.top)
        if band.streaming:
            simd.write_row(target, columns, _then_zeros, simd.spill(decays), True)
        else:
            simd.store(target, 0, decays, band.rows)
    for row in range(LANES if columns > LANES and not band.streaming else 0):
        target = band.out + (row * band.length + band.top)
        simd.write_row(target + LANES, columns - LANES, _zeros, steps)


@simd.function
def _exact_growths(terms: Vector) -> Vector:
    """exp of each prefix sum. The terms are split, so a large prefix's rounding spoils nothing."""
    coarse = (terms + _GRID) - _GRID
    powers = simd.exp(simd.running_total(coarse, "up"))
    return powers * (1 + simd.running_total(terms - coarse, "up"))


@simd.function
def _left(band: _Band) -> None:
    """The columns before the tile, a panel at a time from right to left."""
    steps, length, top, rows, out, streaming = band
    sums = simd.running_total(simd.convert(simd.load(steps, top, rows), "float64"), "up")
    row_powers = _working(sums, steps)
    row_sums, row_factors = simd.spill(sums), simd.spill(simd.exp(row_powers))
    column_sums, column_factors = simd.stack(sums, _PANEL), simd.stack(row_factors, _PANEL)
    later = simd.full(0, "float64")
    for right in range(top, 0, -_PANEL):
        left = max(right - _PANEL, 0)
        least = most = simd.full(0, steps)
        for column in range(right - LANES, left - 1, -LANES):
            for row in range(0 if streaming else LANES):  # so that the stores find their lines
                simd.prefetch(out, row * length + column)
            terms = simd.load(steps, column + 1, top - column - 1)
            within = simd.running_total(simd.convert(terms, "float64"), "down")
            sums, later = within + later, within[0] + later
            powers = _working(sums, steps)
            simd.store(column_sums, column - left, sums)
            simd.store(column_factors, column - left, simd.exp(powers))
            least = simd.where(powers < least, powers, least)
            most = simd.where(powers > most, powers, most)
        if _spoils(least, most, row_powers) or _spoils(row_powers, row_powers, most):
            for row in range(rows):
                parts = column_sums, row_sums[row], steps
                simd.write_row(out + row * length + left, right - left, _direct, parts)
        else:
            for row in range(rows):
                pair = column_factors, row_factors[row]
                simd.write_row(out + row * length + left, right - left, _product, pair, streaming)


@simd.function
def _spoils(least: Vector, most: Vector, others: Vector) -> bool:
    """Whether a factor is out of range while its product with another might be within it."""
    limit = _RANGE_64 if simd.itemsize(most) == 8 else _RANGE_32
    vanishes, grows_back = simd.count(least < -limit) > 0, simd.count(others > 0) > 0
    return bool(simd.count(most > limit) > 0 or (vanishes and grows_back))


@simd.function
def _working(vector: Vector, steps: Pointer) -> Vector:
    """In the precision that `steps` is computed in."""
    return simd.convert(vector, simd.full(0, steps))


@simd.function
def _growth(steps: Pointer, start: int, count: int) -> Vector:
    return simd.exp(simd.convert(simd.load(steps, start, count), "float64"))


@simd.function
def _product(operands: Any, start: int, count: int) -> Vector:
    column_factors, row_factor = operands
    return simd.load(column_factors, start, count) * row_factor


@simd.function
def _direct(operands: Any, start: int, count: int) -> Vector:
    column_sums, row_sum, steps = operands
    return simd.exp(_working(simd.load(column_sums, start, count) + row_sum, steps))


@simd.function
def _zeros(steps: Pointer, start: int, count: int) -> Vector:
    return simd.full(0, steps)


@simd.function
def _then_zeros(decays: Pointer, start: int, count: int) -> Vector:
    return simd.load(decays, min(start, LANES), LANES - start)
