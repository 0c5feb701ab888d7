"""Checking one function, by way of a plugin that lasts as long as the run."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve, frozen

from hwabs._dispatch.current_op import find_op
from hwabs._dispatch.plain_functions import bind_function
from hwabs._frameworks.conversion import to_framework
from hwabs._kernels import Kernel, check_framework
from hwabs._plugins.registry import REGISTRY, register, unregister
from hwabs.conformance._cases.groups import DEFAULT_TIMEOUT
from hwabs.conformance._checking.calling import on_numpy
from hwabs.conformance._checking.example_op import ExampleOp
from hwabs.conformance._reports.report import Report
from hwabs.conformance._running.selection import Names, select
from hwabs.conformance._running.suite import run
from hwabs.errors import ArgumentError, PluginError
from hwabs.files import StrPath
from hwabs.hookspecs import hookimpl
from hwabs.targets import TargetSpec, canonical
from hwabs.text import cause_text

NAME = "check"  # of the plugin and of its target, and so the start of each case's id

_one_at_a_time = threading.RLock()


def check(
    function: Callable[..., Any],
    op: str | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    example: Any = None,
    arrays: str = "numpy",
    device: Any = None,
    relaxed: str | Iterable[str] = (),
    strided: bool | Iterable[str] = False,
    declines: Callable[..., Any] | None = None,
    dtypes: Names = None,
    cases: Names = None,
    level: str = "standard",
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    jobs: int | None = None,
    known_failures: StrPath | None = None,
    replay: StrPath | None = None,
    fail_fast: bool = False,
    in_process: bool = False,
) -> Report:
    """Hold a function that returns its result to an op, or to a reference of your own.

    Args:
        function: It gets the op's required arrays, and whichever other arguments it names.
        op: The name of the op that it implements.
        reference: Instead of `op`, a plain version of the function. Its floats are float64.
        example: With `reference`, the arguments of one call: a tuple, a mapping of keywords or
            one array. A list of tuples or mappings gives several.
        arrays: What `function` and `reference` take: "numpy", "torch" or "jax".
        device: Where their arrays are put, such as "cuda".
        relaxed, strided, declines: As for `hwabs.Kernel`.
        dtypes: By default all four floats for an op, and the example's own for a reference.

    The other arguments are those of `hwabs.conform`.
    """
    _check_arguments(function, op, reference, example, arrays, device)
    options: dict[str, Any] = {"relaxed": relaxed, "strided": strided, "declines": declines}
    with _one_at_a_time:
        if reference is None:
            plugin = _Plugin(_kernel_for_op(function, op, arrays, device, options))
        else:
            own = ExampleOp(function, reference, example, arrays, device)
            while any(
                s.name == canonical(own.name) and not s.is_built_in for s in REGISTRY.table().ops
            ):
                own.name += "_"
            plugin = _Plugin(Kernel(own.name, own.run, arrays="numpy", **options), own)
            dtypes = own.dtypes if dtypes is None and replay is None else dtypes
        with _loaded(plugin):
            selection = select(
                NAME,
                ops=plugin.kernel.op if replay is None else None,
                dtypes=dtypes,
                cases=cases,
                level=level,
                seed=seed,
                timeout=timeout,
                replay=replay,
            )
            shown = {"arrays": arrays != "numpy" and arrays, "device": device and str(device)}
            shown |= {"relaxed": list(plugin.kernel.relaxed), "strided": plugin.kernel.strided}
            report = run(
                evolve(selection, check=_call_text(function, op, reference, declines, shown)),
                jobs=1 if device is not None and jobs is None else jobs,
                known_failures=known_failures,
                fail_fast=fail_fast,
                in_process=in_process,
            )
    results = [evolve(result, loaded=partial(_loaded, plugin)) for result in report.results]
    return evolve(report, results=results)


def _check_arguments(
    function: object, op: object, reference: object, example: object, arrays: object, device: object
) -> None:
    check_framework(arrays)
    if not callable(function):
        raise ArgumentError(f"check takes a function first, got {function!r}")
    if (
        callable(op)
        or (op is None) == (reference is None)
        or (reference is None) != (example is None)
    ):
        raise ArgumentError(
            'check needs either the name of an op, as in check(f, "layer_norm"), or both a '
            "reference and an example, as in check(f, reference=g, example=(x, w))"
        )
    if reference is not None and not callable(reference):
        raise ArgumentError(f"reference must be a function, got {reference!r}")
    if device is not None:
        if arrays == "numpy":
            raise ArgumentError('device needs arrays="torch" or arrays="jax"')
        try:
            to_framework(np.zeros(1, np.float32), str(arrays), device)
        except Exception as error:
            raise ArgumentError(f"cannot use the device {device!r}: {cause_text(error)}") from error


def _kernel_for_op(
    function: Callable[..., Any], op: object, arrays: str, device: Any, options: dict[str, Any]
) -> Kernel:
    schema = find_op(REGISTRY.table(), op)
    try:
        bind_function(function, schema)
    except PluginError as error:
        raise ArgumentError(str(error)) from None
    return Kernel(schema.full_name, on_numpy(function, arrays, device), arrays="numpy", **options)


@frozen
class _Plugin:
    kernel: Kernel
    op: ExampleOp | None = None

    @hookimpl
    def hwabs_targets(self) -> list[TargetSpec]:
        return [TargetSpec(NAME, ub_size=1 << 16)]

    @hookimpl
    def hwabs_kernels(self) -> list[Kernel]:
        return [self.kernel]

    @hookimpl
    def hwabs_ops(self) -> list[ExampleOp]:
        return [self.op] if self.op else []


@contextmanager
def _loaded(plugin: _Plugin) -> Iterator[None]:
    with _one_at_a_time:
        register(plugin, NAME)
        try:
            yield
        finally:
            unregister(NAME)


def _call_text(
    function: object, op: object, reference: object, declines: object, shown: dict[str, Any]
) -> str:
    """This call as the user may have written it, up to the options that choose a case."""

    def named(one: object, otherwise: str) -> str:
        name = getattr(one, "__name__", "")
        return name if name.isidentifier() else otherwise

    words = [named(function, "function")]
    if reference is None:
        words.append(repr(op))
    else:
        words += [f"reference={named(reference, 'reference')}", "example=example"]
    words += [f"{name}={value!r}" for name, value in shown.items() if value]
    words += [f"declines={named(declines, 'declines')}"] if declines else []
    return f"hwabs.check({', '.join(words)}"
