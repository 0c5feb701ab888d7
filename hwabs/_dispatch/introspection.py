"""Questions that run no kernel."""

import operator
import reprlib
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

from hwabs._dispatch.current_target import TargetLike, current
from hwabs._dispatch.device_calls import find_device
from hwabs._dispatch.explanation import Explanation
from hwabs._dispatch.routing import specs_of, with_lists_converted
from hwabs._dispatch.selection import choose, make_plan, refusal, supporters
from hwabs._frameworks.views import library_of, view_all
from hwabs._plugins.registry import REGISTRY
from hwabs._system.forking import no_fork
from hwabs.errors import ArgumentError, UnsupportedError
from hwabs.protocols import Op, Target
from hwabs.targets import label
from hwabs.text import plain

if TYPE_CHECKING:
    from hwabs.planning import Plan


def list_targets() -> list[Target]:
    """Every target, the unavailable ones too."""
    return [family.target for family in REGISTRY.table().families.values()]


def list_ops() -> list[Op]:
    return [form.op for form in REGISTRY.table().ops.values()]


def get_op(name: str) -> Op:
    return REGISTRY.table().form(name).op


def list_rewriters() -> list[Any]:
    """What the plugins' `hwabs_rewriters` hooks gave."""
    return list(REGISTRY.table().rewriters)


def explain(
    op: str, /, *arrays: Any, target: TargetLike | None = None, **attrs: Any
) -> Explanation:
    """The kernel that a call would run, and why each other lost. Arrays may be `ArraySpec`s."""
    table = REGISTRY.table()
    form = table.form(op)
    arrays, values = form.bind(arrays, attrs)
    for name, array in zip(form.arrays, arrays, strict=True):
        _refuse_size(name, array)
    device, targets = find_device(table, arrays, target) or (None, current(table, target))
    if device is not None:
        arrays = tuple(at.spec if (at := device.locate(array)) else array for array in arrays)
    described = view_all(form.arrays, [library_of(type(a)).describe(a) for a in arrays])
    specs = specs_of(with_lists_converted(table, form, described, values, targets))
    with no_fork:
        return choose(table, form.check(specs, values), targets, device)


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
    request, winner = explanation.request, explanation.winner
    if winner and winner.offer and winner.offer.kernel.plan:
        return winner.plan or make_plan(request, winner.target, winner.offer, winner.specs)
    for verdict in explanation.verdicts:
        if verdict.plan is not None:
            return verdict.plan
    if winner is None:
        raise refusal(table, explanation, planned=True)
    planned = ", ".join(supporters(table, request, planned=True)) or "none"
    raise UnsupportedError(
        plain(f"{label(winner.target)} has no planner for {request}. Targets that do: {planned}")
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
    modelled = [f.target.name for f in table.families.values() if f.owner in modelling]
    raise UnsupportedError(
        plain(
            f"there is no cycle model for {instruction} on {', '.join(map(label, targets))}. "
            f"Targets with a cycle model: {', '.join(modelled) or 'none'}"
        )
    )


def _ask_for_cycles(target: Target, instruction: str, shapes: Any, dtype: Any) -> int | None:
    """The plugins are asked in the order in which their kernels would be."""
    table = REGISTRY.table()
    owner = table.family(target).owner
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
