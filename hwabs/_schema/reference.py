"""Running an op's reference."""

from typing import Any

import numpy as np

from hwabs.dtypes import is_float
from hwabs.protocols import Array


def run_reference(op: Any, *arrays: Array | None, **attrs: Any) -> tuple[Array, ...]:
    """An op's results for inputs of any dtype: always a tuple, computed in float64."""
    with np.errstate(all="ignore"):  # NaN and infinity are results like any other
        results = op.reference(*map(in_float64, arrays), **attrs)
    return tuple(map(np.asarray, as_tuple(results)))


def in_float64(array: Array | None) -> Array | None:
    return array.astype(np.float64) if array is not None and is_float(array.dtype) else array


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)
