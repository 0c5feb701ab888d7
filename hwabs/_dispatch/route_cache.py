"""Finding the route for a new kind of call, and remembering it within a budget of memory."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from hwabs._allocation import check_fits_machine
from hwabs._dispatch.current_target import TargetLike, current
from hwabs._dispatch.device import run_on_device
from hwabs._dispatch.host import Operands, host_runner
from hwabs._dispatch.outs import check_outs
from hwabs._dispatch.routes import Route
from hwabs._dispatch.selection import choose, refusal
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.schema import specs_of
from hwabs._system.forking import no_fork
from hwabs.protocols import Device
from hwabs.targets import device_of

Routed = tuple[Callable[..., Any], Route]  # a route, after the function that runs it

# What the remembered routes may hold, and an allowance for what a kernel keeps for each.
_BUDGET, _ROUTE_BYTES, _PLANNED_ROUTE_BYTES = 32 << 20, 4 << 10, 128 << 10
_RECORD_BYTES = 1536  # for each item of a list in a step's details
_HELD = "bytes held"


def routed(
    key: Hashable,
    op: str,
    operands: Operands,
    values: Sequence[Any],
    target: TargetLike | None,
    device: Device | None = None,
) -> Routed:
    """The route that is remembered under `key`, or a new one.

    `operands` are the op's arrays and then those of `out`. A spec stands for each on `device`.
    """
    routes = REGISTRY.routes
    if not all(map(_is_only_equal_to_itself, values)):
        key = (key, repr(values))
    try:
        found: Routed | None = routes.get(key)
    except TypeError:  # an unhashable target or attribute is routed each time
        found, key, routes = None, None, {}
    if found:
        return found
    with no_fork:
        found = new_route(op, operands, values, target, device)
    size, held = _bytes_held(found[1]), routes.get(_HELD, 0)
    if held + size > _BUDGET and held > _BUDGET // 2:
        routes.clear()
        held = 0
    routes[key], routes[_HELD] = found, held + size
    return found


def _is_only_equal_to_itself(value: Any) -> bool:
    """Among values of its type. 0.0 equals -0.0, and (1, 0) equals (True, False)."""
    return value is None or type(value) in (int, str, bool) or (type(value) is float and value != 0)


def new_route(
    op: str,
    operands: Operands,
    values: Sequence[Any],
    target: TargetLike | None,
    device: Device | None = None,
) -> Routed:
    table = REGISTRY.table()
    schema, targets = table.schema(op), current(table, target)
    inputs = len(schema.arrays)
    call = schema.check(specs_of(operands[:inputs]), values)
    if outs := operands[inputs:]:
        check_outs(call, outs)
    explanation = choose(table, call, targets, device)
    if explanation.winner is None:
        raise refusal(table, explanation, device=device)
    if not outs and device is None:
        for spec in call.outputs:
            check_fits_machine(spec, f"the result of {call.op}")
    route = Route.of(explanation)
    if home := device_of(route.verdict.target):
        return partial(run_on_device, home, route), route
    return host_runner(route, operands), route


def _bytes_held(route: Route) -> int:
    plan, specs = route.verdict.plan, route.verdict.specs
    fillers = sum([spec.nbytes for at in route.call.fillers if (spec := specs[at])])
    if plan is None:
        return _ROUTE_BYTES + fillers
    figures = [plan.tile_bytes, *plan.memory.values()]
    for step in plan.steps:
        figures += [step.compute_cycles, step.overhead_cycles, step.work, step.bytes]
    details = (value for step in plan.steps for value in step.details.values())
    records = sum(len(value) for value in details if isinstance(value, list | tuple))
    arrays = sum(figure.nbytes for figure in figures if any(figure.strides))
    return _PLANNED_ROUTE_BYTES + fillers + arrays + records * _RECORD_BYTES
