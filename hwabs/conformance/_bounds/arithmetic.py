"""The errors that the default bound lets one step of a kernel make."""

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from attrs import define

from hwabs._schema.precision import Precision
from hwabs.dtypes import finfo, is_inexact
from hwabs.protocols import Array


@define
class Arithmetic:
    """One source of error. The bound is the sum of what each source can do to the result."""

    unit: float = 0.0  # the relative error of a step in float32 or float64
    underflow: float = 0.0  # the most that such a step loses by flushing to zero
    half: Precision | None = None  # the 16-bit type that values may be rounded to on the way
    operands: float = 0.0  # the relative error that a relaxation adds to each term of a product
    partials: float = 0.0  # and the one that it adds to each partial sum
    largest: float = math.inf  # past this, a product that is held in 16 bits may overflow

    def rounded(self, size: Array) -> Any:
        """The error of rounding values of this size to the 16-bit type."""
        if self.half is None:
            return 0.0
        return np.minimum(size, self.half.rounding * (size + self.half.smallest_normal))

    def summed(self, terms: Any) -> Any:
        """The error of a sum in any order, as a share of its terms' magnitudes.

        A step may truncate, which errs twice as much as rounding does.
        """
        return np.expm1(2 * self.unit * (terms + 8)) + np.minimum(self.partials * terms, 2.0)


def sources_of_error(dtypes: Iterable[np.dtype[Any]], relaxed: Collection[str]) -> list[Arithmetic]:
    """Those of a call whose arrays and results have these dtypes."""
    floats = [finfo(dtype) for dtype in dtypes if is_inexact(dtype)]
    widths = {limits.bits for limits in floats}
    wide = Precision.of("float64" if widths == {64} else "float32")
    halves = [Precision.of(limits.dtype) for limits in floats if limits.bits == 16]
    half = max(halves, key=lambda precision: precision.rounding, default=None)
    sixteen_bits = (half or Precision.of("bfloat16")).rounding
    steps = Arithmetic(wide.unit, wide.underflow)
    if "tf32" in relaxed and 32 in widths:
        steps.operands += 2 * 2.0**-10 + 2.0**-20
    if "half_scores" in relaxed:
        steps.operands += 3 * sixteen_bits
    if "half_partials" in relaxed:
        steps.partials = sixteen_bits
    largest = float(finfo("float16").max) / 2 if sixteen_bits < 2.0**-8 else math.inf
    if {"half_scores", "half_partials"} & set(relaxed):
        steps.largest = largest
    return [steps, Arithmetic(half=half, largest=largest)] if half else [steps]
