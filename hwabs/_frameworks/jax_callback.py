"""Calls made inside `jax.jit` and the like: they run as a callback when the values exist."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from hwabs._frameworks.jax_constants import frozen_copy
from hwabs._frameworks.jax_memory import check_jax_has
from hwabs._schema.schema import CallSpec
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError


def call_traced(
    call: CallSpec, run: Callable[..., Any], arrays: Sequence[Any], views: Sequence[Any]
) -> Any:
    """`views` are `arrays` in NumPy, with a spec for each traced one."""
    _check_results(call)
    traced = {n: array for n, array in enumerate(arrays) if isinstance(array, jax.core.Tracer)}
    for spec in (*map(ArraySpec.of, traced.values()), *call.outputs):
        _refuse_packed(call, spec.dtype)
    # Constants do not pass through JAX, which would narrow 64-bit ids. JAX's own cannot change.
    constants = [
        view if array is None or isinstance(array, jax.Array) else frozen_copy(view)
        for array, view in zip(arrays, views, strict=True)
    ]
    results = list(call.outputs)  # JAX takes anything with a shape and a dtype

    def on_host(known: dict[int, Any], out: Any = None) -> list[Any]:
        given = tuple(np.asarray(known[n]) if n in known else c for n, c in enumerate(constants))
        found = run(given, out=out)
        return list(found) if isinstance(found, tuple) else [found]

    def in_place(context: Any, buffers: list[Any], known: dict[int, Any]) -> None:
        on_host(known, tuple(map(np.asarray, buffers)))

    @jax.custom_jvp
    def callback(traced: dict[int, Any]) -> Any:
        # A pure callback copies every array, which takes many times as long as the kernel.
        return jax.lax.platform_dependent(
            traced,
            cpu=buffer_callback(in_place, results, vmap_method="sequential"),
            default=partial(jax.pure_callback, on_host, results, vmap_method="sequential"),
        )

    @callback.defjvp
    def refuse_gradients(primals: Any, tangents: Any) -> NoReturn:
        raise ArgumentError(
            f"{call.op} has no gradient in hwabs; pass its arrays through jax.lax.stop_gradient"
        )

    axes = _varying_axes(call, traced)
    return call.pack([_as_varying(result, axes) for result in callback(traced)])


def _check_results(call: CallSpec) -> None:
    for spec in call.outputs:
        check_jax_has(spec.dtype)
        if jax.dtypes.canonicalize_dtype(spec.dtype) != spec.dtype:
            raise ArgumentError(
                f"{call} has a 64-bit result, which JAX holds only with jax_enable_x64; "
                "pass float32 arrays instead"
            )


def _refuse_packed(call: CallSpec, dtype: np.dtype[Any]) -> None:
    """XLA keeps several such values in a byte, where NumPy keeps one."""
    if dtype != np.bool_ and jax.dtypes.itemsize_bits(dtype) < 8:
        raise ArgumentError(f"{call.op}: {dtype} cannot be used inside a JAX transformation")


def _varying_axes(call: CallSpec, traced: dict[int, Any]) -> frozenset[Any]:
    """The axes of `jax.shard_map`'s mesh along which any input differs from device to device."""
    axes: frozenset[Any] = frozenset()
    for position, array in traced.items():
        manual = jax.typeof(array).manual_axis_type
        if manual.unreduced:
            name = call.schema.arrays[position]
            raise ArgumentError(f"{name} is unreduced, so a device holds only a part of each value")
        axes |= manual.varying
    return axes


def _as_varying(result: Any, axes: frozenset[Any]) -> Any:
    """JAX would type a callback's result as the same on every device."""
    missing = axes - jax.typeof(result).manual_axis_type.varying
    return jax.lax.pcast(result, tuple(missing), to="varying") if missing else result
