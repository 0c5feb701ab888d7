"""Whole rows: their moments and their normalisation. No result depends on a row's address."""

from collections.abc import Callable
from typing import Any

from hwabs.simd.compiler import function
from hwabs.simd.machine import LANES
from hwabs.simd.memory import load, store
from hwabs.simd.values import Pointer, Vector
from hwabs.simd.vectors import convert, fma, full, lanes, total, where

# Elements summed in registers before they join the running total, which bounds rounding error.
_BLOCK = 4096


@function
def row_moments(row: Pointer, width: int) -> tuple[float, float]:
    """The mean and the biased variance of `width` elements, as float64."""
    shift, again = full(0, row), True
    while True:
        offset = squares = 0.0
        for start in range(0, width, _BLOCK):
            sums = _shifted_sums(row + start, min(width - start, _BLOCK), shift)
            offset += total(sums[0])
            squares += total(sums[1])
        offset /= width
        variance = squares / width - offset * offset
        if offset * offset <= variance or not again:
            return shift[0] + offset, 0.0 if variance < 0 else variance
        shift, again = full(offset, row), False


@function
def _shifted_sums(row: Pointer, width: int, shift: Vector) -> tuple[Vector, Vector]:
    sums = squares = full(0, row)
    for start in range(0, width, LANES):
        x = where(lanes() < width - start, load(row, start, width - start) - shift, 0)
        sums, squares = sums + x, fma(x, x, squares)
    return sums, squares


@function
def normalize_row(
    row: Pointer,
    scale: Pointer,
    bias: Pointer,
    out: Pointer,
    width: int,
    mean: float,
    inv_std: float,
) -> None:
    """`out = (row - mean) * inv_std * scale + bias`. Each pointer may have its own float dtype."""
    centre = full(mean, row)
    residual = full((centre[0] - mean) * inv_std, row)
    write_row(out, width, _normalized, (row, scale, bias, centre, full(inv_std, row), residual))


@function
def _normalized(operands: Any, start: int, count: int) -> Vector:
    row, scale, bias, centre, inv_std, residual = operands
    standard = fma(load(row, start, count) - centre, inv_std, residual)
    gain = convert(load(scale, start, count), standard)
    return fma(standard, gain, convert(load(bias, start, count), standard))


@function
def write_row(out: Pointer, width: int, compute: Callable[..., Vector], operands: Any) -> None:
    """Fill `width` elements with the vectors `compute(operands, start, count)`."""
    whole = width & -LANES
    for start in range(0, whole, LANES):
        store(out, start, compute(operands, start, LANES))
    if whole < width:
        store(out, whole, compute(operands, whole, width - whole), width - whole)
