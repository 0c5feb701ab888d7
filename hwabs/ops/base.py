"""A base class that makes an op short to write."""

import inspect
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from hwabs.dtypes import is_float
from hwabs.protocols import Array
from hwabs.specs import ArraySpec


class BaseOp:
    """A subclass gives `name`, `reference`, `outputs` and `cases`, and may give `bound`.

    The signature is the reference's. Several results come as a named tuple if `outputs` gives
    its specs in one. `omitted` and `list_dtype` are optional members of any op.
    """

    name: str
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
        wide = [a.astype(np.float64) if a is not None and is_float(a.dtype) else a for a in arrays]
        results = op.reference(*wide, **attrs)
    return tuple(map(np.asarray, results if isinstance(results, tuple) else (results,)))
