"""An op's routes in JAX, under `jax.jit`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.families import workload_of
from benchmarks.peers import Routes
from benchmarks.workload import Array

jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
# Every result is waited for, so handing the call to another thread would only add to its time.
jax.config.update("jax_cpu_enable_async_dispatch", False)  # type: ignore[no-untyped-call]


def jitted(op: str, arrays: Sequence[Array]) -> Routes:
    operands = [jnp.array(array) for array in arrays]

    def blocking(route: Callable[..., Any]) -> Callable[[], object]:
        compiled = jax.jit(route)
        if isinstance(jax.eval_shape(route, *operands), tuple):
            return lambda: [result.block_until_ready() for result in compiled(*operands)]
        return lambda: compiled(*operands).block_until_ready()

    return {route.__name__: blocking(route) for route in workload_of(op).jax_routes(op)}
