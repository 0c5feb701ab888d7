"""One call on several targets: planned where there is a planner, timed where a target is real."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from hwabs.bench import Contestant, race
from hwabs.dispatcher import dispatch
from hwabs.dtypes import is_float
from hwabs.errors import HwabsError, PluginError, UnsupportedError
from hwabs.explanation import Explanation
from hwabs.planning.comparison import Entry, Estimate
from hwabs.protocols import Array, Target
from hwabs.queries import explain, get_op, list_targets
from hwabs.registry import REGISTRY
from hwabs.selection import supporters
from hwabs.specs import ArraySpec
from hwabs.targets import device_of, label
from hwabs.text import bytes_text, cause_text

MEASURE_LIMIT = 2 << 30  # bytes of arrays and results
_DISTINCT_FLOATS = 1 << 20


def capable_targets(
    op: str, specs: Sequence[ArraySpec], attributes: Mapping[str, Any], *, planned: bool
) -> list[Target]:
    """The targets with a kernel for the call, or with a planner. `reference` only if alone."""
    request = explain(op, *specs, target="reference", **attributes).request
    names = supporters(REGISTRY.table(), request, planned=planned)
    names = [name for name in names if name != "reference"] or names
    if not names:
        raise UnsupportedError(f"no target has a planner for {request}; name some to time")
    return [target for target in list_targets() if target.name in names]


def survey(
    op: str,
    specs: Sequence[ArraySpec],
    attributes: Mapping[str, Any],
    targets: Sequence[Target],
    *,
    measure: bool,
) -> list[Entry]:
    """What each target makes of the call. Real targets are timed in one race, on the same data."""
    explanations = [explain(op, *specs, target=target, **attributes) for target in targets]
    entries = list(map(_entry, targets, explanations, [tuple(specs)] * len(targets)))
    real = {
        at: explanation.target
        for at, explanation in enumerate(explanations)
        if explanation.target and not getattr(explanation.target, "simulated", False)
    }
    if not (measure and real):
        return entries
    size = sum(spec.nbytes for spec in (*specs, *explanations[0].request.outputs))
    if size > MEASURE_LIMIT:
        note = f"not timed: its arrays take {bytes_text(size)}, over {bytes_text(MEASURE_LIMIT)}"
        return [attrs.evolve(e, note=note) if at in real else e for at, e in enumerate(entries)]
    arrays = _random_arrays(op, specs)
    timings = race({str(at): _contestant(op, arrays, attributes, on) for at, on in real.items()})
    for at in real:
        entries[at] = attrs.evolve(entries[at], measured_seconds=timings[str(at)].best)
    return entries


def _entry(target: Target, explanation: Explanation, specs: tuple[ArraySpec, ...]) -> Entry:
    verdict = explanation.winner or explanation.verdicts[0]
    plan = verdict.plan
    note = plan.advice if plan and not plan.fits else verdict.reason
    return Entry(label(target), specs, verdict.outcome, note, Estimate.of(plan) if plan else None)


def _random_arrays(op: str, specs: Sequence[ArraySpec]) -> list[Array]:
    """Small floats, which no op overflows on, and ids spread over the first array's rows."""
    rng = np.random.default_rng(0)
    arrays = []
    for name, spec in zip(get_op(op).signature.parameters, specs, strict=False):
        if is_float(spec.dtype):
            values = rng.normal(0, 0.1, min(spec.size, _DISTINCT_FLOATS)).astype(spec.dtype)
            arrays.append(np.resize(abs(values) if name == "variance" else values, spec.shape))
        else:
            arrays.append(
                rng.integers(max((2, *specs[0].shape[:1])), size=spec.shape).astype(spec.dtype)
            )
    return arrays


def _contestant(
    op: str, arrays: Sequence[Array], attributes: Mapping[str, Any], target: Target
) -> Contestant:
    """A device gets its own copies first, so that the clock sees the kernel and not the bus."""
    device = device_of(target)
    if device is not None:
        copies = [device.allocate(ArraySpec.of(array)) for array in arrays]
        for copy, array in zip(copies, arrays, strict=True):
            device.copy_in(copy, array)
        arrays = copies
    call = partial(dispatch, op, *arrays, target=target, **attributes)
    try:
        call()
    except HwabsError:
        raise
    except Exception as error:
        raise PluginError(f"{op} on {label(target)} raised {cause_text(error)}") from error
    return Contestant(call, device.wait if device else None)
