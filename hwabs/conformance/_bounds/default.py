"""The default bound: traced through the reference where that is possible, and otherwise probed."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from hwabs._schema.inputs import Arrays
from hwabs._schema.precision import Precision
from hwabs._schema.schema import CallSpec
from hwabs.conformance._bounds.arithmetic import sources_of_error
from hwabs.conformance._bounds.bounded import magnitude
from hwabs.conformance._bounds.probing import Probe
from hwabs.conformance._bounds.tracing import traced_errors
from hwabs.dtypes import is_inexact
from hwabs.protocols import Array


def default_bounds(
    call: CallSpec, arrays: Arrays, values: Sequence[Array], relaxed: Collection[str]
) -> list[Array]:
    """For each result, the error allowed. `values` are the reference's results for `arrays`."""
    op, dtypes = call.schema.op, [spec.dtype for spec in (*call.specs, *call.outputs) if spec]
    if not any(map(is_inexact, dtypes)):
        return [np.zeros(()) for _ in values]
    sources = partial(sources_of_error, dtypes, relaxed)
    try:
        errors = [traced_errors(op, arrays, call.attributes, values, by) for by in sources()]
    except Exception:  # the reference ran on plain arrays, so the tracing is the cause
        probe = Probe(op, call.attributes, arrays, values)
        errors = [probe.errors(by) for by in sources()]
    bounds = []
    for spec, value, parts in zip(call.outputs, values, zip(*errors, strict=True), strict=True):
        error = sum(parts, np.zeros(()))
        if is_inexact(spec.dtype):
            precision = Precision.of(spec.dtype)
            bounds.append(precision.stored(value, error + precision.extra * magnitude(value)))
        else:
            bounds.append(np.floor(error))
    return bounds
