"""Calls whose arrays are already on a device."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from numpy import ndarray

from hwabs._dispatch.arguments import check_writable, hand_back, view_outs
from hwabs._dispatch.current_target import current, is_named
from hwabs._dispatch.devices import Placements, run_on_device
from hwabs._dispatch.host import Operands
from hwabs._dispatch.profiling import PROFILES, run_recorded
from hwabs._dispatch.routes import Route
from hwabs._dispatch.routing import find_route, remember, specs_of, with_lists_converted
from hwabs._frameworks.views import NUMPY, library_of, view_all
from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.table import Table
from hwabs._schema.binding import Form
from hwabs._system.forking import no_fork
from hwabs.protocols import Device, Target
from hwabs.targets import device_of


def find_device(
    table: Table, operands: Operands, target: Any
) -> tuple[Device, tuple[Target, ...]] | None:
    """The device that holds any of the operands, and the targets to try for them."""
    named = current(table, target) if is_named(table, target) else ()
    may_be_elsewhere = any(
        (library := library_of(type(array))) is NUMPY or not library.is_on_host(array)
        for array in operands
        if not isinstance(array, ndarray)
    )
    for owner in (*named, *table.device_targets) if may_be_elsewhere else named:
        device = device_of(owner)
        if device is not None and any(map(device.locate, operands)):
            return device, named or (owner,)
    return None


def call_on_device(
    table: Table,
    form: Form,
    arrays: Operands,
    values: Sequence[Any],
    outs: Operands,
    device: Device,
    targets: tuple[Target, ...],
) -> Any:
    given = arrays + outs
    placements = [None if array is None else device.locate(array) for array in given]
    for name, array, at in zip(
        (*form.arrays, *["out"] * len(outs)), given, placements, strict=True
    ):
        if at is not None:
            library_of(type(array)).check(name, array)
    operands, specs = given, tuple([at and at.spec for at in placements])
    if placements.count(None) > sum(array is None for array in given):  # some are on the host
        known = _describe(table, form, given, placements, values, targets)
        operands = tuple(a if at else k for a, k, at in zip(given, known, placements, strict=True))
        specs = specs_of(known)
    route = _route(table, form, specs, values, targets, device)
    run = partial(run_on_device, device, route, operands, placements)
    results = run_recorded(route, run) if PROFILES.get() else run()
    return hand_back(results, outs, lambda result: result) if outs else results


def _describe(
    table: Table,
    form: Form,
    given: Operands,
    placements: Placements,
    values: Sequence[Any],
    targets: tuple[Target, ...],
) -> Operands:
    """A spec for each operand on the device, and a NumPy array for each other."""
    inputs = len(form.arrays)
    known = [at.spec if at else array for array, at in zip(given, placements, strict=True)]
    arrays = with_lists_converted(
        table, form, view_all(form.arrays, known[:inputs]), values, targets
    )
    outs = view_outs(known[inputs:])
    check_writable(form.op.name, outs)
    return arrays + outs


def _route(
    table: Table,
    form: Form,
    specs: Any,
    values: Sequence[Any],
    targets: tuple[Target, ...],
    device: Device,
) -> Route:
    key, routes = (
        (form.op.name, targets, device, specs, *values, *map(type, values)),
        REGISTRY.routes,
    )
    try:
        route: Route | None = routes.get(key)
    except TypeError:
        route = None
    if route is None:
        with no_fork:
            route = find_route(table, form, specs, values, targets, device)
        remember(routes, key, route, route)
    return route
