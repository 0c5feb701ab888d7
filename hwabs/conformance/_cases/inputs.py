"""The inputs of one case, and the axes along which they can be resized."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
from attrs import evolve, frozen

from hwabs._dispatch.routing import specs_of
from hwabs._schema.base import run_reference
from hwabs._schema.binding import Form, Request, Specs
from hwabs._specs import ArraySpec
from hwabs.dtypes import is_float, name_of
from hwabs.protocols import Array

Arrays = tuple[Array | None, ...]
Axis = Mapping[int, tuple[int, ...]]  # by array, the dimensions that must have one length


@frozen(eq=False)
class Inputs:
    arrays: Arrays
    attrs: Mapping[str, Any]
    layout: str = "contiguous"
    fresh: Arrays | None = None  # other values for a later call, in the same shapes

    def request(self, form: Form, specs: Specs | None = None) -> Request:
        """The call, checked by its op."""
        return form.check(*form.bind(specs or specs_of(self.arrays), self.attrs))

    def length(self, axis: Axis) -> int:
        position, (dimension, *_) = next(iter(axis.items()))
        return int(np.shape(self.arrays[position])[dimension])  # type: ignore[arg-type]

    def take(self, axis: Axis, indices: Array) -> "Inputs":
        def taken(arrays: Arrays) -> Iterator[Array | None]:
            for position, array in enumerate(arrays):
                for dimension in axis.get(position, ()):
                    array = np.take(array, indices, dimension)  # type: ignore[arg-type]
                yield array

        fresh = self.fresh and tuple(taken(self.fresh))
        return evolve(self, arrays=tuple(taken(self.arrays)), fresh=fresh)


def first_float(arrays: Iterable[Array | ArraySpec | None]) -> str | None:
    """The dtype of the first float array, which is the dtype that a case is filed under."""
    return next((name_of(a.dtype) for a in arrays if a is not None and is_float(a.dtype)), None)


def reference_arguments(request: Request, arrays: Arrays) -> Arrays:
    """The arrays with the omitted ones filled in, as a kernel gets them."""
    return tuple(request.fillers.get(position, array) for position, array in enumerate(arrays))


def is_valid(form: Form, inputs: Inputs) -> bool:
    """Whether the op takes these inputs. An op's checks may be lax, so its reference is tried."""
    try:
        request = inputs.request(form)
        arrays = reference_arguments(request, inputs.arrays)
        results = run_reference(form.op, *arrays, **request.attributes)
    except Exception:
        return False
    return [result.shape for result in results] == [spec.shape for spec in request.outputs]


def find_axes(form: Form, inputs: Inputs) -> list[Axis]:
    """The axes longer than 1. Dimensions of one length go together wherever the op allows."""
    free = [
        (position, dimension, length)
        for position, array in enumerate(inputs.arrays)
        for dimension, length in enumerate(() if array is None else array.shape)
        if length > 1
    ]
    axes: list[Axis] = []
    while free:
        first = free.pop(0)
        length = first[2]
        alike = [other for other in free if other[2] == length][:6]
        longer = np.arange(length + 1) % length
        for others in (c for n in range(len(alike), -1, -1) for c in combinations(alike, n)):
            members = (first, *others)
            axis = {p: tuple(d for q, d, _ in members if q == p) for p, _, _ in members}
            if is_valid(form, inputs.take(axis, longer)):
                axes.append(axis)
                free = [other for other in free if other not in others]
                break
    return axes
