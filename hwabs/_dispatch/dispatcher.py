"""The path of every call. What a call needs is worked out once, then found by its signature."""

from collections.abc import Mapping
from functools import partial
from sys import modules
from typing import Any

from numpy import ndarray

from hwabs._dispatch.current_op import find_op
from hwabs._dispatch.current_target import USED, TargetLike, current
from hwabs._dispatch.device_calls import call_on_device, find_device
from hwabs._dispatch.host import Operands
from hwabs._dispatch.lists import with_lists_converted
from hwabs._dispatch.outs import hand_back, outs_of, view_outs
from hwabs._dispatch.profiling import PROFILES, run_recorded
from hwabs._dispatch.route_cache import new_route, routed
from hwabs._frameworks.views import mix_of
from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.table import DispatchTable
from hwabs._schema.schema import Schema
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError

Values = tuple[Any, ...]  # an op's attributes, in its signature's order

_used, _profiles = USED.get, PROFILES.get


def dispatch(
    op: str, /, *arrays: Any, target: TargetLike | None = None, out: Any = None, **attrs: Any
) -> Any:
    """Run the op of this name, a plugin's too, with the arguments of its signature."""
    schema = op_of_call(REGISTRY.table(), op, arrays, attrs, target)
    arrays, values = schema.bind(arrays, attrs)
    return call(schema.full_name, arrays, values, target, out)


def op_of_call(
    table: DispatchTable, op: str, arrays: Operands, attrs: Mapping[str, Any], target: Any
) -> Schema:
    named = table.ops_named(op)
    if len(named) == 1:
        return named[0]
    on_device = find_device(table, (*arrays, *attrs.values()), target)
    return find_op(table, op, on_device[1] if on_device else target)


def call(op: str, arrays: Operands, values: Values, target: Any, out: Any) -> Any:
    """The hot path: plain NumPy arrays in a signature that has been seen before.

    `op` is the op's full name, such as "hwabs.layer_norm".
    """
    if target is None:
        target = _used()
    elif type(target) is list:
        target = tuple(target)
    operands = arrays
    if out is not None:
        operands += (out,) if type(out) is ndarray else outs_of(out)
    key: Any = (op, target)  # nested, which is quicker to build than flat
    for array in operands:
        if type(array) is ndarray:
            key = (key, array.shape, array.dtype, array.flags.num)
        elif array is None:
            key = (key,)
        else:
            return _call_converting(op, arrays, values, target, out)
    for value in values:
        key = (key, value, type(value))  # True equals 1, but is no min_id
    try:
        run, route = REGISTRY.routes[key]
    except (KeyError, TypeError):
        run = None
    if run is None:  # outside the handler, to keep the KeyError out of tracebacks
        run, route = routed(key, op, operands, values, target)
    return run_recorded(route, run, operands) if _profiles() else run(operands)


def _call_converting(op: str, arrays: Operands, values: Values, target: Any, out: Any) -> Any:
    """A call with lists, or with another library's or a device's arrays."""
    if (torch := modules.get("torch")) and torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(call)(op, arrays, values, target, out)  # a graph break
    table = REGISTRY.table()
    schema, outs = table.schema(op), () if out is None else outs_of(out)
    mix = mix_of(*map(type, arrays))
    if mix.has_specs or (outs and ArraySpec in map(type, outs)):
        raise ArgumentError(f"{op} needs data to run; an ArraySpec is for plan and explain")
    if table.device_targets and (found := find_device(table, arrays + outs, target)):
        return call_on_device(table, schema, arrays, values, outs, *found)
    views = mix.view(schema.arrays, arrays)
    if mix.has_lists:
        views = with_lists_converted(table, schema, views, values, target)
    if mix.is_traced:
        from hwabs._frameworks.jax_callback import call_traced

        targets = current(table, target)
        _, route = new_route(op, views, values, targets)
        run = partial(call, op, values=values, target=targets)
        return call_traced(route.call, run, arrays, views, out)
    results = call(op, views, values, target, view_outs(outs) if outs else None)
    if not outs and type(results) is ndarray:
        return mix.wrap(results, arrays[mix.leader])
    return hand_back(results, outs, partial(mix.wrap, like=arrays[mix.leader]))
