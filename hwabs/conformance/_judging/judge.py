"""Holding one result to its expectation."""

from typing import Any, NamedTuple

import numpy as np

from hwabs._schema.reference import widened
from hwabs.conformance._judging.oracle import Expectation
from hwabs.dtypes import finfo, is_inexact
from hwabs.protocols import Array


class Judgement(NamedTuple):
    wrong: Array
    shares: Array  # each element's error over its bound; 0 where that would say nothing


def judge(result: Array, expectation: Expectation) -> Judgement:
    expected, allowed = expectation
    if result.dtype.kind == "c":
        real = judge(result.real, Expectation(expected.real, allowed))
        imaginary = judge(result.imag, Expectation(expected.imag, allowed))
        # Libraries disagree on which parts of a complex number that is not finite are NaN.
        neither_is_finite = ~np.isfinite(result) & ~np.isfinite(expected)
        wrong = np.asarray((real.wrong | imaginary.wrong) & ~neither_is_finite)
        return Judgement(wrong, np.maximum(real.shares, imaginary.shares))
    with np.errstate(all="ignore"):
        error = _distance(result, expected)
        within = (error <= allowed) & np.isfinite(error)
        wrong = np.asarray(~within)
        if not is_inexact(result.dtype):
            return Judgement(wrong, np.zeros(wrong.shape))
        # A flushed subnormal uses all of its bound, which is no sign of a kernel's accuracy.
        is_normal = np.abs(expected) > 2 * float(finfo(result.dtype).smallest_normal)
        shares = np.where(within & (error > 0) & is_normal, error / allowed, 0.0)
        if wrong.any():
            doubtful = (widened(array[wrong]) for array in (result, expected, allowed))
            wrong[wrong.copy()] = ~_is_excused(*doubtful, dtype=result.dtype)
    return Judgement(wrong, shares)


def _distance(result: Array, expected: Array) -> Array:
    if is_inexact(result.dtype) or is_inexact(expected.dtype):
        return np.asarray(np.abs(widened(result) - expected))
    # The difference of two integers always fits in 64 unsigned bits.
    high, low = (
        np.asarray(f(result, expected)).astype(np.uint64) for f in (np.maximum, np.minimum)
    )
    return np.asarray(high - low, np.float64)


def _is_excused(got: Array, expected: Array, allowed: Array, *, dtype: np.dtype[Any]) -> Array:
    """Where NaN, an infinity or the largest value is right."""
    largest = float(finfo(dtype).max)
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    overflowed = np.isinf(got) & (np.sign(got) * expected + allowed > largest)
    if dtype.itemsize == 1:
        # A conversion to float8 saturates, or overflows to what the type has: infinity or NaN.
        overflow = np.array(np.inf).astype(dtype).astype(np.float64)
        is_limit = (got == np.sign(expected) * largest) | (np.isnan(got) & np.isnan(overflow))
        overflowed = (overflowed | is_limit) & (np.abs(expected) > largest)
    # An infinite bound frees a finite result, and lets NaN and the infinities stand for each other.
    free = np.isinf(allowed) & (np.isfinite(expected) | ~np.isfinite(got))
    excused: Array = same | overflowed | free
    return excused


def worst_index(result: Array, expectation: Expectation, wrong: Array) -> tuple[int, ...]:
    """The wrong element that is furthest out of its bound. NaN is further than any number."""
    with np.errstate(all="ignore"):
        error = _distance(result, expectation.values)
        excess = np.nan_to_num(error / (expectation.allowed + 1e-200), nan=np.inf)
    return tuple(map(int, np.unravel_index(np.where(wrong, excess, -1).argmax(), wrong.shape)))
