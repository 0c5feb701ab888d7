"""What a match is replaced with: a custom call that reads the program's arrays where they lie."""

import math
from typing import NamedTuple

import attrs
import jax
import jax.numpy as jnp
import numpy as np

from hwabs.text import size_text
from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.fusion.policies import Ids, Mask, Slot
from hwabs_xla_cpu.fusion.targets import CallTarget
from hwabs_xla_cpu.fusion.views import COLUMN, SLOT, View
from hwabs_xla_cpu.kernels.policies import BadId, Finish, Policy, kept_range

_BAD_IDS = {
    Slot.ROW: BadId.CLAMP,
    Slot.ZERO: BadId.ZERO,
    Slot.NAN: BadId.NAN,
    Slot.TIMES_ZERO: BadId.ROW_0_TIMES_ZERO,
}
_FINISHES = {
    Finish.SUM: "sum",
    Finish.MEAN: "mean",
    Finish.MEAN_OF_AT_LEAST_ONE: "sum / max(count, 1)",
    Finish.MEAN_UNGUARDED: "sum / count",
}


class Loop(NamedTuple):
    """A loop's turns, and its stride in each operand."""

    extent: int
    source: int
    ids: int
    mask: int


@attrs.frozen
class KernelCall:
    """A JAX function of `operands` that equals `root`: a pooling or, with no `finish`, a lookup.

    With `ids`, `source` is a table, with a last loop over its rows. Otherwise it has the values.
    """

    root: Node
    source: View
    ids: Ids | None
    mask: Mask | None = None
    finish: Finish | None = None
    round_sum: bool = False

    @property
    def operands(self) -> list[Node]:
        return [view.node for view in (self.source, *self._selectors)]

    @property
    def loops(self) -> list[Loop]:
        """The loop over columns, then those over bags from the innermost out."""
        return self._loops(*self._selectors)

    def __str__(self) -> str:
        (width, *bags), parts = (loop.extent for loop in self.loops), []
        if self.finish is not None:
            slots = self._selectors[0].extents[SLOT]
            parts.append(f"{_FINISHES[self.finish]} of {math.prod(bags)} bags of {slots} slots")
        if self.ids:
            table = size_text((self.source.extents[-1], width))
            parts.append(f"{table} {self.source.node.dtype} table, {self.ids}")
        return ", ".join([*parts, str(self.mask)] if self.mask else parts)

    def __call__(self, source: jax.Array, ids: jax.Array, mask: jax.Array) -> jax.Array:
        (ids, ids_view), (mask, mask_view) = map(_adjacent, (ids, mask), self._selectors)
        loops = self._loops(ids_view, mask_view)
        names = tuple(each.dtype.name for each in (source, ids, mask, self.root))
        target = CallTarget(self.finish is not None, names, loops[0].extent, self._policy)
        target.register()

        bounds = (self.mask.low, self.mask.high) if self.mask else (None, None)
        rows = -1 if self.ids else SLOT  # dense values have a row for each slot
        nest = [  # as `compiled.nest` describes
            (*kept_range(mask.dtype, *bounds), 0, 0),
            (0, self.source.offset, ids_view.offset, mask_view.offset),
            Loop(self.source.extents[rows], self.source.strides[rows], 0, 0),
            Loop(ids_view.extents[SLOT], 0, 1, 1),
            *loops,
        ]
        call = jax.ffi.ffi_call(target.name, jax.ShapeDtypeStruct(self.root.shape, self.root.dtype))
        result: jax.Array = call(source, ids, mask, np.array(nest, np.int64))
        return result

    @property
    def _selectors(self) -> tuple[View, View]:
        """The ids and the mask. Either stands in for the other where that is not read."""
        given = [each.view for each in (self.ids, self.mask) if each]
        return given[0], given[-1]

    @property
    def _policy(self) -> Policy:
        ids, mask = self.ids, self.mask
        return Policy(
            dense=ids is None,
            wrap=bool(ids and ids.wraps),
            bad_id=_BAD_IDS[ids.bad if ids else Slot.ZERO],
            invert=bool(mask and mask.inverted),
            multiply=bool(mask and mask.masked == Slot.TIMES_ZERO),
            finish=self.finish or Finish.SUM,
            round_sum=self.round_sum,
        )

    def _loops(self, ids: View, mask: View) -> list[Loop]:
        """As few loops as will do: one that carries on where the last ended joins it."""
        loops = [Loop(ids.extents[COLUMN], 1, 0, 0)]
        bags = map(Loop, ids.extents[:SLOT], self.source.strides, ids.strides, mask.strides)
        for loop in reversed([loop for loop in bags if loop.extent > 1]):
            last = loops[-1]
            if loop[1:] == tuple(last.extent * stride for stride in last[1:]):
                loops[-1] = last._replace(extent=last.extent * loop.extent)
            else:
                loops.append(loop)
        # The lookup kernel's own loop keeps to one table and to adjacent ids.
        if len(loops) == 1 or (self.finish is None and (loops[1].source, loops[1].ids) != (0, 1)):
            loops.insert(1, Loop(1, 0, 1, 1))
        return loops


def _adjacent(array: jax.Array, view: View) -> tuple[jax.Array, View]:
    """Ids or a mask with a bag's slots side by side, copied by XLA if they were not."""
    if view.extents[SLOT] == 1 or view.strides[SLOT] == 1:
        return array, view
    counters = jnp.indices(view.extents[:COLUMN], sparse=True)
    index = view.offset + sum(map(jnp.multiply, counters, view.strides))
    copy = array.ravel().at[index].get(mode="promise_in_bounds")
    return copy, View.in_order(view.node, view.extents, skip=COLUMN)
