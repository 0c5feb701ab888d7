"""The path of every call. What a call needs is worked out once, then found by its signature."""

from functools import partial
from typing import Any

from numpy import ndarray

from hwabs.arrays import UNTYPED, check_writable, out_name, outs_of, view_inputs
from hwabs.binding import Form
from hwabs.devices import run_on_device
from hwabs.errors import ArgumentError
from hwabs.host import Operands
from hwabs.interop import NUMPY, JaxTracer, library_of
from hwabs.profiling import PROFILES, run_recorded
from hwabs.protocols import Device, Target
from hwabs.registry import REGISTRY
from hwabs.routing import find_route, remember, route_host_call, specs_of, with_lists_converted
from hwabs.scope import USED, TargetLike, current, frozen, is_named
from hwabs.specs import ArraySpec
from hwabs.table import Table
from hwabs.targets import device_of

Values = tuple[Any, ...]  # an op's attributes, in its signature's order

_used, _profiles = USED.get, PROFILES.get


def dispatch(
    op: str, /, *arrays: Any, target: TargetLike | None = None, out: Any = None, **attrs: Any
) -> Any:
    """Run the op of this name, a plugin's too, with the arguments of its signature."""
    arrays, values = REGISTRY.table().form(op).bind(arrays, attrs)
    return call(op, arrays, values, target, out)


def call(op: str, arrays: Operands, values: Values, target: Any, out: Any) -> Any:
    """The hot path: plain NumPy arrays in a signature that has been seen before."""
    if target is None:
        target = _used()
    elif type(target) is list:
        target = tuple(target)
    operands = (
        arrays if out is None else arrays + ((out,) if type(out) is ndarray else outs_of(out))
    )
    signature = [op, target]
    for array in operands:
        if type(array) is ndarray:
            signature += (array.shape, array.dtype, array.flags.num)
        elif array is None:
            signature.append(None)
        else:
            return _call_converting(op, arrays, values, target, out)
    for value in values:
        signature += (value, type(value))  # True equals 1, but is no min_id
    key, routes = tuple(signature), REGISTRY.routes
    try:
        run, route = routes[key]
    except (KeyError, TypeError):
        run = None
    if run is None:  # outside the handler, to keep the KeyError out of tracebacks
        run, route = route_host_call(op, operands, values, target)
        remember(routes, key, (run, route), route)
    return run_recorded(route, run, operands) if _profiles() else run(operands)


def _call_converting(op: str, arrays: Operands, values: Values, target: Any, out: Any) -> Any:
    """A call with lists, or with another library's or a device's arrays."""
    table = REGISTRY.table()
    form, outs = table.form(op), outs_of(out)
    if table.device_targets and (found := find_device(table, arrays + outs, target)):
        return _call_on_device(table, form, arrays, values, outs, *found)
    views = with_lists_converted(table, form, view_inputs(form, arrays), values, target)
    if ArraySpec in map(type, views):
        raise ArgumentError(f"{op} needs data to run; an ArraySpec is for plan and explain")
    if JaxTracer in map(type, map(library_of, map(type, arrays))):
        from hwabs.tracing import call_traced

        request = form.check(specs_of(views), values)
        run = partial(call, op, values=values, target=current(table, target), out=None)
        return call_traced(request, run, arrays, views, out)
    results = call(op, views, values, target, _view_outs(outs))
    like = next((a for a in arrays if a is not None and type(a) not in UNTYPED), None)
    wrap = library_of(type(like)).wrap
    if not outs and type(results) is ndarray:
        return wrap(results, like)
    return _hand_back(results, outs, partial(wrap, like=like))


def _view_outs(outs: Operands) -> Operands:
    return tuple(
        None if out is None else library_of(type(out)).view_to_write(out_name(n, len(outs)), out)
        for n, out in enumerate(outs)
    )


def _hand_back(results: Any, outs: Operands, wrap: Any) -> Any:
    """The caller's own `out` objects, and new results as `wrap` makes them."""
    parts = list(results) if isinstance(results, tuple) else [results]
    for position, out in enumerate(outs or [None] * len(parts)):
        if out is None:
            parts[position] = wrap(parts[position])
        else:
            library_of(type(out)).mark_written(out)
            parts[position] = out
    return tuple.__new__(type(results), parts) if isinstance(results, tuple) else parts[0]


def find_device(
    table: Table, operands: Operands, target: Any
) -> tuple[Device, tuple[Target, ...]] | None:
    """The device that holds any of the operands, and the targets to try for them."""
    named = current(table, target) if is_named(table, target) else ()
    may_be_elsewhere = any(
        (library := library_of(type(array))) is NUMPY or not library.is_on_host(array)
        for array in operands
        if array is not None and type(array) is not ndarray
    )
    for owner in (*named, *table.device_targets) if may_be_elsewhere else named:
        device = device_of(owner)
        if device is not None and any(map(device.locate, operands)):
            return device, named or (owner,)
    return None


def _call_on_device(
    table: Table,
    form: Form,
    arrays: Operands,
    values: Values,
    outs: Operands,
    device: Device,
    targets: tuple[Target, ...],
) -> Any:
    given, inputs = arrays + outs, len(arrays)
    placements = list(map(device.locate, given))
    names = (*form.arrays, *["out"] * len(outs))
    for name, array, placement in zip(names, given, placements, strict=True):
        if placement:
            library_of(type(array)).check(name, array)
    # Specs stand in for what is on the device while the rest becomes NumPy arrays.
    described = [at.spec if at else array for array, at in zip(given, placements, strict=True)]
    views = with_lists_converted(
        table, form, view_inputs(form, described[:inputs]), values, targets
    )
    host_outs = _view_outs(tuple(None if at else o for o, at in zip(outs, placements[inputs:])))
    check_writable(form.op.name, host_outs)
    views += host_outs
    operands = tuple(a if at else v for a, v, at in zip(given, views, placements, strict=True))
    specs = tuple(
        at.spec if at else spec for spec, at in zip(specs_of(views), placements, strict=True)
    )
    key, routes = (
        (form.op.name, frozen(targets), specs, values, *map(type, values)),
        REGISTRY.routes,
    )
    try:
        route = routes.get(key)
    except TypeError:
        route = None
    if route is None:
        route = find_route(table, form, specs, values, targets, device)
        remember(routes, key, route, route)
    run = partial(run_on_device, device, route, operands, placements)
    results = run_recorded(route, run) if _profiles() else run()
    return _hand_back(results, outs, lambda result: result) if outs else results
