"""Choosing the kernel for a checked call."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from hwabs._dispatch.explanation import Explanation, Verdict
from hwabs._dispatch.plain_functions import binding
from hwabs._kernels import Kernel, load
from hwabs._plugins.table import DispatchTable, KernelEntry
from hwabs._schema.schema import CallSpec, Schema, Specs
from hwabs._specs import ArraySpec
from hwabs._system.signals import preload
from hwabs.dtypes import as_dtype, name_of, widens
from hwabs.errors import CapacityError, HwabsError, PluginError, UnsupportedError
from hwabs.protocols import Device, Target
from hwabs.targets import device_of, label, unavailable
from hwabs.text import either, plain

if TYPE_CHECKING:
    from hwabs.planning import Plan


def choose(
    table: DispatchTable, call: CallSpec, targets: Sequence[Target], device: Device | None = None
) -> Explanation:
    """Try the targets in order. `device` holds the arrays, if the host does not."""
    verdicts: list[Verdict] = []
    for position, target in enumerate(targets):
        verdicts += _judge_target(table, call, target, device)
        if any(verdict.outcome == "chosen" for verdict in verdicts):
            verdicts += [Verdict(later, None, "not needed") for later in targets[position + 1 :]]
            break
    return Explanation(call, tuple(verdicts), has_namesake=bool(table.namesakes(call.schema)))


def _judge_target(
    table: DispatchTable, call: CallSpec, target: Target, device: Device | None
) -> Iterator[Verdict]:
    entries = table.kernels(target, call.schema)
    if not entries:
        yield Verdict(target, None, "lacks op", _why_lacking(table, call.schema, target))
    elif reason := unavailable(target):
        yield Verdict(target, None, "unavailable", reason)
    elif device is not None and device_of(target) != device:
        yield Verdict(target, None, "unreachable", "the arrays are on another target's device")
    else:
        yield from _judge_kernels(call, target, entries)


def _why_lacking(table: DispatchTable, schema: Schema, target: Target) -> str:
    for other in table.namesakes(schema):
        if table.kernels(target, other):
            return (
                f"it has no {schema.name} kernel for {schema.full_name}, only for {other.full_name}"
            )
    reason = target.lacks(schema.op.name) if hasattr(target, "lacks") else None
    return reason or f"it has no {schema.op.name} kernel"


def _judge_kernels(call: CallSpec, target: Target, entries: list[KernelEntry]) -> Iterator[Verdict]:
    winner = None
    for entry in entries:
        if winner is not None and not _are_level(winner, entry):
            yield Verdict(target, entry, "outranked", _why_outranked(winner, entry))
            continue
        verdict = _judge_kernel(call, target, entry)
        if verdict.outcome == "chosen":
            if winner is not None:
                raise _tie(call, target, winner, entry)
            winner = entry
        yield verdict


def _are_level(first: KernelEntry, second: KernelEntry) -> bool:
    if first.plugin == second.plugin:
        return first.kernel.priority == second.kernel.priority
    return first.rank == second.rank


def _why_outranked(winner: KernelEntry, loser: KernelEntry) -> str:
    if winner.plugin == loser.plugin:
        return f"its priority is {loser.kernel.priority}, against {winner.kernel.priority}"
    if winner.rank[0] > loser.rank[0]:
        return f"plugins.toml gives plugin {winner.plugin!r} a higher priority"
    return f"the target's owner comes first, unless plugins.toml gives {loser.plugin!r} priority"


def _tie(call: CallSpec, target: Target, first: KernelEntry, second: KernelEntry) -> PluginError:
    where = "on one of the kernels" if first.plugin == second.plugin else "in plugins.toml"
    message = f"{call} on {label(target)} is a tie between {first} and {second}"
    return PluginError(plain(f"{message}; set a priority {where}"))


def _judge_kernel(call: CallSpec, target: Target, entry: KernelEntry) -> Verdict:
    kernel = entry.kernel
    specs = _specs_for(kernel, call)
    if isinstance(specs, str):
        return Verdict(target, entry, "lacks dtype", specs)
    if kernel.returns and (reason := binding(kernel, call.schema).unmet(call)):
        return Verdict(target, entry, "declined", reason, specs)
    if kernel.declines and (reason := load(kernel.declines)(target, *specs, **call.attributes)):
        return Verdict(target, entry, "declined", str(reason), specs)
    if kernel.plan is None or call.is_empty:
        return Verdict(target, entry, "chosen", "", specs)
    try:
        plan = make_plan(call, target, entry, specs)
    except CapacityError as error:
        return Verdict(target, entry, "does not fit", str(error), specs)
    if not plan.fits:
        return Verdict(target, entry, "does not fit", str(plan.capacity_error()), specs, plan)
    return Verdict(target, entry, "chosen", "", specs, plan)


def make_plan(call: CallSpec, target: Target, entry: KernelEntry, specs: Specs) -> "Plan":
    preload("hwabs.planning")
    from hwabs.planning import Plan

    assert entry.kernel.plan is not None
    plan = load(entry.kernel.plan)(target, *specs, **call.attributes)
    if not isinstance(plan, Plan):
        raise PluginError(f"the planner of {entry} must return a hwabs.Plan, got {plan!r}")
    return attrs.evolve(plan, op=call.op, specs=tuple(filter(None, specs)))


def _specs_for(kernel: Kernel, call: CallSpec) -> Specs | str:
    """The arguments in dtypes that the kernel takes, or the reason why there are none."""
    names, specs = call.schema.arrays, list(call.specs)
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


def supporters(table: DispatchTable, call: CallSpec, *, planned: bool = False) -> list[str]:
    """The targets with a kernel for this op in these dtypes; if `planned`, one with a planner."""
    return [
        home.target.name
        for home in table.targets.values()
        if any(
            not isinstance(_specs_for(entry.kernel, call), str)
            and (entry.kernel.plan or not planned)
            for entry in table.kernels(home.target, call.schema)
        )
    ]


def suits_first_choice(table: DispatchTable, call: CallSpec, targets: Sequence[Target]) -> bool:
    """Whether the plugin that would be asked first takes the call's dtypes."""
    entries = [entry for target in targets for entry in table.kernels(target, call.schema)]
    own = (entry.kernel for entry in entries if entry.plugin == entries[0].plugin)
    return any(not isinstance(_specs_for(kernel, call), str) for kernel in own)


def refusal(
    table: DispatchTable,
    explanation: Explanation,
    *,
    planned: bool = False,
    device: Device | None = None,
) -> HwabsError:
    """The error for a call that no target takes. If `planned`, it suggests only planners."""
    call, verdicts = explanation.call, explanation.verdicts
    is_too_large = any(verdict.outcome == "does not fit" for verdict in verdicts)
    if is_too_large and len(verdicts) == 1:
        return CapacityError(plain(verdicts[0].reason))
    reasons = [f"{label(verdict.target)}: {verdict.refusal}" for verdict in verdicts]
    message = f"cannot run {call} on " + "; nor on ".join(reasons)
    tried = {verdict.target.name for verdict in verdicts}
    others = [name for name in supporters(table, call, planned=planned) if name not in tried]
    if others:
        message += f". Targets that support it: {', '.join(others)}"
    if device and any(device_of(table.entry(name).target) != device for name in others):
        message += ". For a target on the host, or on another device, move the arrays there first"
    return (CapacityError if is_too_large else UnsupportedError)(plain(message))
