"""Questions that run no kernel."""

import operator
import reprlib
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

from attrs import evolve

from hwabs._dispatch.current_op import find_op
from hwabs._dispatch.current_target import TargetLike, current, is_named, setting
from hwabs._dispatch.device_calls import find_device
from hwabs._dispatch.dispatcher import op_of_call
from hwabs._dispatch.explanation import Explanation
from hwabs._dispatch.lists import with_lists_converted
from hwabs._dispatch.selection import choose, make_plan, refusal, supporters
from hwabs._frameworks.views import library_of, view_all
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.schema import specs_of
from hwabs._system.forking import no_fork
from hwabs.errors import ArgumentError, UnsupportedError
from hwabs.protocols import Op, Target
from hwabs.targets import label
from hwabs.text import plain

if TYPE_CHECKING:
    from hwabs.planning import Plan


def list_targets() -> list[Target]:
    """Every target, the unavailable ones too."""
    return [entry.target for entry in REGISTRY.table().targets.values()]


def list_ops() -> list[Op]:
    return [schema.op for schema in REGISTRY.table().ops]


def get_op(name: str) -> Op:
    return find_op(REGISTRY.table(), name).op


def list_rewriters() -> list[Any]:
    """What the plugins' `hwabs_rewriters` hooks gave."""
    return list(REGISTRY.table().rewriters)


def explain(
    op: str, /, *arrays: Any, target: TargetLike | None = None, **attrs: Any
) -> Explanation:
    """The kernel that a call would run, and why each other lost. Arrays may be `ArraySpec`s."""
    table = REGISTRY.table()
    schema = op_of_call(table, op, arrays, attrs, target)
    arrays, values = schema.bind(arrays, attrs)
    for name, array in zip(schema.arrays, arrays, strict=True):
        _refuse_size(name, array)
    device, targets = find_device(table, arrays, target) or (None, current(table, target))
    if device is not None:
        arrays = tuple(at.spec if (at := device.locate(array)) else array for array in arrays)
    described = view_all(schema.arrays, [library_of(type(a)).describe(a) for a in arrays])
    specs = specs_of(with_lists_converted(table, schema, described, values, targets))
    with no_fork:
        explanation = choose(table, schema.check(specs, values), targets, device)
    is_by_device = device is not None and not is_named(table, target)
    return evolve(
        explanation, origin="the arrays' device" if is_by_device else setting(table, target)[1]
    )


def _refuse_size(name: str, array: Any) -> None:
    """Taken as data, the shape (4096, 768) would be planned as an array of two values."""
    is_shape = isinstance(array, tuple) and array and all(isinstance(n, Integral) for n in array)
    if is_shape or isinstance(array, str):
        raise ArgumentError(
            f"{name} must be an array or a spec, such as hwabs.ArraySpec((4096, 768), 'float16'); "
            f"got {reprlib.repr(array)}"
        )


def plan(op: str, /, *arrays: Any, target: TargetLike | None = None, **attrs: Any) -> "Plan":
    """How a call would be divided among the tiles, whether or not it fits. Needs no data."""
    table = REGISTRY.table()
    explanation = explain(op, *arrays, target=target, **attrs)
    call, winner = explanation.call, explanation.winner
    if winner and winner.entry and winner.entry.kernel.plan:
        return winner.plan or make_plan(call, winner.target, winner.entry, winner.specs)
    for verdict in explanation.verdicts:
        if verdict.plan is not None:
            return verdict.plan
    if winner is None:
        raise refusal(table, explanation, planned=True)
    planned = ", ".join(supporters(table, call, planned=True)) or "none"
    raise UnsupportedError(
        plain(f"{label(winner.target)} has no planner for {call}. Targets that do: {planned}")
    )


def cycles(
    instruction: str,
    shapes: Iterable[Iterable[int]] = (),
    dtype: Any = "float32",
    *,
    target: TargetLike | None = None,
) -> int:
    """A cycle model's estimate for one instruction on operands of these shapes."""
    if not isinstance(instruction, str):
        raise ArgumentError(f"instruction must be a name, got {instruction!r}")
    try:
        sizes = [tuple(map(operator.index, shape)) for shape in shapes]
    except TypeError:
        raise ArgumentError(f"shapes must be a list like [(64, 128)], got {shapes!r}") from None
    if any(size < 0 for shape in sizes for size in shape):
        raise ArgumentError(f"shapes must have no negative size, got {sizes}")
    targets = current(REGISTRY.table(), target)
    for one in targets:
        if (estimate := _ask_for_cycles(one, instruction, sizes, dtype)) is not None:
            return estimate
    table = REGISTRY.table()
    modelling = {plugin.name for plugin in table.plugins if plugin.cycles}
    modelled = [f.target.name for f in table.targets.values() if f.owner in modelling]
    raise UnsupportedError(
        plain(
            f"there is no cycle model for {instruction} on {', '.join(map(label, targets))}. "
            f"Targets with a cycle model: {', '.join(modelled) or 'none'}"
        )
    )


def _ask_for_cycles(target: Target, instruction: str, shapes: Any, dtype: Any) -> int | None:
    """The plugins are asked in the order in which their kernels would be."""
    table = REGISTRY.table()
    owner = table.entry(target).owner
    ranked = sorted(
        table.plugins, key=lambda p: (-table.config.settings(p.name).priority, p.name != owner)
    )
    for hook in (plugin.cycles for plugin in ranked if plugin.cycles):
        estimate: int | None = hook(
            target=target, instruction=instruction, shapes=shapes, dtype=dtype
        )
        if estimate is not None:
            return estimate
    return None
