"""What an op's results should be, and how far from that each element may lie."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from hwabs._schema.inputs import Arrays, first_float, reference_arguments
from hwabs._schema.precision import Precision
from hwabs._schema.reference import as_tuple, in_float64, widened
from hwabs._schema.schema import CallSpec
from hwabs.conformance._bounds.default import default_bounds
from hwabs.dtypes import is_inexact
from hwabs.errors import PluginError
from hwabs.protocols import Array


class Expectation(NamedTuple):
    values: Array  # in float64 or complex128, or in the result's own integer type
    allowed: Array


def expect(call: CallSpec, arrays: Arrays, relaxed: Collection[str] = ()) -> list[Expectation]:
    """One for each result."""
    op, attrs, arrays = call.schema.op, call.attributes, reference_arguments(call, arrays)
    wide = tuple(map(in_float64, arrays))
    with np.errstate(all="ignore"):
        results = op.reference(*wide, **attrs)
        values = [widened(np.asarray(result)) for result in as_tuple(results)]
        shapes, promised = [v.shape for v in values], [spec.shape for spec in call.outputs]
        if shapes != promised:
            raise PluginError(f"its reference gives shapes {shapes}, but outputs gives {promised}")
        if bound := getattr(op, "bound", None):
            specs = [spec for spec in (*call.specs, *call.outputs) if spec]
            inexact = (spec.dtype for spec in specs if is_inexact(spec.dtype))
            precision = Precision.of(first_float(specs) or next(inexact, "float64"), relaxed)
            allowed = as_tuple(bound(results, precision, *wide, **attrs))
        else:
            # The reference may have changed its arguments in place.
            allowed = tuple(default_bounds(call, tuple(map(in_float64, arrays)), values, relaxed))
        values = [_as_exact(v, spec.dtype) for v, spec in zip(values, call.outputs, strict=True)]
    allowed *= len(values) if len(allowed) == 1 else 1
    return [
        Expectation(value, np.broadcast_to(bound, value.shape))
        for value, bound in zip(values, allowed, strict=True)
    ]


def _as_exact(value: Array, dtype: np.dtype[Any]) -> Array:
    """Integers are held in the result's own type, since float64 lacks bits for the largest."""
    if is_inexact(dtype):
        return value.astype(np.complex128 if dtype.kind == "c" else np.float64, copy=False)
    return value.astype(dtype)
