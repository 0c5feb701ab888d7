"""Recording calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import TYPE_CHECKING, Any

from hwabs._dispatch.routes import Route
from hwabs._system.signals import preload
from hwabs.targets import device_of

if TYPE_CHECKING:
    from hwabs.planning._profile import Profile

PROFILES: ContextVar[tuple["Profile", ...]] = ContextVar("hwabs.profile", default=())


@contextmanager
def profile() -> Iterator["Profile"]:
    """Record the calls of this thread or async task: each one's op, target, time and plan."""
    preload("hwabs.planning._profile")
    from hwabs.planning._profile import Profile

    calls, before = Profile(), PROFILES.get()
    try:  # Ctrl-C may come as `set` returns, before a token could be stored
        PROFILES.set((*before, calls))
        yield calls
    finally:
        PROFILES.set(before)


def record(*fields: Any, **more: Any) -> None:
    """Add a `Call` with these fields to each open profile."""
    from hwabs.planning._profile import Call

    call = Call(*fields, **more)
    for calls in PROFILES.get():
        calls.record(call)


def run_recorded(route: Route, run: Callable[..., Any], *args: Any) -> Any:
    target = route.verdict.target
    device = device_of(target)
    if device is not None:
        device.wait()  # work queued earlier is not this call's
    start = perf_counter()
    result = run(*args)
    if device is not None:
        device.wait()
    seconds = perf_counter() - start
    specs = tuple(filter(None, route.call.specs))
    record(route.call.op, target, specs, start, seconds, route.verdict.plan, route.fallback_reason)
    return result
