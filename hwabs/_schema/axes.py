"""An axis of a call's inputs, and the same inputs with that axis shorter or longer."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from attrs import evolve, frozen

from hwabs._schema.arrays import Integers
from hwabs._schema.declaration import Declaration
from hwabs._schema.inputs import Arrays, Inputs
from hwabs._schema.schema import Schema, Specs, specs_of
from hwabs._specs import ArraySpec
from hwabs.protocols import Array

if TYPE_CHECKING:
    from numpy.random import Generator


class Place(NamedTuple):
    """A dimension of one array, whose length is `scale` times its axis's, plus `extra`."""

    position: int
    dimension: int
    scale: int = 1
    extra: int = 0


@frozen
class Axis:
    """All that changes together when one length does."""

    name: str
    places: tuple[Place, ...]
    attribute: str | None = None  # one whose value is the length
    indices: tuple[int, ...] = ()  # the arrays whose values are positions along it
    offsets: tuple[int, ...] = ()  # those whose values cut it into pieces

    def length(self, inputs: Inputs) -> int:
        """0 if every array that has the axis is omitted."""
        for position, dimension, scale, extra in self.places:
            if (array := inputs.arrays[position]) is not None:
                return int(array.shape[dimension] - extra) // scale
        return int(inputs.attrs.get(self.attribute or "", 0))

    def specs(self, specs: Specs, length: int) -> Specs:
        shapes = [list(spec.shape) if spec else [] for spec in specs]
        for position, dimension, scale, extra in self.places:
            if shape := shapes[position]:
                shape[dimension] = scale * length + extra
        pairs = zip(specs, shapes, strict=True)
        return tuple(spec and ArraySpec(shape, spec.dtype) for spec, shape in pairs)

    def attributes(self, attributes: Mapping[str, Any], length: int) -> Mapping[str, Any]:
        return {**attributes, self.attribute: length} if self.attribute else attributes

    def longer(self, inputs: Inputs, more: int = 1) -> Inputs:
        """The inputs with this axis lengthened, by repeating it from its start."""
        length = self.length(inputs)
        return self.take(inputs, np.arange(length + more) % length)

    def take(self, inputs: Inputs, kept: Array) -> Inputs:
        """These slices. An index follows its slice, or goes to another if that one is dropped."""
        old = self.length(inputs)
        moved = np.arange(old) % max(len(kept), 1)
        moved[kept[::-1]] = np.arange(len(kept))[::-1]
        return self._rebuilt(inputs, kept, lambda inside: moved[inside])

    def resized(self, inputs: Inputs, length: int, rng: "Generator") -> Inputs:
        """Slices drawn at random. An array that is in order stays in order."""
        old = self.length(inputs)
        kept = rng.integers(old, size=length) if old else np.arange(0)
        given = ((inputs.arrays[place.position], place.dimension) for place in self.places)
        if any(array is not None and _is_sorted(array, dimension) for array, dimension in given):
            kept.sort()

        def spread(inside: Array) -> Array:
            moved = ((inside + rng.random(inside.shape)) * length / max(old, 1)).astype(np.int64)
            # The ends keep their meanings: 0 is often padding, and the last row is often missed.
            ends = np.where(inside == inside.max(initial=0), length - 1, moved.clip(1))
            return np.where(inside == 0, 0, ends.clip(0, max(length - 1, 0)))

        return self._rebuilt(inputs, kept, spread)

    def _rebuilt(self, inputs: Inputs, kept: Array, move: Any) -> Inputs:
        old, new = self.length(inputs), len(kept)

        def rebuilt(arrays: Arrays) -> Iterator[Array | None]:
            for position, array in enumerate(arrays):
                if array is not None:
                    array = self._sliced(array, position, kept, old)
                    if position in self.indices:
                        array = _moved_indices(array, old, new, move)
                    if position in self.offsets:
                        array = (array.astype(np.int64) * new // max(old, 1)).astype(array.dtype)
                yield array

        return evolve(
            inputs,
            arrays=tuple(rebuilt(inputs.arrays)),
            attrs=self.attributes(inputs.attrs, new),
            fresh=inputs.fresh and tuple(rebuilt(inputs.fresh)),
        )

    def _sliced(self, array: Array, position: int, kept: Array, old: int) -> Array:
        for _, dimension, scale, extra in (p for p in self.places if p.position == position):
            picks = np.concatenate([kept + part * old for part in range(scale)])
            picks = np.append(picks, scale * old + np.arange(extra)).astype(np.intp)
            if array.dtype.kind in "iu" and len(picks) > 1 and _is_sorted(array, dimension):
                picks[[0, -1]] = 0, array.shape[dimension] - 1  # offsets keep their ends
            array = np.take(array, picks, dimension)
        return array


def _is_sorted(array: Array, dimension: int) -> bool:
    return array.shape[dimension] > 2 and bool((np.sort(array, dimension) == array).all())


def _moved_indices(indices: Array, old: int, new: int, move: Any) -> Array:
    """Those inside the axis stay inside it, and the others outside, as far as the dtype reaches."""
    inside = (indices >= 0) & (indices < old)
    past = (indices >= old) & (indices < max(old + 2, new))
    moved, highest = indices.copy(), np.iinfo(indices.dtype).max
    moved[inside] = np.minimum(move(indices[inside].astype(np.int64)), min(highest, 2**62))
    moved[past] = np.minimum(indices[past].astype(np.int64) + (new - old), min(highest, 2**62))
    if indices.ndim == 1 and _is_sorted(indices, 0):
        moved.sort()
    return moved


def axes_in(declaration: Declaration, schema: Schema, inputs: Inputs) -> list[Axis]:
    """The axes that the inputs have, in the order in which their arrays meet them."""
    attributes = {**schema.defaults, **inputs.attrs}
    found = declaration.match(specs_of(inputs.arrays), attributes)
    places: dict[str, list[Place]] = {}
    for name, dims in found.dims.items():
        for dimension, (axis, extra, scale) in enumerate(dims):
            if axis is not None:
                place = Place(schema.arrays.index(name), dimension, scale, extra)
                places.setdefault(axis, []).append(place)
    integers = {
        position: array
        for position, array in enumerate(declaration.arrays.values())
        if isinstance(array, Integers) and array.indexes in found.lengths
    }
    for array in integers.values():
        places.setdefault(str(array.indexes), [])
    return [
        Axis(
            name,
            tuple(own),
            name if name in attributes else None,
            tuple(at for at, a in integers.items() if a.indexes == name and not a.offsets),
            tuple(at for at, a in integers.items() if a.indexes == name and a.offsets),
        )
        for name, own in places.items()
    ]
