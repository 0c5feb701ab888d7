"""`pooling`: the sum or mean of the slots that a mask keeps. `chained`: the same of a lookup."""

from collections.abc import Iterator, Sequence

import attrs

from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.fusion.kernel_calls import KernelCall
from hwabs_xla_cpu.fusion.patterns import gains, lookup
from hwabs_xla_cpu.fusion.patterns.fitting import fit_lookup, masks_for
from hwabs_xla_cpu.fusion.patterns.sums import ROOTS, Sum, sum_below
from hwabs_xla_cpu.fusion.patterns.terms import (
    Condition,
    Guard,
    before_widening,
    check_products,
    gather_at,
    storage_of,
)
from hwabs_xla_cpu.fusion.policies import Ids, Mask, Slot
from hwabs_xla_cpu.fusion.rewriter import Match, NearMiss, Rewriter
from hwabs_xla_cpu.fusion.views import View
from hwabs_xla_cpu.kernels.policies import Finish


def match_pooling(root: Node) -> Match | None:
    if not (pooled := sum_below(root)):
        return None
    _, guards = pooled.terms()
    if not guards or guards[0].otherwise == Slot.NAN:
        return None
    pooled.check_reduction()
    finish, counted = pooled.finish()
    guard, source = guards[0], storage_of(guards[0].inner)
    if not any(masks_for([guard.condition])):
        raise NearMiss("the mask does not have one value for each slot", pooled.total.node)
    check_products([guard], pooled.total.node)
    if not source:
        raise NearMiss("the values' columns do not lie side by side", pooled.total.node)
    mask = next(masks_for([guard.condition, *counted]), None)
    if not mask or (finish != Finish.SUM and not counted):
        raise _different_masks(pooled, guards, counted)
    return _match(pooled, source, None, attrs.evolve(mask, masked=guard.otherwise), finish, {})


def match_chain(root: Node) -> Match | None:
    if not (pooled := sum_below(root)):
        return None
    summed, guards = pooled.terms()
    rows = before_widening(guards[-1].inner if guards else summed)
    if rows.node.op == "multiply" and lookup.is_near_gather(rows.node):
        reason = "the rows are multiplied by something not known to be 0 or 1, as `mask > 0` is"
        raise NearMiss(reason, pooled.total.node)
    if rows.node.op != "gather":
        return None
    pooled.check_reduction()
    if not (gather := gather_at(rows, widening=True)):
        return None
    check_products(guards, pooled.total.node)
    finish, counted = pooled.finish()
    for mask in _possible_masks(guards, finish, counted):
        if policies := fit_lookup(gather, guards, mask):
            parts = {lookup.REWRITER.name: gather.node, CHAIN.name: pooled.total.node}
            return _match(pooled, gather.table, *policies, finish, parts)
    if finish != Finish.SUM:
        raise _different_masks(pooled, guards, counted)
    raise NearMiss("the guards are not one test of the id's range and one mask", pooled.total.node)


def _possible_masks(
    guards: Sequence[Guard], finish: Finish, counted: Sequence[Condition]
) -> Iterator[Mask | None]:
    """A mean's mask is the one that it counts. A sum's is any of its guards, if it has one."""
    if counted:
        yield from masks_for(counted)
        return
    yield None
    for guard in guards if finish == Finish.SUM else ():
        yield from masks_for([guard.condition])


def _different_masks(
    pooled: Sum, guards: Sequence[Guard], counted: Sequence[Condition]
) -> NearMiss:
    masks = [guard.condition for guard in guards if guard.otherwise != Slot.NAN]
    summed, tallied = (
        {variable.node for condition in side for variable in condition.formula.variables}
        for side in (masks, counted)
    )
    if summed and tallied and summed.isdisjoint(tallied):
        reason = "the sum and the count take their masks from different arrays"
        return NearMiss(reason, pooled.total.node, final=True)
    return NearMiss("the sum and the count do not keep the same slots", pooled.root)


def _match(
    pooled: Sum,
    source: View,
    ids: Ids | None,
    mask: Mask | None,
    finish: Finish,
    parts: dict[str, Node],
) -> Match | None:
    # The kernel knows the source's dtype and the sum's, and never widens what it has narrowed.
    root, total = pooled.root, pooled.total.node
    if not all(step.dtype == source.node.dtype == root.dtype for step in pooled.conversions):
        return None
    call = KernelCall(root, source, ids, mask, finish, pooled.rounds)
    slower = gains.why_pooling_is_slower(call)
    return Match(call.operands, call, str(call), slower, {POOLING.name: total, **parts})


POOLING = Rewriter("pooling", benefit=3, root=ROOTS, match=match_pooling)
CHAIN = Rewriter(
    "chained", benefit=6, root=ROOTS, match=match_chain, needs=(lookup.REWRITER.name, POOLING.name)
)
