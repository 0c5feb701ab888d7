"""Working out the axes of an op that does not describe its arrays, from one of its cases.

Each guess is put to the op's own `outputs` and `reference`, on the case with some lengths changed.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import combinations
from typing import NamedTuple

import numpy as np
from attrs import evolve

from hwabs._schema.arrays import SAME, Described, Floats, Integers
from hwabs._schema.axes import Axis, Place, axes_in
from hwabs._schema.declaration import Declaration
from hwabs._schema.inputs import Inputs, first_float, is_valid
from hwabs._schema.schema import Schema, specs_of
from hwabs._schema.shapes import BATCH, Dim
from hwabs.dtypes import FLOATS, name_of
from hwabs.protocols import Array

_MOST_ALIKE, _MOST_RELATED = 8, 6  # dimensions that are tried in every combination
_LONGEST_TRIED = 1 << 24


class _Length(NamedTuple):
    """That of one dimension, or the value of an integer attribute."""

    size: int
    position: int = -1
    dimension: int = -1
    attribute: str | None = None


_Guess = tuple[Sequence[_Length], Axis]


def declaration_for(schema: Schema, inputs: Inputs) -> Declaration:
    """The op's own description of its arrays, or the one that these inputs suggest."""
    if schema.declaration:
        return schema.declaration
    with _checked_attention():
        return _Inference(schema, inputs).declaration()


def _checked_attention() -> AbstractContextManager[object]:
    """PyTorch's fused attention takes more keys than values, and then reads past their end."""
    if "torch" not in sys.modules:
        return nullcontext()
    from torch.nn.attention import SDPBackend, sdpa_kernel

    context: AbstractContextManager[object] = sdpa_kernel(SDPBackend.MATH)
    return context


def axes_of(schema: Schema, inputs: Inputs) -> list[Axis]:
    return axes_in(declaration_for(schema, inputs), schema, inputs)


