"""A route: all that is decided once for calls with the same target, shapes and attributes."""

import os
import threading
from collections.abc import Callable
from inspect import signature
from typing import Any

import attrs

from hwabs._dispatch.explanation import Explanation, Verdict
from hwabs._dispatch.plain_functions import plain_launch
from hwabs._kernels import load
from hwabs._plugins.table import KernelEntry
from hwabs._schema.reference import as_tuple
from hwabs._schema.schema import CallSpec
from hwabs.errors import PluginError
from hwabs.targets import device_of

Launch = Callable[..., Any]

_locks: dict[str, threading.RLock] = {}  # by plugin, as its kernels share what is not thread-safe
if hasattr(os, "register_at_fork"):  # a lock's holder does not exist in the child
    os.register_at_fork(after_in_child=_locks.clear)


@attrs.frozen
class Route:
    call: CallSpec
    verdict: Verdict
    entry: KernelEntry
    fallback_reason: str | None
    launch: Launch  # (*arrays, *outputs)
    device_fillers: dict[int, Any] = attrs.Factory(dict)  # omitted arrays, once on the device

    @classmethod
    def of(cls, explanation: Explanation) -> "Route":
        call, verdict = explanation.call, explanation.winner
        assert verdict is not None
        assert verdict.entry is not None
        launch = _make_launch(verdict.entry, verdict, call)
        return cls(call, verdict, verdict.entry, explanation.fallback_reason, launch)

    def takes_strided(self, position: int) -> bool:
        return self.entry.kernel.takes_strided(self.call.schema.arrays[position])

    def check_returned(self, returned: Any, outputs: Any) -> None:
        """A kernel may hand back its outputs, as `np.add(..., out=out)` does, but nothing else."""
        parts = as_tuple(returned)
        if not all(any(part is output for output in outputs) for part in parts):
            raise PluginError(
                f"{self.entry} returned {type(returned).__name__}; a kernel must fill `out` "
                "(out[...] = result) and return nothing"
            )


def _make_launch(entry: KernelEntry, verdict: Verdict, call: CallSpec) -> Launch:
    if call.is_empty:
        return lambda *operands: None
    make = _launch_of_run if entry.kernel.run else _prepared_launch
    if entry.kernel.thread_safe:
        return make(entry, verdict, call)
    return _locked(entry.plugin, _locked(entry.plugin, make)(entry, verdict, call))


def _prepared_launch(entry: KernelEntry, verdict: Verdict, call: CallSpec) -> Launch:
    assert entry.kernel.prepare is not None
    prepare, keywords = load(entry.kernel.prepare), call.attributes
    if verdict.plan is not None and _takes_plan(prepare):
        keywords = {"plan": verdict.plan, **keywords}
    launch: Launch = prepare(verdict.target, *verdict.specs, **keywords)
    if not callable(launch):
        raise PluginError(f"{entry} must return the function that runs the call, got {launch!r}")
    return launch


def _takes_plan(prepare: Callable[..., Any]) -> bool:
    parameter = signature(prepare).parameters.get("plan")
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


def _launch_of_run(entry: KernelEntry, verdict: Verdict, call: CallSpec) -> Launch:
    assert entry.kernel.run is not None
    if entry.kernel.returns:
        return plain_launch(entry.kernel, call, device_of(verdict.target))
    run, target, attributes = load(entry.kernel.run), (verdict.target,), call.attributes
    inputs = len(call.specs)
    outputs = -1 if call.container is None else slice(inputs, None)

    def launch(*operands: Any) -> Any:
        return run(*target + operands[:inputs], out=operands[outputs], **attributes)

    return launch


def _locked(plugin: str, function: Launch) -> Launch:
    def locked(*args: Any) -> Any:
        with _locks.get(plugin) or _locks.setdefault(plugin, threading.RLock()):
            return function(*args)

    return locked
