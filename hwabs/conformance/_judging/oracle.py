"""What an op's results should be, and how far from that each element may lie."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from hwabs._schema.inputs import Arrays, first_float, reference_arguments
from hwabs._schema.precision import Precision
from hwabs._schema.reference import as_tuple, in_float64, run_reference
from hwabs._schema.schema import CallSpec
from hwabs.dtypes import is_float
from hwabs.errors import PluginError
from hwabs.protocols import Array


class Expectation(NamedTuple):
    values: Array
    allowed: Array


def expect(call: CallSpec, arrays: Arrays, relaxed: Collection[str] = ()) -> list[Expectation]:
    """One for each result."""
    op, attrs, arrays = call.schema.op, call.attributes, reference_arguments(call, arrays)
    wide = tuple(map(in_float64, arrays))
    with np.errstate(all="ignore"):
        results = op.reference(*wide, **attrs)
        values = [np.asarray(result, np.float64) for result in as_tuple(results)]
        shapes, promised = [v.shape for v in values], [spec.shape for spec in call.outputs]
        if shapes != promised:
            raise PluginError(f"its reference gives shapes {shapes}, but outputs gives {promised}")
        if bound := getattr(op, "bound", None):
            precision = Precision.of(first_float((*call.specs, *call.outputs)) or "float64")
            allowed = as_tuple(bound(results, precision, *wide, **attrs))
        else:
            allowed = tuple(_default_bounds(call, wide, values))
    allowed *= len(values) if len(allowed) == 1 else 1
    return [
        Expectation(value, np.broadcast_to(bound, value.shape))
        for value, bound in zip(values, allowed, strict=True)
    ]


def _default_bounds(call: CallSpec, arrays: Arrays, values: list[Array]) -> Iterator[Any]:
    """A sum along the longest axis, of terms as large as the row's results or as they move."""
    longest = max(max(spec.shape, default=1) for spec in call.specs if spec)
    moves = _sensitivities(call, arrays, values)
    for spec, value, move in zip(call.outputs, values, moves, strict=True):
        if not is_float(spec.dtype):
            yield 0.0
            continue
        precision = Precision.of(spec.dtype)
        size = np.where(np.isfinite(value), np.abs(value), 0.0)
        size = size.max(axis=-1, keepdims=True, initial=0) if size.ndim else size
        # The 16-bit roundings fall on results, so a cancellation in the inputs does not grow them.
        error = precision.steps(longest + 16) * np.maximum(size, move) + precision.extra * size
        yield precision.stored(value, error)


def _sensitivities(call: CallSpec, arrays: Arrays, values: list[Array]) -> list[Array]:
    """How far each result moves for each part by which the inputs do, at most, in a few tries."""
    rng, nudge = np.random.default_rng(0), 2.0**-30
    moves = [np.zeros(value.shape) for value in values]
    for _ in range(4):
        nudged = [
            a * (1 + nudge * rng.normal(size=a.shape)) if a is not None and is_float(a.dtype) else a
            for a in arrays
        ]
        results = run_reference(call.schema.op, *nudged, **call.attributes)
        for move, result, value in zip(moves, results, values, strict=True):
            change = np.abs(result - value) / nudge
            # A change this large is a jump, as at a comparison's threshold, and no rounding.
            np.maximum(
                move, np.where(change < 2.0**26 * np.abs(value).clip(1), change, 0), out=move
            )
    return moves
