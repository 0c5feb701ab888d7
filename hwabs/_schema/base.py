"""A base class that makes an op short to write."""

import inspect
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from hwabs._specs import ArraySpec
from hwabs.dtypes import is_float
from hwabs.protocols import Array


class BaseOp:
    """A subclass gives `name`, `reference`, `outputs` and `cases`, and may give `bound`.

    The signature is the reference's. Several results come as a named tuple if `outputs` gives
    its specs in one. `omitted` and `list_dtype` are optional members of any op.

    `cases(target, dtype, rng)` gives `Case`s, or a mapping or pairs of a name and the arrays.
    `bound(expected, precision, *arrays, **attrs)` gives the error allowed for each element of each
    result, from the reference's arguments and results and the first float array's `Precision`.
    Unless `covers_geometry` is true, the suite also resizes the first case to fit each target.
    """

    name: str
    covers_geometry = False
    per_row: tuple[str, ...] = ()  # arrays whose shape is the first's without its last axis
    reference: Callable[..., Any]
    outputs: Callable[..., Any]
    cases: Callable[..., Iterable[Any]]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.reference)

    def omitted(self, name: str, first: ArraySpec) -> Array | None:
        """What a kernel gets for an optional array that the caller left out.

        It may be a broadcast view, which costs nothing until a kernel needs it.
        """
        return None

    def list_dtype(self, name: str, first: np.dtype[Any]) -> np.dtype[Any] | None:
        """The dtype for an argument that came as a list. None takes it from the values."""
        return None

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def run_reference(op: Any, *arrays: Array | None, **attrs: Any) -> tuple[Array, ...]:
    """An op's results for inputs of any dtype: always a tuple, computed in float64."""
    with np.errstate(all="ignore"):  # NaN and infinity are results like any other
        results = op.reference(*map(in_float64, arrays), **attrs)
    return tuple(map(np.asarray, as_tuple(results)))


def in_float64(array: Array | None) -> Array | None:
    return array.astype(np.float64) if array is not None and is_float(array.dtype) else array


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)
