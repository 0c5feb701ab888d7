"""segsum: the decay matrix of state-space models such as Mamba-2."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hwabs._dispatch.current_target import TargetLike
from hwabs._dispatch.dispatcher import call
from hwabs._schema.arrays import Floats
from hwabs._schema.base import BaseOp
from hwabs._schema.case import Case
from hwabs._schema.precision import Precision
from hwabs.protocols import Array, ArrayLike, Target


def _segment_sums(x: Array) -> Array:
    """x[j+1] + ... + x[i] at [..., i, j] below the diagonal, and 0 elsewhere."""
    below = np.tri(x.shape[-1], k=-1, dtype=bool)
    return np.where(below, x[..., None], 0.0).cumsum(axis=-2)


class Segsum(BaseOp):
    """exp(x[j+1] + ... + x[i]) below the diagonal, 1 on it and 0 above."""

    name = "segsum"
    arrays = {"x": Floats("[..., T]", usual_range=(-0.1, 0))}
    results = "[..., T, T]"
    usual_sizes = {"...": 48, "T": 256}
    covers_geometry = True

    def reference(self, x: Array) -> Array:
        return np.tril(np.exp(_segment_sums(x)))

    def bound(self, expected: Array, precision: Precision, x: Array) -> Array:
        sums = _segment_sums(x)
        terms = np.subtract.outer(np.arange(x.shape[-1]), np.arange(x.shape[-1]))
        # In any order, no partial sum passes the total of the positive or of the negative terms.
        partial = (_segment_sums(np.abs(x)) + np.abs(sums)) / 2
        # The two extra roundings fall on a sum or on the exponential, whichever costs more.
        drift = precision.steps(terms + 1) * partial + precision.extra * np.maximum(partial, 1)
        drift += 12 * precision.unit  # exp's 4 ulp, and a product of blocks
        bound = precision.stored(expected, np.exp(sums + drift) - expected)
        return np.where((terms > 0) & np.isfinite(sums), bound, 0.0)

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._segsum.cases import cases

        return cases(target, dtype)


def segsum(
    x: ArrayLike, *, target: TargetLike | None = None, out: ArrayLike | None = None
) -> ArrayLike:
    """The exponential is included, unlike in Mamba-2's `segsum`: do not apply `exp` again.

    For x of shape `[..., T]`, element `[..., i, j]` of the result is `exp(x[j+1] + ... + x[i])`
    below the diagonal, 1 on it and 0 above it.
    """
    return call("hwabs.segsum", (x,), (), target, out)
