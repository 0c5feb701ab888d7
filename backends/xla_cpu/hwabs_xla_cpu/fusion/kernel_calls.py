"""What a match is replaced with: a custom call that reads the program's arrays where they lie."""

import math
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from hwabs.text import size_text
from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.fusion.policies import Ids, Mask, Slot
from hwabs_xla_cpu.fusion.views import View
from hwabs_xla_cpu.kernels.policies import BadId, Finish, Policy, kept_range

if TYPE_CHECKING:
    import jax

_BAD_IDS = {
    Slot.ROW: BadId.CLAMP,
    Slot.ZERO: BadId.ZERO,
    Slot.NAN: BadId.NAN,
    Slot.TIMES_ZERO: BadId.ROW_0_TIMES_ZERO,
}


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
    def sizes(self) -> tuple[int, int, int]:
        """The bags, the slots in each, and the columns."""
        *bags, slots, width = self._selectors[0].extents
        return math.prod(bags), slots, width

    def __str__(self) -> str:
        bags, slots, width = self.sizes
        dtype = self.source.node.dtype
        parts = (
            [f"{self.finish.name.lower().replace('_', ' ')} over {bags} bags of {slots} slots"]
            if self.finish is not None
            else []
        )
        if self.ids:
            parts += [f"{size_text((self.source.extents[-1], width))} {dtype} table", str(self.ids)]
        return ", ".join(parts + [str(self.mask)] * bool(self.mask))

    def __call__(self, source: "jax.Array", ids: "jax.Array", mask: "jax.Array") -> "jax.Array":
        import jax

        from hwabs_xla_cpu.fusion.targets import CallTarget

        (ids, ids_view), (mask, mask_view) = map(self._adjacent, (ids, mask), self._selectors)
        names = tuple(each.dtype.name for each in (source, ids, mask, self.root))
        target = CallTarget(self.finish is not None, names, self.sizes[-1], self._policy)
        target.register()
        result = jax.ShapeDtypeStruct(self.root.shape, self.root.dtype)
        nest = np.array(self._nest(ids_view, mask_view), np.int64)
        pooled: jax.Array = jax.ffi.ffi_call(target.name, result)(source, ids, mask, nest)
        return pooled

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

    def _adjacent(self, array: "jax.Array", view: View) -> tuple["jax.Array", View]:
        """Ids or a mask with a bag's slots side by side, copied by XLA if they were not."""
        import jax.numpy as jnp

        extents = view.extents[:-1]
        if extents[-1] == 1 or view.strides[-2] == 1:
            return array, view
        counters = jnp.indices(extents, sparse=True)
        index = view.offset + sum(map(jnp.multiply, counters, view.strides))
        copy = array.ravel().at[index].get(mode="promise_in_bounds")
        return copy, View.in_order(view.node, view.extents, skip=len(extents))

    def _nest(self, ids: View, mask: View) -> list[tuple[int, ...]]:
        """The loops, in the form that `compiled.nest` describes."""
        views, (_, slots, width) = (self.source, ids, mask), self.sizes
        bounds = (self.mask.low, self.mask.high) if self.mask else (None, None)
        rows = -1 if self.ids else -2  # dense values have a row for each slot
        bags = zip(ids.extents[:-2], *(view.strides for view in views), strict=False)
        loops = _merged(list(bags))
        # The lookup kernel's own loop keeps to one table and to adjacent ids.
        if not loops or (self.finish is None and loops[0][1:3] != (0, 1)):
            loops.insert(0, (1, 0, 1, 1))
        return [
            (*kept_range(mask.node.dtype, *bounds), 0, 0),
            (0, *(view.offset for view in views)),
            (self.source.extents[rows], self.source.strides[rows], 0, 0),
            (slots, 0, 1, 1),
            (width, 1, 0, 0),
            *loops,
        ]


def _merged(loops: list[Any]) -> list[tuple[int, ...]]:
    """As few loops as will do, innermost first."""
    merged: list[tuple[int, ...]] = []
    for extent, *strides in reversed(loops):
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1:]]:
            merged[-1] = (merged[-1][0] * extent, *merged[-1][1:])
        elif extent > 1:
            merged.append((extent, *strides))
    return merged
