"""A plugin's op whose result has any dtype."""

import numpy as np

import hwabs
from tests.tiny import plugin


def register_cast():
    """Register `cast(x, *, to)`, and give the list of the arrays that its kernel is handed."""
    seen = []

    class Cast(hwabs.BaseOp):
        name = "cast"

        def outputs(self, x, *, to):
            return hwabs.ArraySpec(x.shape, np.dtype(to))

        def reference(self, x, *, to):
            return x

        def cases(self, target, dtype, rng):
            return []

    def cast(target, x, *, to, out):
        seen.append(x.copy())
        out[...] = x.astype(np.complex64 if x.dtype.kind == "c" else np.float32)

    dtypes = ["float32", "complex64", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"]
    kernel = hwabs.Kernel("cast", cast, targets=["cpu"], dtypes=dtypes)
    hwabs.register(plugin(ops=[Cast()], kernels=[kernel]), "casting")
    return seen
