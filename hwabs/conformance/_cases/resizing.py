"""Naming a case's axes, and finding the largest call along each that a kernel accepts."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from numpy.random import Generator

from hwabs._schema import sizes
from hwabs._schema.axes import Axis
from hwabs._schema.inference import axes_of
from hwabs._schema.inputs import Inputs
from hwabs._schema.schema import Schema, Specs, specs_of
from hwabs._schema.shapes import BATCH
from hwabs.errors import ArgumentError

Lengths = list[tuple[Axis, int]]
Accepts = Callable[[Specs, Mapping[str, Any]], bool]


class Resized(NamedTuple):
    name: str
    lengths: Lengths


class Resizer:
    def __init__(self, schema: Schema, inputs: Inputs) -> None:
        self.schema, self.inputs = schema, inputs
        axes = [axis for axis in axes_of(schema, inputs) if axis.length(inputs) > 0]
        self.axes = dict(zip(_names(schema, axes), axes, strict=True))
        self.outermost = axes[0] if axes else None

    def around_capacity(self, accepts: Accepts, level: str) -> Iterator[Resized]:
        """The largest call that the kernel accepts along each axis, and the next one up."""
        for name, axis in self.axes.items():

            def affordable(length: int, axis: Axis = axis) -> bool:
                return self._elements(axis, length) <= sizes.LIMITS[level]

            def accepted(length: int, axis: Axis = axis) -> bool:
                return affordable(length, axis) and accepts(*self._call(axis, length))

            start = axis.length(self.inputs)
            limit = _climb(start, affordable)
            if accepted(max(start, limit - limit % 64)):
                continue
            largest = _climb(start, accepted)
            yield Resized(f"{name}-largest-accepted", self._lengths(axis, largest))
            yield Resized(f"{name}-first-declined", self._lengths(axis, largest + 1))

    def _lengths(self, axis: Axis, length: int) -> Lengths:
        if self.outermost is None or axis is self.outermost or length < 2000:
            return [(axis, length)]
        return [(self.outermost, 2), (axis, length)]

    def _call(self, axis: Axis, length: int) -> tuple[Specs, Mapping[str, Any]]:
        return resized_call(self.inputs, self._lengths(axis, length))

    def _elements(self, axis: Axis, length: int) -> int:
        """Those of the largest operand, or more than any level allows if the op refuses."""
        try:
            call = self.schema.check(*self.schema.bind(*self._call(axis, length)))
        except ArgumentError:
            return max(sizes.LIMITS.values()) + 1
        return max(spec.size for spec in (*call.specs, *call.outputs) if spec)


def _names(schema: Schema, axes: list[Axis]) -> list[str]:
    """What case names call each axis. Unless the op names them, two are "rows" and "width"."""
    names = [axis.name.replace(f"{BATCH}0", "batch").replace(BATCH, "batch") for axis in axes]
    if schema.declaration is None or getattr(schema.op, "covers_geometry", False):
        first = [at for at, axis in enumerate(axes) if any(p.position == 0 for p in axis.places)]
        for at, name in zip((*first[-1:], *first[:1]), ("width", "rows"), strict=False):
            names[at] = name
    return names


def _climb(length: int, holds: Callable[[int], bool]) -> int:
    """The largest length that holds. Steps of powers of two keep to a kernel's alignment."""
    for power in range(23, -1, -1):
        if holds(length + 2**power):
            length += 2**power
    return length


def resized_call(inputs: Inputs, lengths: Lengths) -> tuple[Specs, Mapping[str, Any]]:
    specs, attributes = specs_of(inputs.arrays), inputs.attrs
    for axis, length in lengths:
        specs, attributes = axis.specs(specs, length), axis.attributes(attributes, length)
    return specs, attributes


def resize(inputs: Inputs, lengths: Lengths, rng: Generator) -> Inputs:
    for axis, length in lengths:
        inputs = axis.resized(inputs, length, rng)
    return inputs
