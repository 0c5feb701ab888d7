"""Holding one result to its expectation."""

from typing import NamedTuple

import numpy as np

from hwabs.conformance._judging.oracle import Expectation
from hwabs.dtypes import finfo, is_float
from hwabs.protocols import Array


class Judgement(NamedTuple):
    wrong: Array
    shares: Array  # each element's error over its bound; 0 where that would say nothing


def judge(result: Array, expectation: Expectation) -> Judgement:
    expected, allowed = expectation
    limits = finfo(result.dtype if is_float(result.dtype) else np.float64)
    with np.errstate(all="ignore"):
        got = result.astype(np.float64)
        error = np.abs(got - expected)
        within = (error <= allowed) & np.isfinite(error)
        # A flushed subnormal uses all of its bound, which is no sign of a kernel's accuracy.
        measured = within & (error > 0) & (np.abs(expected) > 2 * float(limits.smallest_normal))
        shares = np.where(measured, error / allowed, 0.0)
        wrong = np.asarray(~within)
        if wrong.any():
            doubtful = (array[wrong] for array in (got, expected, allowed))
            wrong[wrong.copy()] = ~_is_excused(*doubtful, largest=float(limits.max))
    return Judgement(wrong, shares)


def _is_excused(got: Array, expected: Array, allowed: Array, *, largest: float) -> Array:
    """Where NaN or an infinity is right."""
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    overflowed = np.isinf(got) & (np.sign(got) * expected + allowed > largest)
    # An infinite bound frees a finite result, and lets NaN and the infinities stand for each other.
    free = np.isinf(allowed) & (np.isfinite(expected) | ~np.isfinite(got))
    excused: Array = same | overflowed | free
    return excused


def worst_index(result: Array, expectation: Expectation, wrong: Array) -> tuple[int, ...]:
    """The wrong element that is furthest out of its bound. NaN is further than any number."""
    with np.errstate(all="ignore"):
        error = np.abs(result.astype(np.float64) - expectation.values)
        excess = np.nan_to_num(error / (expectation.allowed + 1e-200), nan=np.inf)
    return tuple(map(int, np.unravel_index(np.where(wrong, excess, -1).argmax(), wrong.shape)))
