"""Finding kernel policies that treat every possible id and mask as the program does."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from hwabs_xla_cpu.fusion.formulas import Formula, Values, turning_points
from hwabs_xla_cpu.fusion.patterns.terms import Condition, Gather, Guard
from hwabs_xla_cpu.fusion.policies import Ids, Mask, Slot
from hwabs_xla_cpu.fusion.views import COLUMN, SLOT, View


def masks_for(conditions: Sequence[Condition]) -> Iterator[Mask]:
    """The masks that keep exactly the slots that each of the conditions does."""
    formulas = [condition.formula for condition in conditions]
    for variable in filter(_is_per_slot, formulas[0].inputs()):
        if not variable.strides[SLOT] and variable.extents[SLOT] > 1:
            continue  # it keeps or drops whole bags
        if not all(formula.follows_from(variable) for formula in formulas):
            continue
        if (points := turning_points(formulas, variable, ())) is None:
            continue
        first, *others = (condition({variable: points}) for condition in conditions)
        if all((other == first).all() for other in others):
            yield from _as_range(variable, points, first)


def fit_lookup(
    gather: Gather, guards: Sequence[Guard], mask: Mask | None = None
) -> tuple[Ids, Mask | None] | None:
    """The policies under which the kernel, with `mask`, reads what the guarded gather does.

    The earliest input that works is taken, since the kernel then absorbs the most arithmetic.
    """
    for variable in filter(_is_per_slot, gather.index.inputs()):
        grid = _grid(variable, gather, guards, mask) if variable.node.dtype != bool else None
        if grid is None:
            continue
        forms = (Slot.ZERO, Slot.TIMES_ZERO)
        masks = [attrs.evolve(mask, masked=form) for form in forms] if mask else [None]
        for wraps, bad, masking in itertools.product((False, True), Slot, masks):
            ids = Ids(variable, wraps, bad)
            if grid.agrees(*_kernel_slots(ids, masking, gather.rows, grid)):
                return ids, masking
    return None


@attrs.frozen
class _Grid:
    """What the program reads for each pair of an id and a mask value that needs checking."""

    ids: Values
    mask: Values
    slots: Values
    rows: Values

    def agrees(self, slots: Values, rows: Values) -> bool:
        unread = (slots == Slot.ZERO) | (slots == Slot.NAN)
        return bool(((slots == self.slots) & (unread | (rows == self.rows))).all())


def _grid(
    variable: View, gather: Gather, guards: Sequence[Guard], mask: Mask | None
) -> _Grid | None:
    # Two inputs are checked as if they were independent, which can only cover more cases.
    inputs = list(dict.fromkeys([variable, mask.view if mask else variable]))
    formulas = [gather.index, *(guard.condition.formula for guard in guards)]
    input_of = {formula: _nearest_input(formula, inputs) for formula in formulas}
    if None in input_of.values():
        return None
    levels = (-gather.rows, gather.rows - 1, *((mask.low, mask.high) if mask else ()))
    points = [
        turning_points([f for f in formulas if input_of[f] == each], each, levels)
        for each in inputs
    ]
    if any(each is None for each in points):
        return None
    values: dict[View, Values] = dict(zip(inputs, np.meshgrid(*points), strict=True))
    given = {f: {each: values[each]} for f in formulas for each in inputs if input_of[f] == each}

    slots = np.full(values[variable].shape, Slot.ROW)
    for guard in reversed(guards):
        slots = _guarded(slots, guard.condition(given[guard.condition.formula]), guard.otherwise)
    rows = gather.index(given[gather.index]).astype(object).clip(0, gather.rows - 1)
    return _Grid(values[variable].astype(object), values[inputs[-1]].astype(object), slots, rows)


def _nearest_input(formula: Formula, inputs: Sequence[View]) -> View | None:
    enough = filter(formula.follows_from, inputs)
    return min(enough, key=lambda each: len(formula.parts([each])), default=None)


def _kernel_slots(ids: Ids, mask: Mask | None, count: int, grid: _Grid) -> tuple[Values, Values]:
    """What the kernel reads on the grid: the definition of its policies."""
    rows = np.where(grid.ids < 0, grid.ids + count * ids.wraps, grid.ids)
    valid = (rows >= 0) & (rows < count)
    rows = rows.clip(0, count - 1) if ids.bad == Slot.ROW else np.where(valid, rows, 0)
    slots = np.where(valid, Slot.ROW, ids.bad)
    if mask:
        kept = ((mask.low <= grid.mask) & (grid.mask <= mask.high)) != mask.inverted
        slots = _guarded(slots, kept, mask.masked)
    return slots, rows


def _guarded(slots: Values, kept: Values, otherwise: Slot) -> Values:
    if otherwise == Slot.TIMES_ZERO:
        kept = kept | (slots != Slot.ROW)  # 0 and NaN are the same after a product with 0
    return np.where(kept, slots, otherwise)


def _is_per_slot(variable: View) -> bool:
    return not variable.strides[COLUMN]


def _as_range(variable: View, points: Values, kept: Values) -> Iterator[Mask]:
    for inverted in False, True:
        (inside,) = np.nonzero(kept != inverted)
        if inside.size and inside[-1] - inside[0] == inside.size - 1:
            yield Mask(variable, int(points[inside[0]]), int(points[inside[-1]]), inverted)
            return
