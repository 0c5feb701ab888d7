"""What a lookup or a sum reads in each slot: a row of some array, under selects and masks."""

import math
from collections.abc import Iterable, Mapping

import attrs
import numpy as np

from hwabs import dtypes
from hwabs_xla_cpu.fusion.formulas import Formula, Values, constant_of, formula_of
from hwabs_xla_cpu.fusion.graph import OPAQUE, Node
from hwabs_xla_cpu.fusion.policies import Slot
from hwabs_xla_cpu.fusion.rewriter import NearMiss
from hwabs_xla_cpu.fusion.views import COLUMN, SLOT, Affine, View, counter, fixed

_MOST_GUARDS = 6


@attrs.frozen
class Condition:
    """A formula that is 0 or 1, and which of the two keeps a slot."""

    formula: Formula
    keeps: int = 1

    def __call__(self, given: Mapping[View, Values]) -> Values:
        values = self.formula(given)
        if not ((values == 0) | (values == 1)).all():
            raise NearMiss("the mask can be other than 0 or 1", self.formula.view.node)
        return np.asarray(values == self.keeps)


@attrs.frozen
class Guard:
    """A select or a multiplication that passes `inner` on, or makes the slot `otherwise`."""

    condition: Condition
    otherwise: Slot
    inner: View
    is_certain: bool = True  # false if XLA is free to turn the product into a select


@attrs.frozen
class Gather:
    """Row `index`, clamped to the table's rows, of `table`."""

    node: Node
    table: View
    index: Formula

    @property
    def rows(self) -> int:
        return self.table.extents[-1]


def guards_of(view: View) -> list[Guard]:
    """The guards around `view`, outermost first."""
    guards: list[Guard] = []
    while len(guards) < _MOST_GUARDS and (guard := _guard_at(before_widening(view))):
        guards.append(guard)
        view = guard.inner
    return guards


def check_products(guards: Iterable[Guard], at: Node, *, final: bool = False) -> None:
    """XLA turns `convert(mask) * x` into a select, hiding NaN, unless the mask is broadcast."""
    if not all(guard.is_certain for guard in guards):
        reason = (
            "the mask is multiplied in with no broadcast along the columns, "
            "so XLA may or may not let NaN through; use a select"
        )
        raise NearMiss(reason, at, final=final)


def before_widening(view: View) -> View:
    """`view` before any conversion from a 16-bit float to float32, which changes no value."""
    view = view.resolved()
    return view.operand(0) if _widens(view.node) else view


def storage_of(view: View, column: int = COLUMN, *, widening: bool = True) -> View | None:
    """The earliest array that holds the elements of `view` with its columns side by side."""
    found = list(view.sources())
    if widening and _widens(found[-1].node):
        found += attrs.evolve(found[-1], node=found[-1].node.operands[0]).sources()
    stride = int(view.extents[column] > 1)
    if found[-1].strides[column] < stride:  # one column, repeated
        return None
    return next((each for each in reversed(found) if each.strides[column] == stride), None)


def gather_at(view: View, *, widening: bool) -> Gather | None:
    """The lookup of one row for each slot that `view` is, or None if it is no gather of floats."""
    node = view.node
    if node.op != "gather" or not dtypes.is_float(node.dtype):
        return None
    if any(each.dtype == OPAQUE or not each.size for each in node.operands):
        return None
    if not node.attributes["offset_dims"] or (indices := view.indices()) is None:
        return None
    starts = _starts(view, indices)
    known = {axis: _known_start(view, axis, start) for axis, start in starts.items()}
    moving = [axis for axis, start in known.items() if start is None]
    if len(moving) != 1 or node.attributes["slice_sizes"][moving[0]] != 1:
        raise NearMiss("the gather does not take one row for each id", node)
    table = storage_of(_table(view, indices, known), COLUMN - 1, widening=widening)
    if table is None or table.strides[SLOT - 1]:
        raise NearMiss("the gather does not take whole rows: its ids pick columns", node)
    return Gather(node, table, starts[moving[0]])


