"""Carrying an error through the reference's own operations."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from hwabs._schema.inputs import Arrays
from hwabs._schema.reference import as_tuple, widened
from hwabs.conformance._bounds import elementwise, movements, reductions  # noqa: F401
from hwabs.conformance._bounds.arithmetic import Arithmetic
from hwabs.conformance._bounds.bounded import ARITHMETIC, Bounded, Untraceable, bounded
from hwabs.dtypes import is_inexact
from hwabs.protocols import Array


def traced_errors(
    op: Any, arrays: Arrays, attributes: Mapping[str, Any], values: Sequence[Array], by: Arithmetic
) -> list[Array]:
    """The error of each result. It raises if the reference does what no rule covers."""
    token = ARITHMETIC.set(by)
    try:
        given = [None if array is None else Bounded(array.copy()) for array in arrays]
        results = as_tuple(_traceable(op)(*given, **attributes))
        if by.half:  # the other source of error has checked the values
            return [bounded(result).error for result in results]
        return [_error_of(*pair) for pair in zip(results, values, strict=True)]
    finally:
        ARITHMETIC.reset(token)


def _traceable(op: Any) -> Any:
    """The reference, as a function of bounded arrays."""
    if not hasattr(op, "framework_reference"):
        return op.reference
    framework, function = op.framework_reference
    if framework == "numpy":
        return function
    return partial(import_module(f"{__package__}.through_{framework}").traced, function)


def _error_of(result: Any, value: Array) -> Array:
    """A trace that went astray, as through an alias that was not seen, has other values."""
    if not isinstance(result, Bounded) and is_inexact(value.dtype):
        raise Untraceable("the result was computed elsewhere")
    found = bounded(result)
    traced, slack = widened(found.value), found.error + 1e-6 * found.magnitude.max(initial=0)
    same = (traced == value) | np.isnan(value) | (np.abs(traced * 1.0 - value) <= slack)
    if found.shape != value.shape or not same.all():
        raise Untraceable("the traced values are not the reference's")
    return found.error
