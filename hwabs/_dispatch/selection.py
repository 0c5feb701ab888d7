"""Choosing the kernel for a checked call."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from hwabs._dispatch.explanation import Explanation, Verdict
from hwabs._kernels import Kernel, load
from hwabs._plugins.table import Offer, Table
from hwabs._schema.binding import Request, Specs
from hwabs._specs import ArraySpec
from hwabs.dtypes import as_dtype, name_of, widens
from hwabs.errors import CapacityError, HwabsError, PluginError, UnsupportedError
from hwabs.protocols import Device, Target
from hwabs.targets import canonical, device_of, label, unavailable
from hwabs.text import either, plain

if TYPE_CHECKING:
    from hwabs.planning import Plan


def choose(
    table: Table, request: Request, targets: Sequence[Target], device: Device | None = None
) -> Explanation:
    """Try the targets in order. `device` holds the arrays, if the host does not."""
    verdicts: list[Verdict] = []
    for position, target in enumerate(targets):
        verdicts += _judge_target(table, request, target, device)
        if any(verdict.outcome == "chosen" for verdict in verdicts):
            verdicts += [Verdict(later, None, "not needed") for later in targets[position + 1 :]]
            break
    return Explanation(request, tuple(verdicts))


def _judge_target(
    table: Table, request: Request, target: Target, device: Device | None
) -> Iterator[Verdict]:
    family = table.family(target)
    offers = family.offers.get(canonical(request.op))
    if not offers:
        reason = target.lacks(request.op) if hasattr(target, "lacks") else None
        yield Verdict(target, None, "lacks op", reason or f"it has no {request.op} kernel")
    elif reason := unavailable(target):
        yield Verdict(target, None, "unavailable", reason)
    elif device is not None and device_of(target) != device:
        yield Verdict(target, None, "unreachable", "the arrays are on another target's device")
    else:
        yield from _judge_offers(request, target, offers)


def _judge_offers(request: Request, target: Target, offers: list[Offer]) -> Iterator[Verdict]:
    winner = None
    for offer in offers:
        if winner is not None and not _are_level(winner, offer):
            yield Verdict(target, offer, "outranked", _why_outranked(winner, offer))
            continue
        verdict = _judge_kernel(request, target, offer)
        if verdict.outcome == "chosen":
            if winner is not None:
                raise _tie(request, target, winner, offer)
            winner = offer
        yield verdict


def _are_level(first: Offer, second: Offer) -> bool:
    if first.plugin == second.plugin:
        return first.kernel.priority == second.kernel.priority
    return first.rank == second.rank


def _why_outranked(winner: Offer, loser: Offer) -> str:
    if winner.plugin == loser.plugin:
        return f"its priority is {loser.kernel.priority}, against {winner.kernel.priority}"
    if winner.rank[0] > loser.rank[0]:
        return f"plugins.toml gives plugin {winner.plugin!r} a higher priority"
    return f"the target's owner comes first, unless plugins.toml gives {loser.plugin!r} priority"


def _tie(request: Request, target: Target, first: Offer, second: Offer) -> PluginError:
    where = "on one of the kernels" if first.plugin == second.plugin else "in plugins.toml"
    message = f"{request} on {label(target)} is a tie between {first} and {second}"
    return PluginError(plain(f"{message}; set a priority {where}"))


def _judge_kernel(request: Request, target: Target, offer: Offer) -> Verdict:
    kernel = offer.kernel
    specs = _specs_for(kernel, request)
    if isinstance(specs, str):
        return Verdict(target, offer, "lacks dtype", specs)
    if kernel.declines and (reason := load(kernel.declines)(target, *specs, **request.attributes)):
        return Verdict(target, offer, "declined", str(reason), specs)
    if kernel.plan is None or request.is_empty:
        return Verdict(target, offer, "chosen", "", specs)
    try:
        plan = make_plan(request, target, offer, specs)
    except CapacityError as error:
        return Verdict(target, offer, "does not fit", str(error), specs)
    if not plan.fits:
        return Verdict(target, offer, "does not fit", str(plan.capacity_error()), specs, plan)
    return Verdict(target, offer, "chosen", "", specs, plan)


def make_plan(request: Request, target: Target, offer: Offer, specs: Specs) -> "Plan":
    from hwabs.planning import Plan

    assert offer.kernel.plan is not None
    plan = load(offer.kernel.plan)(target, *specs, **request.attributes)
    if not isinstance(plan, Plan):
        raise PluginError(f"the planner of {offer} must return a hwabs.Plan, got {plan!r}")
    return attrs.evolve(plan, op=request.op, specs=tuple(filter(None, specs)))


def _specs_for(kernel: Kernel, request: Request) -> Specs | str:
    """The arguments in dtypes that the kernel takes, or the reason why there are none."""
    names, specs = request.form.arrays, list(request.specs)
    for name, allowed in kernel.dtypes_by_argument(names[0]).items():
        position = names.index(name)
        spec = specs[position]
        if spec is None or name_of(spec.dtype) in allowed:
            continue
        wider = [d for d in map(as_dtype, allowed) if widens(spec.dtype, d)] if position else []
        if not wider:
            return f"{name} must be {either(allowed)}, got {spec.dtype}"
        specs[position] = ArraySpec(spec.shape, min(wider, key=lambda dtype: dtype.itemsize))
    return tuple(specs)


def supporters(table: Table, request: Request, *, planned: bool = False) -> list[str]:
    """The targets with a kernel for this op in these dtypes; if `planned`, one with a planner."""
    return [
        family.target.name
        for family in table.families.values()
        if any(
            not isinstance(_specs_for(offer.kernel, request), str)
            and (offer.kernel.plan or not planned)
            for offer in family.offers.get(canonical(request.op), ())
        )
    ]


def suits_first_choice(table: Table, request: Request, targets: Sequence[Target]) -> bool:
    """Whether the plugin that would be asked first takes the call's dtypes."""
    offers = [o for t in targets for o in table.family(t).offers.get(canonical(request.op), ())]
    own = (offer.kernel for offer in offers if offer.plugin == offers[0].plugin)
    return any(not isinstance(_specs_for(kernel, request), str) for kernel in own)


def refusal(
    table: Table, explanation: Explanation, *, planned: bool = False, device: Device | None = None
) -> HwabsError:
    """The error for a call that no target takes. If `planned`, it suggests only planners."""
    request, verdicts = explanation.request, explanation.verdicts
    is_too_large = any(verdict.outcome == "does not fit" for verdict in verdicts)
    if is_too_large and len(verdicts) == 1:
        return CapacityError(plain(verdicts[0].reason))
    reasons = [f"{label(verdict.target)}: {_because(verdict)}" for verdict in verdicts]
    message = f"cannot run {request} on " + "; nor on ".join(reasons)
    tried = {verdict.target.name for verdict in verdicts}
    others = [name for name in supporters(table, request, planned=planned) if name not in tried]
    if others:
        message += f". Targets that support it: {', '.join(others)}"
    if device and any(device_of(table.family(name).target) != device for name in others):
        message += ". For a target on the host, or on another device, move the arrays there first"
    return (CapacityError if is_too_large else UnsupportedError)(plain(message))


def _because(verdict: Verdict) -> str:
    reason = verdict.reason.rstrip(".")
    if verdict.outcome in ("unavailable", "declined"):
        return f"{verdict.outcome} ({reason})"
    return reason
