"""One call on several targets: planned where there is a planner, timed where a target is real."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from hwabs._dispatch.explanation import Explanation
from hwabs._dispatch.introspection import explain, list_targets
from hwabs._dispatch.selection import supporters
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.sample_calls import random_arrays
from hwabs._schema.schema import CallSpec
from hwabs._specs import ArraySpec
from hwabs.bench._calls import contestant, too_long
from hwabs.bench._race import race
from hwabs.errors import UnsupportedError
from hwabs.planning._comparison import Entry, Estimate
from hwabs.protocols import Target
from hwabs.targets import label
from hwabs.text import bytes_text

MEASURE_LIMIT = 2 << 30  # bytes of arrays and results
MEASURE_WORK = 1 << 33  # steps of arithmetic


def capable_targets(
    op: str, specs: Sequence[ArraySpec], attributes: Mapping[str, Any], *, planned: bool
) -> list[Target]:
    """The targets with a kernel for the call, or with a planner. `reference` only if alone."""
    call = explain(op, *specs, target="reference", **attributes).call
    names = supporters(REGISTRY.table(), call, planned=planned)
    names = [name for name in names if name != "reference"] or names
    if not names:
        raise UnsupportedError(f"no target has a planner for {call}; name some to time")
    return [target for target in list_targets() if target.name in names]


def compare(
    op: str,
    specs: Sequence[ArraySpec],
    attributes: Mapping[str, Any],
    targets: Sequence[Target],
    *,
    measure: bool,
) -> list[Entry]:
    """What each target makes of the call. Real targets are timed in one race, on the same data."""
    explanations = [explain(op, *specs, target=target, **attributes) for target in targets]
    entries = [_entry(explanation, tuple(specs)) for explanation in explanations]
    real = {
        at: explanation.target
        for at, explanation in enumerate(explanations)
        if explanation.target and not _is_simulated(explanation.target)
    }
    if not (measure and real):
        return entries
    call = explanations[0].call
    if excess := _too_large(call) or too_long(call, MEASURE_WORK):
        note = f"not timed: {excess}"
        return [attrs.evolve(e, note=note) if at in real else e for at, e in enumerate(entries)]
    arrays = random_arrays(call.schema, specs, attributes)
    timings = race(
        {str(at): contestant(call.schema, arrays, attributes, on) for at, on in real.items()}
    )
    for at in real:
        entries[at] = attrs.evolve(entries[at], measured_seconds=timings[str(at)].best)
    return entries


def _too_large(call: CallSpec) -> str | None:
    size = sum(spec.nbytes for spec in (*call.specs, *call.outputs) if spec)
    if size <= MEASURE_LIMIT:
        return None
    return f"its arrays take {bytes_text(size)}, over {bytes_text(MEASURE_LIMIT)}"


def _is_simulated(target: Target) -> bool:
    return getattr(target, "simulated", False)


def _entry(explanation: Explanation, specs: tuple[ArraySpec, ...]) -> Entry:
    verdict = explanation.winner or explanation.verdicts[0]
    plan = verdict.plan
    note = plan.advice if plan and not plan.fits else verdict.reason
    if plan and (main := plan.main_memory) and not main.fits:
        needed, available = map(bytes_text, main)
        note = f"It needs {needed} of main memory, and there is {available}. {note}".rstrip()
    if not (plan or note) and _is_simulated(verdict.target):
        note = "the call is empty" if explanation.call.is_empty else "it has no planner"
    return Entry(
        label(verdict.target), specs, verdict.outcome, note, Estimate.of(plan) if plan else None
    )
