"""Cases that the suite makes for itself, by resizing an ordinary one to the target's geometry."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hwabs._dispatch.routing import specs_of
from hwabs._schema import sizes
from hwabs._schema.binding import Form, Specs
from hwabs._specs import ArraySpec
from hwabs.conformance._cases.inputs import Axis, Inputs, find_axes
from hwabs.errors import ArgumentError
from hwabs.protocols import Target

Lengths = list[tuple[Axis, int]]


class Resized(NamedTuple):
    name: str
    level: str
    lengths: Lengths


class Resizer:
    """Takes the first array's leading axis for its rows, and its last for their width."""

    def __init__(self, form: Form, inputs: Inputs) -> None:
        self.form, self.inputs = form, inputs
        own = [axis for axis in find_axes(form, inputs) if 0 in axis]
        self.axes = {"rows": own[0], "width": own[-1]} if own else {}

    def around_geometry(self, target: Target) -> Iterator[Resized]:
        dtype = self.inputs.arrays[0].dtype  # type: ignore[union-attr]
        widths = sizes.merged(sizes.lengths(target) + sizes.capacities(target, dtype))
        for name in self.axes:
            found = sizes.row_counts(target) if name == "rows" else widths
            for length, level in sizes.affordable(found, partial(self._elements, name)):
                yield Resized(f"{name}-{length}", level, self._lengths(name, length))

    def around_capacity(self, accepts: Callable[[Specs], bool], level: str) -> Iterator[Resized]:
        """The largest call that the kernel accepts along each axis, and the next one up."""
        for name, axis in self.axes.items():

            def affordable(length: int, name: str = name) -> bool:
                return self._elements(name, length) <= sizes.LIMITS[level]

            def accepted(length: int, name: str = name) -> bool:
                return affordable(length) and accepts(self._specs(self._lengths(name, length)))

            start = self.inputs.length(axis)
            limit = _climb(start, affordable)
            if accepted(max(start, limit - limit % 64)):
                continue
            largest = _climb(start, accepted)
            yield Resized(f"{name}-largest-accepted", level, self._lengths(name, largest))
            yield Resized(f"{name}-first-declined", level, self._lengths(name, largest + 1))

    def _lengths(self, name: str, length: int) -> Lengths:
        rows = self.axes["rows"]
        if self.axes[name] is rows or length < 2000:
            return [(self.axes[name], length)]
        return [(rows, 2), (self.axes[name], length)]

    def _specs(self, lengths: Lengths) -> Specs:
        specs = list(specs_of(self.inputs.arrays))
        for axis, length in lengths:
            for position, dimensions in axis.items():
                spec = specs[position]
                assert spec is not None
                shape = [length if at in dimensions else old for at, old in enumerate(spec.shape)]
                specs[position] = ArraySpec(shape, spec.dtype)
        return tuple(specs)

    def _elements(self, name: str, length: int) -> int:
        """Those of the largest operand, or more than any level allows if the op refuses."""
        try:
            request = self.inputs.request(self.form, self._specs(self._lengths(name, length)))
        except ArgumentError:
            return max(sizes.LIMITS.values()) + 1
        return max(spec.size for spec in (*request.specs, *request.outputs) if spec)


def _climb(length: int, holds: Callable[[int], bool]) -> int:
    """The largest length that holds. Steps of powers of two keep to a kernel's alignment."""
    for power in range(23, -1, -1):
        if holds(length + 2**power):
            length += 2**power
    return length


def resize(inputs: Inputs, lengths: Lengths, rng: Generator) -> Inputs:
    """Draw slices at random. An input that is in order, as offsets are, stays in order."""
    for axis, length in lengths:
        indices = rng.integers(inputs.length(axis), size=length)
        arrays = [(np.asarray(inputs.arrays[p]), d) for p, dims in axis.items() for d in dims]
        if any((np.sort(array, dimension) == array).all() for array, dimension in arrays):
            indices.sort()
        inputs = inputs.take(axis, indices)
    return inputs
