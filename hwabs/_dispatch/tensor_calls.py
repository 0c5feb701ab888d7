"""The hot path for ordinary torch tensors on the host. Imported only once the user has torch."""

from collections.abc import Hashable, Sequence
from typing import Any

from numpy import ndarray

from hwabs._dispatch.device_calls import find_device
from hwabs._dispatch.host import Operands
from hwabs._dispatch.lists import with_lists_converted
from hwabs._dispatch.outs import hand_back
from hwabs._dispatch.profiling import PROFILES, run_recorded
from hwabs._dispatch.route_cache import routed
from hwabs._frameworks.torch_internals import (
    has_function_mode,
    is_plain_eager,
    is_tracing,
    without_function_modes,
)
from hwabs._frameworks.torch_memory import PLAIN_TYPES, result_tensor
from hwabs._frameworks.torch_views import lend_views, take_back
from hwabs._frameworks.views import library_of
from hwabs._plugins.registry import REGISTRY

_LEADERS, _profiles = PLAIN_TYPES | {ndarray}, PROFILES.get


def call_if_plain(
    op: str, arrays: Operands, values: Sequence[Any], target: Any, outs: Operands
) -> Any:
    """The call's results, or None if it needs the dispatcher's general path."""
    if type(arrays[0]) not in _LEADERS:
        return None
    if not is_plain_eager():
        return _call_past_function_modes(op, arrays, values, target, outs)
    table, operands = REGISTRY.table(), arrays + outs
    if table.device_targets and find_device(table, operands, target):
        return None
    views, key, has_lists, loans = lend_views(operands)
    if not views or (has_lists and outs):
        return None
    if has_lists:
        views = with_lists_converted(table, table.schema(op), views, values, target)
        key = (key, *[None if view is None else (view.shape, view.dtype) for view in views])
    try:
        return _run(op, views, key, values, target, outs, type(arrays[0]))
    finally:
        del views
        take_back(loans)


def _run(
    op: str,
    views: Operands,
    layouts: Hashable,
    values: Sequence[Any],
    target: Any,
    outs: Operands,
    leader: type,
) -> Any:
    key: Any = (op, target, layouts)
    for value in values:
        key = (key, value, type(value))
    try:
        found = REGISTRY.routes.get(key)
    except TypeError:
        found = None
    run, route = found or routed(key, op, views, values, target)
    results = run_recorded(route, run, views) if _profiles() else run(views)
    if outs or leader is ndarray:
        return hand_back(results, outs, library_of(leader))
    if type(results) is ndarray:
        return result_tensor(results)
    return tuple.__new__(type(results), map(result_tensor, results))


def _call_past_function_modes(*call: Any) -> Any:
    """A mode such as `offload` or a default device would slow each look at a tensor."""
    if not has_function_mode() or is_tracing():
        return None
    with without_function_modes():
        return call_if_plain(*call)
