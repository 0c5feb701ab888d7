"""A base class that makes an op short to write."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from hwabs._schema.schema import Schema
from hwabs._specs import ArraySpec
from hwabs.protocols import Array

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _default(method: _Method) -> _Method:
    vars(method)["is_default"] = True
    return method


class BaseOp:
    """A subclass gives `name`, `arrays`, `results`, `reference` and `cases`.

    `arrays` maps each array's name to its shape, such as "[..., m, k]", or to a `Floats` or an
    `Integers`. `results` is one more of those, or a tuple or named tuple of them. The signature
    is the reference's. docs/backends.md lists the optional members.
    """

    name: str
    arrays: Mapping[str, Any]
    results: Any
    usual_sizes: Mapping[str, int | tuple[int, ...]]
    covers_geometry = False
    per_row: tuple[str, ...] = ()
    reference: Callable[..., Any]
    cases: Callable[..., Iterable[Any]]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.reference)

    @_default
    def outputs(self, *specs: Any, **attributes: Any) -> Any:
        """The results' specs. Override it where `results` cannot express their shapes."""
        schema = Schema.of(self, plugin="")
        call = schema.check(*schema.bind(specs, attributes))
        return call.pack(call.outputs)

    @_default
    def omitted(self, name: str, first: ArraySpec) -> Array | None:
        """What a kernel gets for an optional array that the caller left out."""
        return None

    @_default
    def list_dtype(self, name: str, first: np.dtype[Any]) -> np.dtype[Any] | None:
        """The dtype for an argument that came as a list. None takes it from the values."""
        return None

    def __repr__(self) -> str:
        return f"<op {self.name}>"
