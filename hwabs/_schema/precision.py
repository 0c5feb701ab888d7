"""The rounding errors that a conforming kernel may make. docs/bounds.md derives the bounds."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from hwabs.dtypes import finfo
from hwabs.protocols import Array


class Precision(NamedTuple):
    """What an op's `bound` needs to know about a dtype."""

    unit: float  # the relative error of one step of arithmetic
    underflow: float  # the most that one step loses by flushing to zero
    extra: float  # the relative error of a 16-bit type's two extra roundings; otherwise 0
    rounding: float  # the relative error of storing a result
    smallest_normal: float  # of a stored result
    relaxed: frozenset[str] = frozenset()  # what the kernel declares, such as "tf32"

    @classmethod
    def of(cls, dtype: Any, relaxed: Collection[str] = ()) -> "Precision":
        stored = finfo(dtype)
        rounding = float(stored.eps) / 2
        # In float64 the reference errs as much as the kernel may.
        unit = 2 * rounding if stored.bits == 64 else 2.0**-24
        underflow = 2.0**-1022 if stored.bits == 64 else 2.0**-126
        extra = 2 * rounding if stored.bits == 16 else 0.0
        return cls(
            unit, underflow, extra, rounding, float(stored.smallest_normal), frozenset(relaxed)
        )

    def arithmetic(self) -> "Precision":
        """The precision of a result that is kept in float32, or float64, to the end."""
        return Precision.of("float32", self.relaxed) if self.extra else self

    def steps(self, count: Any) -> Any:
        """The relative error of `count` steps of arithmetic, compounded."""
        return np.expm1(count * self.unit)

    def stored(self, expected: Array, error: Any) -> Array:
        """The bound on a result that is within `error` of `expected` until it is stored.

        Storing rounds it, and may flush it to zero. NaN and infinity must match exactly.
        """
        size = np.abs(expected)
        bound = error + self.rounding * (size + error + self.smallest_normal)
        return np.where(np.isfinite(expected), np.maximum(bound, self.flushed(size, error)), 0.0)

    def flushed(self, size: Array, error: Any = 0.0) -> Array:
        """The whole of each value that may be computed as a subnormal, and 0 for the others."""
        return np.where(size - error < self.smallest_normal, size, 0.0)
