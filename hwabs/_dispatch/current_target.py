"""Which target a call goes to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from hwabs._frameworks.jax_cache_key import JitCacheKey
from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.table import DispatchTable
from hwabs.errors import ArgumentError, UnknownNameError
from hwabs.protocols import Target
from hwabs.targets import variant

TargetLike = str | Target | Sequence[str | Target]

DEFAULT_TARGET = "cpu"
ARGUMENT = "the target argument"
USED: ContextVar[Any] = ContextVar("hwabs.use", default=None)
JIT_CACHE_KEY = JitCacheKey(lambda: (USED.get() or REGISTRY.default_target, REGISTRY.plugins))


def get_target(target: str | Target | None = None, /, **overrides: Any) -> Target:
    """The target of this name, or the current one; with overrides, a variant of it."""
    table = REGISTRY.table()
    found = current(table, None)[0] if target is None else _resolve_one(table, target)
    return variant(found, overrides) if overrides else found


@contextmanager
def use(target: TargetLike) -> Iterator[Target]:
    """Send the calls of this thread or async task to `target`, or to the first of a list."""
    first, *_ = resolve(REGISTRY.table(), target)
    JIT_CACHE_KEY.before_change()
    before = USED.get()
    try:  # Ctrl-C may come as `set` returns, before a token could be stored
        USED.set(frozen(target))
        yield first
    finally:
        try:
            JIT_CACHE_KEY.before_change()
        finally:  # even after Ctrl-C
            USED.set(before)


def set_default_target(target: TargetLike | None) -> None:
    """Replace the default for the whole process. None goes back to the configured one."""
    if target is not None:
        resolve(REGISTRY.table(), target)
    JIT_CACHE_KEY.before_change()
    REGISTRY.default_target = frozen(target)
    REGISTRY.forget_calls()


def frozen(target: Any) -> Any:
    """A list as a tuple: hashable, and safe from later changes."""
    return tuple(target) if isinstance(target, list) else target


def setting(table: DispatchTable, target: TargetLike | None) -> tuple[TargetLike, str]:
    """What decides where a call with this `target` argument goes, and where that was set."""
    if target is not None:
        return target, ARGUMENT
    if (used := USED.get()) is not None:
        return used, "hwabs.use"
    if REGISTRY.default_target is not None:
        return REGISTRY.default_target, "hwabs.set_default_target"
    return table.config.default_target or DEFAULT_TARGET, table.config.default_origin


def is_named(table: DispatchTable, target: TargetLike | None) -> bool:
    """Whether the user has chosen a target. Settings that only repeat the default choose none."""
    chosen, origin = setting(table, target)
    return origin != table.config.default_origin or chosen not in (
        DEFAULT_TARGET,
        (DEFAULT_TARGET,),
    )


def current(table: DispatchTable, target: TargetLike | None) -> tuple[Target, ...]:
    """The targets to try, in order, for a call with this `target` argument."""
    chosen, origin = setting(table, target)
    try:
        return resolve(table, chosen)
    except UnknownNameError as error:
        if origin == ARGUMENT:
            raise
        raise UnknownNameError(f"{origin}: {error}") from None


def resolve(table: DispatchTable, target: TargetLike) -> tuple[Target, ...]:
    if type(target) is not tuple and (
        isinstance(target, str) or hasattr(target, "name") or not isinstance(target, Sequence)
    ):
        return (_resolve_one(table, target),)
    if not target:
        raise ArgumentError("target must not be an empty list")
    return tuple([_resolve_one(table, one) for one in target])


def _resolve_one(table: DispatchTable, target: Any) -> Target:
    if isinstance(target, str):
        return table.entry(target).target
    if not isinstance(getattr(target, "name", None), str):
        raise ArgumentError(f"target must be a name, a Target or a list of them, got {target!r}")
    # By name, as a class that was pickled by value comes back as another.
    expected = type(table.entry(target).target).__name__
    if all(kind.__name__ != expected for kind in type(target).__mro__):
        raise ArgumentError(
            f"target {target.name!r} must be a {expected}, got {target!r}; "
            "make variants with hwabs.get_target"
        )
    found: Target = target
    return found
