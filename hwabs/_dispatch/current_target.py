"""Which target a call goes to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.table import Table
from hwabs.errors import ArgumentError, UnknownNameError
from hwabs.protocols import Target
from hwabs.targets import variant

TargetLike = str | Target | Sequence[str | Target]

DEFAULT_TARGET = "cpu"
USED: ContextVar[Any] = ContextVar("hwabs.use", default=None)


def get_target(target: str | Target | None = None, /, **overrides: Any) -> Target:
    """The target of this name, or the current one; with overrides, a variant of it."""
    table = REGISTRY.table()
    found = current(table, None)[0] if target is None else _resolve_one(table, target)
    return variant(found, overrides) if overrides else found


@contextmanager
def use(target: TargetLike) -> Iterator[Target]:
    """Send the calls of this thread or async task to `target`, or to the first of a list."""
    first, *_ = resolve(REGISTRY.table(), target)
    token = USED.set(frozen(target))
    try:
        yield first
    finally:
        USED.reset(token)


def set_default_target(target: TargetLike | None) -> None:
    """Replace the default for the whole process. None goes back to the configured one."""
    if target is not None:
        resolve(REGISTRY.table(), target)
    REGISTRY.default_target = frozen(target)
    REGISTRY.forget_calls()


def frozen(target: Any) -> Any:
    """A list as a tuple: hashable, and safe from later changes."""
    return tuple(target) if isinstance(target, list) else target


def is_named(table: Table, target: TargetLike | None) -> bool:
    """Whether the user has chosen a target. Settings that only repeat the default choose none."""
    chosen = target is not None or USED.get() is not None or REGISTRY.default_target is not None
    return chosen or table.config.default_target not in (None, (DEFAULT_TARGET,))


def current(table: Table, target: TargetLike | None) -> tuple[Target, ...]:
    """The targets to try, in order, for a call with this `target` argument."""
    for choice in (target, USED.get(), REGISTRY.default_target):
        if choice is not None:
            return resolve(table, choice)
    try:
        return resolve(table, table.config.default_target or DEFAULT_TARGET)
    except UnknownNameError as error:
        raise UnknownNameError(f"{table.config.default_origin}: {error}") from None


def resolve(table: Table, target: TargetLike) -> tuple[Target, ...]:
    if isinstance(target, str) or hasattr(target, "name") or not isinstance(target, Sequence):
        return (_resolve_one(table, target),)
    if not target:
        raise ArgumentError("target must not be an empty list")
    return tuple(_resolve_one(table, one) for one in target)


def _resolve_one(table: Table, target: Any) -> Target:
    if isinstance(target, str):
        return table.family(target).target
    if not isinstance(getattr(target, "name", None), str):
        raise ArgumentError(f"target must be a name, a Target or a list of them, got {target!r}")
    # By name, as a class that was pickled by value comes back as another.
    expected = type(table.family(target).target).__name__
    if all(kind.__name__ != expected for kind in type(target).__mro__):
        raise ArgumentError(
            f"target {target.name!r} must be a {expected}, got {target!r}; "
            "make variants with hwabs.get_target"
        )
    found: Target = target
    return found
