"""An example in other lengths: around block sizes and the target's geometry, ragged, and empty."""

import math
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import default_rng

from hwabs._schema import sizes
from hwabs._schema.axes import Axis
from hwabs._schema.inputs import Inputs, results_of
from hwabs._schema.reference import widened
from hwabs._schema.shapes import BATCH
from hwabs.conformance._cases.example import Example, Variant
from hwabs.conformance._cases.resizing import Lengths, resized_call
from hwabs.errors import ArgumentError
from hwabs.protocols import Target

_SMALL = 1 << 13  # elements. While one axis varies, the others shrink to keep a case this small
_SURE_FROM, _ODD_ONE = 7, 67  # an axis that takes both of these lengths is trusted with the longer
_MOST_TRIED = 1 << 16  # the elements of a case that is run only to see whether it can be listed
_PROBED = 1025  # a length whose square stands out from the rest of a small case
_PAST_BLOCKS = sizes.sizes([], [513, 1025, 2049, 4099], [8193, 16385])
_VOCABULARY = 2**17 + 3  # most places in so long a row are past what 16 bits count
_TOGETHER = {
    "ragged": ("quick", (5, 7, 19, 3, 11, 13)),
    "ragged-blocks": ("standard", (37, 67, 35, 3, 5, 2)),
    "ragged-tiles": ("standard", (131, 129, 137, 3, 2, 2)),
    "ragged-many": ("standard", (9, 5, 3, 6, 4, 7)),
    "aligned-16": ("standard", (16, 16, 16, 2, 2, 2)),
    "aligned-64": ("standard", (64, 128, 64, 2, 2, 2)),
    "aligned-256": ("standard", (256, 128, 128, 2, 1, 1)),
    "large-together": ("standard", (521, 1031, 2, 2, 1, 1)),
    "all-ones": ("standard", (1,) * 6),
}


