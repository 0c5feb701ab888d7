"""segsum: the decay matrix of state-space models such as Mamba-2."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hwabs._schema.base import BaseOp
from hwabs._schema.case import Case
from hwabs._schema.checks import check_dtype, check_rank
from hwabs._schema.precision import Precision
from hwabs._specs import ArraySpec
from hwabs.protocols import Array, Target


def _segment_sums(x: Array) -> Array:
    """x[j+1] + ... + x[i] at [..., i, j] below the diagonal, and 0 elsewhere."""
    below = np.tri(x.shape[-1], k=-1, dtype=bool)
    return np.where(below, x[..., None], 0.0).cumsum(axis=-2)


class Segsum(BaseOp):
    """exp(x[j+1] + ... + x[i]) below the diagonal, 1 on it and 0 above."""

    name = "segsum"
    covers_geometry = True

    def reference(self, x: Array) -> Array:
        return np.tril(np.exp(_segment_sums(x)))

    def outputs(self, x: ArraySpec) -> ArraySpec:
        check_dtype("x", x)
        check_rank("x", x, 1, "[..., T]")
        return ArraySpec((*x.shape, x.shape[-1]), x.dtype)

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
        from hwabs.ops._segsum import cases as segsum

        return segsum.cases(target, dtype)