def _widens(node: Node) -> bool:
    if node.op != "convert" or node.dtype != np.float32:
        return False
    return dtypes.is_float(node.operands[0].dtype) and node.operands[0].dtype.itemsize == 2


def _guard_at(view: View) -> Guard | None:
    if not dtypes.is_float(view.node.dtype):
        return None
    if view.node.op == "select":
        for inner, fill in (1, 2), (2, 1):
            value = constant_of(view.operand(fill))
            if value is not None and (value == 0 or math.isnan(value)):
                condition = Condition(formula_of(view.operand(0)), keeps=int(inner == 1))
                return Guard(condition, Slot.ZERO if value == 0 else Slot.NAN, view.operand(inner))
    if view.node.op == "multiply":
        for inner, factor in (0, 1), (1, 0):
            mask = formula_of(view.operand(factor))
            if mask.stepwise and mask.variables:
                is_certain = _is_broadcast(view.node.operands[factor]) and view.extents[COLUMN] > 1
                return Guard(Condition(mask), Slot.TIMES_ZERO, view.operand(inner), is_certain)
    return None


def _is_broadcast(factor: Node) -> bool:
    while factor.op in ("convert", "broadcast_in_dim") and factor.operands[0].size == factor.size:
        factor = factor.operands[0]
    return factor.op == "broadcast_in_dim"


def _batch_indices(node: Node, indices: list[Affine]) -> dict[int, Affine]:
    """The index along each axis of a gather's ids, the axis that lists coordinates aside."""
    axes = range(len(node.operands[1].shape))
    batch = (at for axis, at in enumerate(indices) if axis not in node.attributes["offset_dims"])
    kept = (axis for axis in axes if axis != node.attributes["index_vector_dim"])
    return dict(zip(kept, batch, strict=True))


def _starts(view: View, indices: list[Affine]) -> dict[int, Formula]:
    """Where a gather's slice starts, for each axis of the table that it is given for."""
    ids, batch = view.node.operands[1], _batch_indices(view.node, indices)
    starts = {}
    for position, axis in enumerate(view.node.attributes["start_index_map"]):
        at = [batch.get(each, fixed(position, view.extents)) for each in range(len(ids.shape))]
        starts[axis] = formula_of(View.at(ids, view.extents, at))
    return starts


def _known_start(view: View, axis: int, start: Formula) -> Affine | None:
    """A start that needs no data: a constant, or the `arange` of `tables[arange(n), ids]`."""
    last = view.node.operands[0].shape[axis] - max(view.node.attributes["slice_sizes"][axis], 1)
    if not start.variables:
        return fixed(min(max(int(start({})), 0), last), view.extents)
    (iota,) = start.variables
    if iota.node.op != "iota" or len(view.node.attributes["start_index_map"]) == 1:
        return None
    along, indices = iota.node.attributes["iota_dimension"], iota.indices()
    turns = np.arange(iota.node.shape[along])
    counts = turns[-1] <= last and (start({iota: turns.astype(iota.node.dtype)}) == turns).all()
    return indices[along] if indices and counts else None


def _table(view: View, indices: list[Affine], starts: Mapping[int, Affine | None]) -> View:
    """A gather's table, read by the loops of `view` and by one more over its rows."""
    table, numbers = view.node.operands[0], view.node.attributes
    at = dict.fromkeys(range(len(table.shape)), fixed(0, view.extents))
    batch = _batch_indices(view.node, indices)
    batched = numbers["operand_batching_dims"]
    for axis, of_ids in zip(batched, numbers["start_indices_batching_dims"], strict=True):
        at[axis] = batch[of_ids]
    sliced = [axis for axis in at if axis not in (*batched, *numbers["collapsed_slice_dims"])]
    for axis, of_result in zip(sliced, numbers["offset_dims"], strict=True):
        at[axis] = indices[of_result]
    at |= {axis: at[axis] + start for axis, start in starts.items() if start is not None}
    (row_axis,) = (axis for axis, start in starts.items() if start is None)
    extents = (*view.extents, table.shape[row_axis])
    at = {axis: np.append(index, 0) for axis, index in at.items()}
    at[row_axis] = counter(-1, extents)
    return View.at(table, extents, list(at.values()))