class Sizer:
    """Chooses lengths that the op takes and that a level can afford."""

    def __init__(self, example: Example) -> None:
        self.example, self.inputs = example, example.inputs
        self.axes = {name: a for name, a in example.axes.items() if example.can_resize(a)}
        self._shortest: dict[Axis, int] = {}
        self._pairwise: list[Axis] = []  # which `cost` reads while they are being found
        self._pairwise = [axis for axis in self.axes.values() if self._meets_itself(axis)]
        self._note_fixed_dimensions()

    def variants(self, target: Target) -> Iterator[Variant]:
        for name, axis in self.axes.items():
            yield from self._along(name, axis, target)
        for name, (level, _) in _TOGETHER.items():
            if len(self.axes) > 1 and (lengths := self.together(name)):
                yield self._variant(name, level, lengths)
        for name, axis in self.axes.items():
            if not axis.indices and self._can_be_empty(axis):
                empty = self._variant(f"{name}-0", "standard", [(axis, 0)])
                yield empty._replace(conjectured=True)

    def ragged(self) -> Iterator[Variant]:
        for name in ("ragged", "ragged-blocks", "ragged-tiles"):
            yield self._variant(name, "standard", self.together(name))

    def together(self, name: str) -> Lengths:
        """New lengths for as many axes at once as the op takes. The innermost get the longest."""
        axes, wanted = list(self.axes.values())[::-1], _TOGETHER[name][1]
        pairs = list(zip(axes, wanted, strict=False))
        if self._takes(pairs, sizes.LIMITS["standard"] // (2 if name == "large-together" else 8)):
            return pairs
        lengths: Lengths = [(axis, self.shortest(axis)) for axis in axes[3:]]
        for pair in pairs:
            if self._takes([*lengths, pair], _MOST_TRIED):
                lengths.append(pair)
        return list(dict(lengths).items())

    def fitted(self, axis: Axis | None = None, length: int = 0) -> Lengths:
        """That length for the axis, with the other axes shortened while the case is large."""
        own: Lengths = [(axis, length)] if axis else []
        others = {a: a.length(self.inputs) for a in self.axes.values() if a is not axis}
        changed: dict[Axis, int] = {}
        while _SMALL < self.cost([*changed.items(), *own]) < math.inf:
            longer = [a for a, n in others.items() if n > max(self.shortest(a), 3)]
            if not longer:
                break
            longest = max(longer, key=others.__getitem__)
            shorter = max(others[longest] // 4 + 1, self.shortest(longest), 2)
            others[longest] = changed[longest] = shorter
        return [*changed.items(), *own]

    def shortest(self, axis: Axis) -> int:
        """About the least length that the op takes, but 2 at least, so that slices can differ."""
        if axis not in self._shortest:
            now = axis.length(self.inputs)
            shorter = (n for n in (2, 4, 8, 16, 64) if n < now and self._takes([(axis, n)]))
            self._shortest[axis] = next(shorter, now)
        return self._shortest[axis]

    def cost(self, lengths: Lengths) -> float:
        """The elements of the largest array, or infinity if the op refuses the shapes."""
        schema = self.example.schema
        try:
            call = schema.check(*schema.bind(*resized_call(self.inputs, lengths)))
        except ArgumentError:
            return math.inf
        costs = [spec.size for spec in (*call.specs, *call.outputs) if spec]
        given = {axis: axis.length(self.inputs) for axis in self._pairwise} | dict(lengths)
        return max([*costs, *(given[axis] ** 2 // 4 for axis in self._pairwise)])

    def _meets_itself(self, axis: Axis) -> bool:
        """Whether the op pairs its slices, as attention does, in a matrix that is no operand."""
        arrays = self.example.arrays
        inner = [p for p in axis.places if p.dimension + 1 < np.ndim(arrays.get(p.position, 0))]
        if len(inner) < 3:
            return self._takes_square_memory(axis)
        last = axis.take(self.inputs, np.array([axis.length(self.inputs) - 1]))
        alone = results_of(self.example.schema, last) or self.example.results
        part, whole = (np.round(widened(r[0]), 9) for r in (alone, self.example.results))
        return not np.isin(part, whole).all()

    def _takes_square_memory(self, axis: Axis) -> bool:
        """As a reference does that builds a triangle. NumPy reports its arrays to tracemalloc."""
        lengths = self.fitted(axis, _PROBED)
        if (elements := self.cost(lengths)) > _MOST_TRIED or tracemalloc.is_tracing():
            return False
        inputs = self._made(lengths)
        tracemalloc.start()
        try:
            results_of(self.example.schema, inputs)
            return tracemalloc.get_traced_memory()[1] > 4 * _PROBED**2 + 256 * elements
        finally:
            tracemalloc.stop()

    def _can_be_empty(self, axis: Axis) -> bool:
        """Whether the op only adds along it. Kernels may differ on an average of nothing."""
        found = [
            results_of(self.example.schema, axis.take(self.inputs, np.zeros(count, int))) or ()
            for count in range(3)
        ]
        return all(found) and all(
            none.shape != one.shape or np.allclose(two - 1.0 * one, one - 1.0 * none)
            for none, one, two in zip(*found, strict=True)
        )

    def _along(self, name: str, axis: Axis, target: Target) -> Iterator[Variant]:
        # An outer axis is shared among the tiles, and an inner one is cut into vectors.
        is_outermost = axis is next(iter(self.axes.values()))
        found = _PAST_BLOCKS + (sizes.row_counts(target) if is_outermost else [])
        if is_outermost:
            found.append(sizes.Size(sizes.MANY_ROWS, "standard"))
        if any(place[:2] == (0, self.example.arrays[0].ndim - 1) for place in axis.places):
            found.append(sizes.Size(_VOCABULARY, "standard"))
        if not (is_outermost and axis.name.startswith(BATCH)):
            dtype = self.example.arrays[0].dtype
            found += sizes.lengths(target) + sizes.capacities(target, dtype)
        is_regular = all(self._takes(self.fitted(axis, n)) for n in (_SURE_FROM, _ODD_ONE, 300))
        if not is_regular:
            self.example.notes.append(f"The op takes only some lengths of {name}.")
        plans = {length: self.fitted(axis, length) for length, _ in sizes.merged(found)}
        for length, level in sizes.affordable(sizes.merged(found), lambda n: self.cost(plans[n])):
            if is_regular or self.cost(plans[length]) <= _MOST_TRIED:
                variant = self._variant(f"{name}-{length}", level, plans[length])
                yield variant._replace(is_sure=is_regular and length >= _SURE_FROM)

    def _variant(self, name: str, level: str, lengths: Lengths) -> Variant:
        return Variant(name, level, partial(self.example.resized, lengths))

    def _takes(self, lengths: Lengths, most: float = sizes.LIMITS["thorough"]) -> bool:
        return self.cost(lengths) <= most and self.example.is_fair(self._made(lengths))

    def _made(self, lengths: Lengths) -> Inputs:
        return self.example.resized(lengths, default_rng(0))

    def _note_fixed_dimensions(self) -> None:
        if self.example.schema.declaration and not self.example.saved:
            return  # the op says which are fixed
        varied = {place[:2] for axis in self.axes.values() for place in axis.places}
        for at, array in self.example.arrays.items():
            for dimension, length in enumerate(array.shape):
                if (at, dimension) not in varied:
                    name = self.example.schema.arrays[at]
                    self.example.notes.append(f"Axis {dimension} of {name} stays at {length}.")
