"""Running an op's reference."""

from typing import Any

import numpy as np

from hwabs.dtypes import is_inexact
from hwabs.protocols import Array


def run_reference(op: Any, *arrays: Array | None, **attrs: Any) -> tuple[Array, ...]:
    """An op's results for inputs of any dtype: always a tuple, computed in float64."""
    with np.errstate(all="ignore"):  # NaN and infinity are results like any other
        results = op.reference(*map(in_float64, arrays), **attrs)
    return tuple(map(np.asarray, as_tuple(results)))


def in_float64(array: Array | None) -> Array | None:
    return None if array is None else widened(array)


def widened(array: Array) -> Array:
    """A copy, in float64 or complex128 unless it holds integers."""
    if not is_inexact(array.dtype):
        return array.copy()
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)
