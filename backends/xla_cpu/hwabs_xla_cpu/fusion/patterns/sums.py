"""The part of a pooling that follows its slots: the sum, and its division by a count."""

import math

import attrs
import numpy as np

from hwabs import dtypes
from hwabs_xla_cpu.fusion.formulas import Formula, Values, constant_of, formula_of
from hwabs_xla_cpu.fusion.graph import OPAQUE, Node
from hwabs_xla_cpu.fusion.patterns.terms import Condition, Guard, guards_of
from hwabs_xla_cpu.fusion.policies import Slot
from hwabs_xla_cpu.fusion.rewriter import NearMiss
from hwabs_xla_cpu.fusion.views import SLOT, View, counter, fixed
from hwabs_xla_cpu.kernels.policies import Finish

ROOTS = ("convert", "divide", "dot_general", "reduce", "select")


@attrs.frozen
class Sum:
    """The operations from a root down to a sum over slots, each seen from the pooling's loops."""

    root: Node
    total: View
    conversions: tuple[Node, ...]
    division: View | None
    choice: View | None
    mean_branch: int  # the operand of `choice` that leads to the division

    @property
    def rounds(self) -> bool:
        """Whether the sum is narrowed before it is divided."""
        return self.division is not None and self.division.operand(0).node.op == "convert"

    def terms(self) -> tuple[View, list[Guard]]:
        """What is summed, and the guards around it, outermost first."""
        node = self.total.node
        if node.op == "reduce":
            summed = _reduced(self.total)
            return summed, guards_of(summed)
        for values, weights in (0, 1), (1, 0):
            # Values that several bags share make a matrix product, which XLA does better.
            is_own = node.operands[values].size == math.prod(self.total.extents)
            mask = formula_of(_contracted(self.total, weights))
            if is_own and mask.stepwise and mask.variables and min(self.total.extents[SLOT:]) > 1:
                summed = _contracted(self.total, values)
                return summed, [Guard(Condition(mask), Slot.TIMES_ZERO, summed), *guards_of(summed)]
        return self.total, []

    def check_reduction(self) -> None:
        node = self.total.node
        if node.op == "reduce":
            _check_reducer(node, "add", "the slots")
            if _slot_axis(node) == len(node.operands[0].shape) - 1:
                raise NearMiss("the sum runs over the columns, not the slots", node)
        if any(value.dtype != node.dtype for value in node.operands) or node.dtype.itemsize < 4:
            raise NearMiss(f"no kernel sums {node.operands[0].dtype} in {node.dtype}", node)

    def finish(self) -> tuple[Finish, list[Condition]]:
        """How a bag's sum is divided, and the masks whose slots are counted for that."""
        if not self.division:
            return Finish.SUM, []
        divisor = formula_of(self.division.operand(1), piecewise=False)
        test = formula_of(self.choice.operand(0), piecewise=False) if self.choice else divisor
        leaves = [part.view for f in (divisor, test) for part in f.parts() if _is_variable(part)]
        counted = [_counted(leaf, self.root) for leaf in leaves]

        # A count has few values, so each is tried. With no mask it has only one.
        slots = self.total.extents[SLOT]
        counts = np.arange(0 if leaves else slots, slots + 1)
        given = {leaf: _as_counted(counts, leaf.node) for leaf in leaves}
        divisors = np.broadcast_to(divisor(given), counts.shape)
        if (divisors.astype(float) != counts)[counts > 0].any():
            raise NearMiss("the divisor is not the number of slots kept", self.division.node)
        if self.choice:
            self._check_choice(self.choice, test(given), counts)
            return Finish.MEAN, counted
        return _unchosen_finish(divisors[0], self.division.node), counted

    def _check_choice(self, choice: View, test: Values, counts: Values) -> None:
        if (np.equal(test, self.mean_branch == 1) != (counts > 0)).any():
            raise NearMiss("the select does not pick out just the empty bags", choice.node)
        if constant_of(choice.operand(3 - self.mean_branch)) != 0:
            raise NearMiss("empty bags do not give 0", choice.node)


def sum_below(root: Node) -> Sum | None:
    """The sum of floats that `root` is, or divides, element for element."""
    if not dtypes.is_float(root.dtype) or not root.size:
        return None
    # The first descent finds the sum, whose shape gives the loops for the second.
    found = _descend(root, View.in_order(root, root.shape))
    total = found.total.node if found else None
    if not total or total.size != root.size or not (slots := _slot_count(total)):
        return None
    extents = (*total.shape[:-1], slots, total.shape[-1])
    found = _descend(root, View.in_order(root, extents, skip=SLOT))
    whole = View.in_order(total, extents, skip=SLOT)
    return found if found and found.total == whole else None


