"""Kernels that are plain functions: they take what their signatures name, and return results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from inspect import Parameter, signature
from typing import Any, cast

import attrs
import numpy as np

from hwabs._frameworks.conversion import to_framework, to_numpy
from hwabs._kernels import Kernel, load
from hwabs._schema.reference import as_tuple
from hwabs._schema.schema import CallSpec, Schema
from hwabs._specs import ArraySpec
from hwabs.errors import PluginError
from hwabs.protocols import Device
from hwabs.text import did_you_mean


@attrs.frozen
class Binding:
    """Which of an op's arguments a function gets, and how."""

    positional: tuple[str, ...]
    keywords: tuple[str, ...]

    def takes(self, name: str) -> bool:
        return name in self.positional or name in self.keywords

    def unmet(self, call: CallSpec) -> str | None:
        """Why the function cannot make this call: it would have to ignore an argument."""
        for position, name in enumerate(call.schema.arrays):
            is_given = call.specs[position] is not None and position not in call.fillers
            if is_given and not self.takes(name):
                return f"its function does not take {name}"
        for name, value in call.attributes.items():
            if not self.takes(name) and repr(value) != repr(call.schema.defaults[name]):
                return f"its function does not take {name}, so that must stay at its default"
        return None


@lru_cache(maxsize=256)
def binding(kernel: Kernel, schema: Schema) -> Binding:
    assert kernel.run is not None
    return bind_function(load(kernel.run), schema)


def bind_function(function: Callable[..., Any], schema: Schema) -> Binding:
    """The required arrays go first, whatever the function calls them; the rest go by name."""
    required, named = schema.arrays[: schema.required], (*schema.arrays, *schema.defaults)
    try:
        parameters = list(signature(function).parameters.values())
    except (TypeError, ValueError):  # written in C
        parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in required]
    positional: list[str] = []
    keywords: list[str] = []
    waiting = [name for name in named if name not in {one.name for one in parameters}]
    for at, parameter in enumerate(parameters):
        name, is_positional = parameter.name, parameter.kind <= Parameter.POSITIONAL_OR_KEYWORD
        if parameter.kind is Parameter.VAR_POSITIONAL:
            positional += [name for name in schema.arrays if name not in (*positional, *keywords)]
        elif parameter.kind is Parameter.VAR_KEYWORD:
            keywords += [name for name in schema.defaults if name not in (*positional, *keywords)]
        elif is_positional and at < len(required) and name not in required:
            positional.append(required[at])
        elif name in named:
            (positional if is_positional and at == len(positional) else keywords).append(name)
        elif parameter.default is Parameter.empty:
            spare = [one for one in waiting if one in schema.arrays and one not in positional]
            if not (is_positional and spare):
                raise PluginError(
                    f"{_name(function)} needs the argument {name!r}, which {schema.op.name} does "
                    f"not have. {did_you_mean(name, named)}"
                )
            positional.append(spare[0])
    found = Binding(tuple(positional), tuple(keywords))
    needed = (*required, *(n for n, value in schema.defaults.items() if value is Parameter.empty))
    if lacking := [name for name in needed if not found.takes(name)]:
        raise PluginError(f"{_name(function)} must take {schema.op.name}'s {', '.join(lacking)}")
    return found


def _name(function: object) -> str:
    return getattr(function, "__name__", "the function")


def full_precision(framework: str, dtypes: Iterable[np.dtype[Any]]) -> AbstractContextManager[Any]:
    """JAX narrows the results of arithmetic on 64-bit arrays, unless it is told not to."""
    if framework == "jax" and any(d.itemsize >= (16 if d.kind == "c" else 8) for d in dtypes):
        import jax

        return cast(AbstractContextManager[Any], jax.enable_x64(True))
    return nullcontext()


def plain_launch(kernel: Kernel, call: CallSpec, device: Device | None) -> Callable[..., None]:
    """`launch(*arrays, *outputs)`. On a device, the function gets the device's own arrays."""
    assert kernel.run is not None
    function, bound = load(kernel.run), binding(kernel, call.schema)
    framework, inputs = kernel.arrays or "numpy", len(call.specs)
    dtypes = [spec.dtype for spec in (*call.specs, *call.outputs) if spec]

    def launch(*operands: Any) -> None:
        given: dict[str, Any] = dict(call.attributes)
        with full_precision(framework, dtypes):
            for name, array in zip(call.schema.arrays, operands, strict=False):
                is_ready = array is None or device is not None or not bound.takes(name)
                given[name] = array if is_ready else to_framework(array, framework)
            keywords: Mapping[str, Any] = {name: given[name] for name in bound.keywords}
            returned = function(*(given[name] for name in bound.positional), **keywords)
        _store(returned, operands[inputs:], call.outputs, device)

    return launch


def _store(
    returned: Any, outs: Sequence[Any], specs: Sequence[ArraySpec], device: Device | None
) -> None:
    results = as_tuple(returned)
    if len(results) != len(outs) or any(result is None for result in results):
        got = "None" if returned is None else f"{len(results)}"
        raise PluginError(f"the function must return {len(outs)} array(s), and returned {got}")
    for position, (result, out, spec) in enumerate(zip(results, outs, specs, strict=True)):
        placement = device and device.locate(result)
        if not placement:
            result = (
                np.asarray(result, spec.dtype) if type(result) in (int, float, bool) else result
            )
            result = to_numpy(result)
        if (found := placement.spec if placement else ArraySpec.of(result)) != spec:
            which = "its result" if len(outs) == 1 else f"result {position}"
            raise PluginError(f"the function gave {found} for {which}, which must be {spec}")
        if device:
            device.copy_in(out, result)
        else:
            out[...] = result
