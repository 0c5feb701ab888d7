"""Which element of a value each turn of a loop nest reads.

A pattern is matched inside loops over bags, slots and columns. Broadcasts, reshapes, transposes
and slices only change which element a turn reads, so a view can step through them. Axes are thus
told apart by what indexes them and never by their sizes.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from hwabs_xla_cpu.fusion.graph import OPAQUE, Node

#: An index as a function of the loop counters: its start, then its step along each loop.
Affine = NDArray[np.int64]

# The loops of every pattern are (*bags, slot, column). A table's view has its rows after these.
SLOT, COLUMN = -2, -1


@attrs.frozen
class View:
    """Turn `i` reads element `offset + i @ strides` of `node`, counted in row-major order.

    No extent is 0, and a loop of one turn has stride 0, so views that read alike are equal.
    """

    node: Node
    extents: tuple[int, ...]
    offset: int
    strides: tuple[int, ...]

    @classmethod
    def at(cls, node: Node, extents: tuple[int, ...], indices: Sequence[Affine]) -> "View":
        """The view that has the given index along each axis of `node`."""
        flat = fixed(0, extents)
        for size, index in zip(node.shape, indices, strict=True):
            flat = flat * size + index
        offset, *strides = flat.tolist()
        steps = (0 if turns == 1 else step for turns, step in zip(extents, strides, strict=True))
        return cls(node, extents, offset, tuple(steps))

    @classmethod
    def in_order(cls, node: Node, extents: tuple[int, ...], skip: int | None = None) -> "View":
        """The view that reads all of `node` in order, and stands still along loop `skip`."""
        sizes = list(extents)
        if skip is not None:
            sizes[skip] = 1
        strides = (math.prod(sizes[loop + 1 :]) * (size > 1) for loop, size in enumerate(sizes))
        return cls(node, extents, 0, tuple(strides))

    def indices(self) -> list[Affine] | None:
        """The index along each axis of the node, or None if one would carry into another."""
        if not self.node.shape:
            return []
        found = np.array(np.unravel_index([self.offset, *self.strides], self.node.shape))
        fits = all(map(int.__lt__, map(self._highest, found), self.node.shape))
        return list(found) if fits else None

    def operand(self, position: int) -> "View":
        """The view of an operand of an elementwise operation, resolved."""
        node = self.node.operands[position]
        if node.shape:
            return attrs.evolve(self, node=node).resolved()
        return View.at(node, self.extents, []).resolved()

    def resolved(self) -> "View":
        """The same elements in the value that they were first computed in."""
        *_, last = self.sources()
        return last

    def sources(self) -> Iterator["View"]:
        """This view, then each earlier one that holds the same elements."""
        view: View | None = self
        while view:
            yield view
            view = view._step()

    def _highest(self, index: Affine) -> int:
        return int(index[0] + index[1:] @ (np.array(self.extents) - 1))

    def _step(self) -> "View | None":
        node = self.node
        if not node.operands or any(value.dtype == OPAQUE for value in (node, *node.operands)):
            return None
        if _keeps_order(node):
            return attrs.evolve(self, node=node.operands[0])
        if node.op not in _STEPS or (indices := self.indices()) is None:
            return None
        return _STEPS[node.op](self, indices)


def fixed(start: int, extents: tuple[int, ...]) -> Affine:
    """An index that is the same in every turn."""
    return np.array([start, *(0 for _ in extents)], np.int64)


def counter(loop: int, extents: tuple[int, ...]) -> Affine:
    """The index that counts the turns of one loop."""
    index = fixed(0, extents)
    index[1:][loop] = 1
    return index


def _keeps_order(node: Node) -> bool:
    source = node.operands[0]
    if node.op == "reduce":  # jnp.take tests its bounds with an `all` over one element
        starts_true = node.operands[1].attributes.get("value") is True
        return node.attributes.get("reducer") == "and" and starts_true and source.size == node.size
    return node.op == "reshape" or (node.op == "convert" and source.dtype == node.dtype)


def _before_broadcast(view: View, indices: list[Affine]) -> View:
    source, axes = view.node.operands[0], view.node.attributes["broadcast_dimensions"]
    kept = [indices[axis] * (size > 1) for axis, size in zip(axes, source.shape, strict=True)]
    return View.at(source, view.extents, kept)


def _before_transpose(view: View, indices: list[Affine]) -> View:
    order = np.argsort(view.node.attributes["permutation"])
    return View.at(view.node.operands[0], view.extents, [indices[axis] for axis in order])


def _before_slice(view: View, indices: list[Affine]) -> View | None:
    if set(view.node.attributes["strides"]) - {1}:
        return None
    starts = (fixed(start, view.extents) for start in view.node.attributes["start_indices"])
    return View.at(view.node.operands[0], view.extents, list(map(np.add, indices, starts)))


def _before_concatenate(view: View, indices: list[Affine]) -> View | None:
    axis = view.node.attributes["dimension"]
    for part in view.node.operands:
        if indices[axis][0] >= 0 and view._highest(indices[axis]) < part.shape[axis]:
            return View.at(part, view.extents, indices)
        indices[axis] = indices[axis] - fixed(part.shape[axis], view.extents)
    return None


_STEPS: dict[str, Callable[[View, list[Affine]], View | None]] = {
    "broadcast_in_dim": _before_broadcast,
    "concatenate": _before_concatenate,
    "slice": _before_slice,
    "transpose": _before_transpose,
}