def _descend(root: Node, view: View) -> Sum | None:
    if view.resolved() != view:
        return None
    steps, choice, branch, division = [view], None, 1, None
    if (view := _unconverted(view)).node.op == "select":
        choice, branch = view, 1 if _unconverted(view.operand(1)).node.op == "divide" else 2
        steps.append(view.operand(branch))
    if (view := _unconverted(steps[-1])).node.op == "divide":
        division = view
        steps.append(view.operand(0))
    total = _unconverted(steps[-1])
    if total.node.op not in ("reduce", "dot_general") or (choice and not division):
        return None
    conversions = tuple(step.node for step in steps if step.node.op == "convert")
    return Sum(root, total, conversions, division, choice, branch)


def _unconverted(view: View) -> View:
    converts = view.node.op == "convert" and dtypes.is_float(view.node.operands[0].dtype)
    return view.operand(0) if converts else view


def _slot_axis(reduce: Node) -> int | None:
    """The one axis that a reduce of one input sums over, axes of size 1 aside."""
    shape, axes = reduce.operands[0].shape, reduce.attributes["dimensions"]
    long: list[int] = [axis for axis in axes if shape[axis] != 1] or sorted(axes)[:1]
    return long[0] if len(long) == 1 and len(reduce.operands) == 2 else None


def _slot_count(total: Node) -> int:
    """How many slots a reduce or a product sums, or 0 if it is no sum over one axis."""
    if not total.shape or any(operand.dtype == OPAQUE for operand in total.operands):
        return 0
    shape = total.operands[0].shape
    if total.op == "dot_general":
        axes = total.attributes["lhs_contracting_dimensions"]
        return shape[axes[0]] if len(axes) == 1 and "algorithm" not in total.attributes else 0
    axis = _slot_axis(total)
    return 0 if axis is None or (len(shape), axis) == (2, 1) else shape[axis]


def _reduced(total: View) -> View:
    """The input of a reduce, with the slot loop along the axis that it sums."""
    node, indices = total.node, total.indices()
    axis = _slot_axis(node)
    if indices is None or axis is None or node.operands[0].shape[axis] != total.extents[SLOT]:
        raise NearMiss("the count does not run over the slots of one bag", node)
    for each in sorted(node.attributes["dimensions"]):
        indices.insert(
            each, (counter(SLOT, total.extents) if each == axis else fixed(0, total.extents))
        )
    return View.at(node.operands[0], total.extents, indices).resolved()


def _contracted(total: View, position: int) -> View:
    """One operand of a product, with the slot loop along the axis that it contracts."""
    node, indices = total.node, total.indices() or []
    operand, side = node.operands[position], ("lhs", "rhs")[position]
    batch = node.attributes[f"{side}_batching_dimensions"]
    (summed,) = node.attributes[f"{side}_contracting_dimensions"]
    free = [axis for axis in range(len(operand.shape)) if axis not in (*batch, summed)]
    first = len(batch) if side == "lhs" else len(indices) - len(free)
    at = dict(zip(batch, indices, strict=False)) | dict(zip(free, indices[first:], strict=False))
    at[summed] = counter(SLOT, total.extents)
    return View.at(operand, total.extents, [at[axis] for axis in sorted(at)]).resolved()


def _is_variable(part: Formula) -> bool:
    return bool(part.variables and not part.operands)


def _check_reducer(node: Node, reducer: str, what: str) -> None:
    if node.attributes.get("reducer") != reducer:
        raise NearMiss(f"{what} are combined by something other than a plain `{reducer}`", node)
    if constant_of(View.at(node.operands[1], (), [])) != 0:
        raise NearMiss(f"the sum of {what} does not start from 0", node)


def _counted(count: View, root: Node) -> Condition:
    """The mask whose kept slots `count` counts or, if it is boolean, looks for."""
    node = count.node
    if node.op != "reduce" or any(each.dtype == OPAQUE for each in (node, *node.operands)):
        raise NearMiss("the division or its guard depends on more than a count of slots", root)
    _check_reducer(node, "or" if node.dtype == bool else "add", "the mask's values")
    return Condition(formula_of(_reduced(count)))


def _as_counted(counts: Values, count: Node) -> Values:
    with np.errstate(all="ignore"):
        held = counts.astype(count.dtype)
    if count.dtype != bool and (held.astype(float) != counts).any():
        raise NearMiss(f"{count.dtype} cannot count {counts[-1]} slots exactly", count)
    return held


def _unchosen_finish(empty_divisor: Values, division: Node) -> Finish:
    if empty_divisor == 0:
        return Finish.MEAN_UNGUARDED
    # An empty bag's sum is 0 or NaN, which any normal divisor leaves alone.
    limits = dtypes.finfo(division.dtype)
    if not limits.tiny <= empty_divisor <= limits.max:
        raise NearMiss(f"an empty bag is divided by {empty_divisor}", division)
    return Finish.MEAN_OF_AT_LEAST_ONE