class _Inference:
    def __init__(self, schema: Schema, inputs: Inputs) -> None:
        self.schema = schema
        self.attributes = {**schema.defaults, **inputs.attrs}
        self.inputs = Inputs(inputs.arrays, self.attributes)
        self.arrays = {at: array for at, array in enumerate(inputs.arrays) if array is not None}

    def declaration(self) -> Declaration:
        axes = list(self._axes())
        offsets = {position for axis in axes for position in axis.offsets}
        for at, axis in enumerate(axes):
            if all(place.position in offsets for place in axis.places):  # one more than the pieces
                axes[at] = evolve(axis, places=tuple(p._replace(extra=1) for p in axis.places))
        if axes and self._is_batch(axes[0]):
            axes[0] = evolve(axes[0], name=BATCH)
        arrays = {
            name: self._describe(position, axes) for position, name in enumerate(self.schema.arrays)
        }
        found = Declaration(arrays).match(specs_of(self.inputs.arrays), self.attributes)
        return Declaration(arrays, usual_sizes=found.lengths)

    def _axes(self) -> Iterator[Axis]:
        free = [
            _Length(size, position, dimension)
            for position, array in self.arrays.items()
            for dimension, size in enumerate(array.shape)
            if size > 1
        ]
        counts = [
            _Length(value, attribute=name)
            for name, value in self.attributes.items()
            if type(value) is int and value > 1
        ]
        if (batch := self._batch_of_one()) and self._can_vary(batch):
            yield batch
        # Lengths that are equal come first, and then those in step with each other, as n and 2n.
        for guesses in (self._equal_groups, self._related_groups):
            for first in list(free):
                if first not in free:
                    continue
                others = [other for other in (*free, *counts) if other != first]
                for members, axis in guesses(first, others):
                    if self._can_vary(axis):
                        free = [other for other in free if other not in members]
                        counts = [other for other in counts if other not in members]
                        yield axis
                        break

    def _batch_of_one(self) -> Axis | None:
        """Any other length of 1 may be there to broadcast, and so is left as it is."""
        rank = max(array.ndim for array in self.arrays.values())
        members = [_Length(1, at, 0) for at, a in self.arrays.items() if a.shape[:1] == (1,)]
        is_batch = rank > 1 and all(len(a) == 1 for a in self.arrays.values() if a.ndim == rank)
        return self._axis(members, 1, by_scale=True) if is_batch else None

    def _equal_groups(self, first: _Length, others: list[_Length]) -> Iterator[_Guess]:
        alike = [other for other in others if other.size == first.size][:_MOST_ALIKE]
        for members in _groups(first, alike):
            yield members, self._axis(members, first.size, by_scale=True)

    def _related_groups(self, first: _Length, others: list[_Length]) -> Iterator[_Guess]:
        for members in _groups(first, [o for o in others if not o.attribute][:_MOST_RELATED]):
            sizes = [member.size for member in members]
            if max(sizes) - min(sizes) == 1:
                yield members, self._axis(members, min(sizes), by_scale=False)
            common = math.gcd(*sizes)
            for step in (n for n in range(1, min(common, 65)) if common % n == 0):
                yield members, self._axis(members, common // step, by_scale=True)

    def _axis(self, members: Sequence[_Length], length: int, *, by_scale: bool) -> Axis:
        places = tuple(
            Place(at, dimension, *((size // length, 0) if by_scale else (1, size - length)))
            for size, at, dimension, attribute in members
            if attribute is None
        )
        attribute = next((member.attribute for member in members if member.attribute), None)
        name = f"{self.schema.arrays[places[0].position]}_{places[0].dimension}"
        own = {place.position for place in places}
        offsets = (at for at, a in self.arrays.items() if at not in own and _cuts(a, length))
        return Axis(attribute or name, places, attribute, offsets=tuple(offsets))

    def _can_vary(self, axis: Axis) -> bool:
        """A lax reference may ignore the end of a longer array, so a shorter one is tried too."""
        length = axis.length(self.inputs)
        if any(
            p.scale % 2 and has_equal_halves(self.arrays[p.position], p[1]) for p in axis.places
        ):
            return False
        if not self._takes(axis.longer(self.inputs)):
            return False
        shorter = axis.take(self.inputs, np.arange(max(length - 1, 1)))
        # What stands in the way may be an index that is now too large, or a count such as top-k's.
        integers = [at for at, array in self.arrays.items() if array.dtype.kind in "iu"]
        zeroings = [[], *([at] for at in integers), integers]
        is_least = length in self.attributes.values() and not axis.attribute
        return is_least or any(self._takes(_filled(shorter, some, 0)) for some in zeroings)

    def _takes(self, inputs: Inputs) -> bool:
        return is_valid(self.schema, inputs)

    def _is_batch(self, axis: Axis) -> bool:
        """Whether the axis leads every array that has it, and the op takes another before it."""
        leading = {place.position for place in axis.places if place[1:] == (0, 1, 0)}
        if axis.attribute or axis.offsets or len(leading) < len(axis.places):
            return False
        arrays = self.inputs.arrays
        stacked = [np.stack([a] * 3) if at in leading else a for at, a in enumerate(arrays)]  # type: ignore[list-item]
        return self._takes(evolve(self.inputs, arrays=tuple(stacked)))

    def _describe(self, position: int, axes: list[Axis]) -> Described:
        if (array := self.arrays.get(position)) is None:
            return Floats(f"[omitted_{position}]")
        dims = [Dim(None, size) for size in array.shape]
        for axis in axes:
            for place in (place for place in axis.places if place.position == position):
                dims[place.dimension] = Dim(axis.name, place.extra, place.scale)
        shape, dtype = f"[{', '.join(map(str, dims))}]", name_of(array.dtype)
        if array.dtype.kind not in "iub":
            is_leading = dtype == first_float(self.inputs.arrays)
            return Floats(
                shape, dtypes=[SAME if is_leading else dtype, *FLOATS], usual_range=_range(array)
            )
        own = Integers(shape, dtypes=[dtype, *Integers(shape).dtypes], usual_range=_range(array))
        if dtype == "bool" or not array.size:
            return own
        others = [axis for axis in axes if axis.name != BATCH]
        for axis in others:
            if position in axis.offsets:
                return evolve(own, indexes=axis.name, offsets=True)
        indexed = self._indexed_axis(position, others)
        return evolve(own, indexes=indexed.name) if indexed else own

    def _indexed_axis(self, position: int, axes: list[Axis]) -> Axis | None:
        """The axis whose length is the first value that the op refuses, or else the likeliest."""
        values = self.arrays[position]
        if values.itemsize == 1 and np.ptp(values.astype(int)) > 100:  # quantized values
            return None
        holding = [axis for axis in axes if values.max() <= axis.length(self.inputs)]
        counts = [Axis(name, (), name) for name, n in self.attributes.items() if type(n) is int]
        for axis in (*holding, *counts):
            length = axis.length(self.inputs)
            if max(values.max(), 0) < length <= min(np.iinfo(values.dtype).max, _LONGEST_TRIED):
                inputs = _filled(self.inputs, [position], length)
                if not self._takes(inputs) and self._takes(axis.longer(inputs)):
                    return axis
        # The reference masks or clips them. They would lie mostly in the range of their axis.
        foreign = [a for a in holding if all(place.position != position for place in a.places)]
        is_mostly_positive = 2 * np.count_nonzero(values >= 0) > values.size + values.size // 2
        if foreign and is_mostly_positive and values.max() > 1:
            return min(foreign, key=lambda axis: axis.length(self.inputs))
        return None


def has_equal_halves(array: Array, dimension: int) -> bool:
    """As a rotary table has. A kernel may then read only one of them."""
    if array.shape[dimension] % 2 or array.size < 8 or (array == array.flat[0]).all():
        return False
    first, second = np.split(array, 2, dimension)
    return np.array_equal(first, second) and array.dtype.kind not in "iub"


def _cuts(array: Array, length: int) -> bool:
    """Whether it could hold offsets into an axis of this length."""
    is_integer_list = array.dtype.kind in "iu" and array.ndim == 1 and len(array) > 2
    ends = is_integer_list and (array[0], array[-1]) == (0, length)
    return ends and bool((np.sort(array) == array).all())


def _filled(inputs: Inputs, positions: list[int], value: int) -> Inputs:
    arrays = (
        np.full_like(a, value) if at in positions else a for at, a in enumerate(inputs.arrays)
    )
    return evolve(inputs, arrays=tuple(arrays))


def _groups(first: _Length, others: list[_Length]) -> Iterator[tuple[_Length, ...]]:
    """The smallest first, so that a square example does not make every case square."""
    for count in range(len(others) + 1):
        for chosen in combinations(others, count):
            if sum(member.attribute is not None for member in chosen) < 2:
                yield first, *chosen


def _range(array: Array) -> tuple[float, float]:
    values = np.real(array).astype(np.float64)
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
