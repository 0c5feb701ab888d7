"""A route: all that is decided once for calls with the same target, shapes and attributes."""

import os
import threading
from collections.abc import Callable
from inspect import signature
from typing import Any

import attrs

from hwabs._dispatch.explanation import Verdict
from hwabs._kernels import load
from hwabs._plugins.table import Offer
from hwabs._schema.binding import Request
from hwabs.errors import PluginError

Launch = Callable[..., Any]

_locks: dict[str, threading.RLock] = {}  # by plugin, as its kernels share what is not thread-safe
if hasattr(os, "register_at_fork"):  # a lock's holder does not exist in the child
    os.register_at_fork(after_in_child=_locks.clear)


@attrs.frozen
class Route:
    request: Request
    verdict: Verdict
    offer: Offer
    launch: Launch  # (*arrays, *outputs)
    device_fillers: dict[int, Any] = attrs.Factory(dict)  # omitted arrays, once on the device

    @classmethod
    def to(cls, verdict: Verdict, request: Request) -> "Route":
        offer = verdict.offer
        assert offer is not None
        if request.is_empty:
            return cls(request, verdict, offer, lambda *operands: None)
        make = _launch_of_run if offer.kernel.run else _prepared_launch
        if offer.kernel.thread_safe:
            return cls(request, verdict, offer, make(offer, verdict, request))
        launch = _locked(offer.plugin, make)(offer, verdict, request)
        return cls(request, verdict, offer, _locked(offer.plugin, launch))

    def takes_strided(self, position: int) -> bool:
        return self.offer.kernel.takes_strided(self.request.form.arrays[position])

    def check_returned(self, returned: Any, outputs: Any) -> None:
        """A kernel may hand back its outputs, as `np.add(..., out=out)` does, but nothing else."""
        parts = returned if isinstance(returned, tuple | list) else (returned,)
        if not all(any(part is output for output in outputs) for part in parts):
            raise PluginError(
                f"{self.offer} returned {type(returned).__name__}; a kernel must fill `out` "
                "(out[...] = result) and return nothing"
            )


def _prepared_launch(offer: Offer, verdict: Verdict, request: Request) -> Launch:
    assert offer.kernel.prepare is not None
    prepare, keywords = load(offer.kernel.prepare), request.attributes
    if verdict.plan is not None and _takes_plan(prepare):
        keywords = {"plan": verdict.plan, **keywords}
    launch: Launch = prepare(verdict.target, *verdict.specs, **keywords)
    if not callable(launch):
        raise PluginError(f"{offer} must return the function that runs the call, got {launch!r}")
    return launch


def _takes_plan(prepare: Callable[..., Any]) -> bool:
    parameter = signature(prepare).parameters.get("plan")
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


def _launch_of_run(offer: Offer, verdict: Verdict, request: Request) -> Launch:
    assert offer.kernel.run is not None
    run, target, attributes = load(offer.kernel.run), (verdict.target,), request.attributes
    inputs = len(request.specs)
    outputs = -1 if request.container is None else slice(inputs, None)

    def launch(*operands: Any) -> Any:
        return run(*target + operands[:inputs], out=operands[outputs], **attributes)

    return launch


def _locked(plugin: str, function: Launch) -> Launch:
    def locked(*args: Any) -> Any:
        with _locks.get(plugin) or _locks.setdefault(plugin, threading.RLock()):
            return function(*args)

    return locked
