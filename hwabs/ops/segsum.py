"""segsum: the decay matrix of state-space models such as Mamba-2."""

import numpy as np

from hwabs.ops.base import BaseOp
from hwabs.ops.checks import check_dtype, check_rank
from hwabs.protocols import Array
from hwabs.specs import ArraySpec


class Segsum(BaseOp):
    """exp(x[j+1] + ... + x[i]) below the diagonal, 1 on it and 0 above."""

    name = "segsum"

    def reference(self, x: Array) -> Array:
        length = x.shape[-1]
        y = np.zeros((*x.shape, length))
        sums = np.zeros(x.shape)  # in row i, sums[j] is x[j+1] + ... + x[i]
        for i in range(length):
            sums[..., :i] += x[..., i, None]
            y[..., i, : i + 1] = np.exp(sums[..., : i + 1])
        return y

    def outputs(self, x: ArraySpec) -> ArraySpec:
        check_dtype("x", x)
        check_rank("x", x, 1, "[..., T]")
        return ArraySpec((*x.shape, x.shape[-1]), x.dtype)
