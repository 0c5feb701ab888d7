"""Calls made inside `jax.jit` and the like: they run as a callback when the values exist."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from hwabs._schema.schema import CallSpec
from hwabs.errors import ArgumentError


def call_traced(
    call: CallSpec,
    run: Callable[..., Any],
    arrays: Sequence[Any],
    views: Sequence[Any],
    out: Any,
) -> Any:
    """`views` are `arrays` in NumPy, with a placeholder for each traced one."""
    if out is not None:
        raise ArgumentError(f"{call.op}: out cannot be used inside a JAX transformation")
    if any(jax.dtypes.canonicalize_dtype(spec.dtype) != spec.dtype for spec in call.outputs):
        raise ArgumentError(
            f"{call} has a 64-bit result, which JAX holds only with jax_enable_x64; "
            "pass float32 arrays instead"
        )
    traced = {n: array for n, array in enumerate(arrays) if isinstance(array, jax.core.Tracer)}
    results = list(call.outputs)  # JAX takes anything with a shape and a dtype

    def on_host(known: dict[int, Any], out: Any = None) -> list[Any]:
        # Constants do not pass through JAX, which would narrow 64-bit ids.
        given = tuple(np.asarray(known[n]) if n in known else v for n, v in enumerate(views))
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

    return call.pack(callback(traced))
