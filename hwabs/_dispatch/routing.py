"""Finding the route for a kind of call that has not been seen yet, and remembering it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from hwabs._dispatch.arguments import check_outs, check_writable, convert_lists, first_dtypes
from hwabs._dispatch.current_target import TargetLike, current
from hwabs._dispatch.devices import run_on_device
from hwabs._dispatch.host import Operands, Runner, host_runner
from hwabs._dispatch.routes import Route
from hwabs._dispatch.selection import choose, refusal, suits_first_choice
from hwabs._frameworks.views import UNTYPED
from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.table import Table
from hwabs._schema.binding import Form, Specs
from hwabs._specs import ArraySpec
from hwabs._system.allocation import check_fits_machine
from hwabs.protocols import Device, Target
from hwabs.targets import device_of

# What the remembered routes may hold, and a rough allowance for each one and for its plan.
_BUDGET, _ROUTE_BYTES, _PLAN_BYTES = 32 << 20, 4 << 10, 256 << 10


def specs_of(arrays: Sequence[Any]) -> Specs:
    return tuple([None if a is None else ArraySpec(a.shape, a.dtype) for a in arrays])


def find_route(
    table: Table,
    form: Form,
    specs: Specs,
    values: Sequence[Any],
    targets: Sequence[Target],
    device: Device | None = None,
) -> Route:
    """`specs` are those of the op's arrays, then those of `out` if it was given."""
    inputs = len(form.arrays)
    request = form.check(specs[:inputs], values)
    if len(specs) > inputs:
        check_outs(request, specs[inputs:])
    explanation = choose(table, request, targets, device)
    if (winner := explanation.winner) is None:
        raise refusal(table, explanation, device=device)
    if len(specs) == inputs and device is None:
        for spec in request.outputs:
            check_fits_machine(spec, f"the result of {request.op}")
    return Route.to(winner, request)


def route_host_call(
    op: str, operands: Operands, values: Sequence[Any], target: TargetLike | None
) -> tuple[Runner, Route]:
    table = REGISTRY.table()
    form = table.form(op)
    route = find_route(table, form, specs_of(operands), values, current(table, target))
    check_writable(op, operands[len(form.arrays) :])
    device = device_of(route.verdict.target)
    run = host_runner(route, operands) if device is None else partial(run_on_device, device, route)
    return run, route


def remember(routes: dict[Any, Any], key: Any, entry: Any, route: Route) -> None:
    """Keep `entry`, and start afresh when the routes have come to hold too much."""
    size = _ROUTE_BYTES if route.verdict.plan is None else _PLAN_BYTES
    for position in route.request.fillers:
        size += route.verdict.specs[position].nbytes  # type: ignore[union-attr]
    held = routes.get("bytes held", 0)
    if held + size > _BUDGET and held > _BUDGET // 2:
        routes.clear()
        held = 0
    with suppress(TypeError):  # an unhashable target or attribute is routed anew each time
        routes[key] = entry
        routes["bytes held"] = held + size


def with_lists_converted(
    table: Table, form: Form, arrays: Sequence[Any], values: Sequence[Any], target: Any
) -> tuple[Any, ...]:
    """A list as the first array becomes float64, or float32 where its target lacks that."""
    if UNTYPED.isdisjoint(map(type, arrays)):
        return tuple(arrays)
    *preferred, last = first_dtypes(arrays)
    for dtype in preferred:
        converted = convert_lists(form, arrays, dtype)
        if suits_first_choice(
            table, form.check(specs_of(converted), values), current(table, target)
        ):
            return converted
    return convert_lists(form, arrays, last)
