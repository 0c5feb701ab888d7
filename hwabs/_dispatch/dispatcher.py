"""The path of every call. What a call needs is worked out once, then found by its signature."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from sys import modules
from typing import Any

from numpy import broadcast_to, ndarray, zeros

from hwabs._dispatch.current_op import find_op
from hwabs._dispatch.current_target import JIT_CACHE_KEY, USED, TargetLike, setting
from hwabs._dispatch.device_calls import call_on_device, find_device
from hwabs._dispatch.host import Operands
from hwabs._dispatch.lists import with_lists_converted
from hwabs._dispatch.outs import hand_back, outs_of, view_outs
from hwabs._dispatch.profiling import PROFILES, run_recorded
from hwabs._dispatch.route_cache import new_route, routed
from hwabs._frameworks.views import OperandTypes, operand_types
from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.table import DispatchTable
from hwabs._schema.schema import Schema
from hwabs._specs import ArraySpec
from hwabs._system.signals import preload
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
    outs = () if out is None else outs_of(out)
    if torch := modules.get("torch"):
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(call)(op, arrays, values, target, out)  # a graph break
        if (results := _quick_call_for_tensors()(op, arrays, values, target, outs)) is not None:
            return results
    types = operand_types(len(arrays), *map(type, arrays + outs))
    if types.torch is None or types.torch.is_plain_eager():
        return _call_eager(op, values, target, types, arrays, outs)
    names = (*REGISTRY.table().schema(op).arrays, *["out"] * len(outs))
    run = partial(_call_eager, op, values, target, types)
    return types.torch.call_unwatched(run, names, arrays, outs)


@cache
def _quick_call_for_tensors() -> Callable[..., Any]:
    preload("hwabs._dispatch.tensor_calls")
    from hwabs._dispatch.tensor_calls import call_if_plain  # which imports torch

    return call_if_plain


def _call_eager(
    op: str, values: Values, target: Any, types: OperandTypes, arrays: Operands, outs: Operands
) -> Any:
    table = REGISTRY.table()
    if types.has_specs:
        raise ArgumentError(f"{op} needs data to run; an ArraySpec is for plan and explain")
    if table.device_targets and (found := find_device(table, arrays + outs, target)):
        return call_on_device(table, table.schema(op), arrays, values, outs, *found)
    schema = table.schema(op)
    views = types.view(schema.arrays, arrays)
    if types.has_lists:
        views = with_lists_converted(table, schema, views, values, target)
    if types.has_tracers:
        return _call_traced(op, arrays, views, values, target, outs)
    results = call(op, views, values, target, view_outs(outs) if outs else None)
    return hand_back(results, outs, types.result_library, arrays[types.leader])


def _call_traced(
    op: str, arrays: Operands, views: Operands, values: Values, target: Any, outs: Operands
) -> Any:
    preload("hwabs._frameworks.jax_callback")
    from hwabs._frameworks.jax_callback import call_traced

    JIT_CACHE_KEY.before_tracing()
    # Names are resolved at each run, so that the call follows `register` and `unregister`.
    named, _ = setting(REGISTRY.table(), target)
    stand_ins = tuple(
        broadcast_to(zeros((), view.dtype), view.shape) if type(view) is ArraySpec else view
        for view in views
    )
    _, route = new_route(op, stand_ins, values, target)
    if outs:
        raise ArgumentError(f"{route.call.op}: out cannot be used inside a JAX transformation")
    return call_traced(route.call, partial(call, op, values=values, target=named), arrays, views)
