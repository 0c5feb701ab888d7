"""The ops in JAX, under `jax.jit`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases import Array
from benchmarks.peers import EPS, Routes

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

    return {route.__name__: blocking(route) for route in _ROUTES[op]}


def _wide(x: jax.Array) -> jax.Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def normalize(
    x: jax.Array, mean: jax.Array, variance: jax.Array, scale: jax.Array, bias: jax.Array
) -> tuple[jax.Array, jax.Array]:
    inv_std = jax.lax.rsqrt(variance + EPS)
    y = (x - mean[:, None]) * inv_std[:, None] * scale + bias
    return y.astype(x.dtype), inv_std


def norm_ce(x: jax.Array, scale: jax.Array, bias: jax.Array) -> tuple[jax.Array, ...]:
    mean = _wide(x).mean(-1)
    y, inv_std = normalize(x, mean, jnp.square(x - mean[:, None]).mean(-1), scale, bias)
    return y, mean.astype(x.dtype), inv_std.astype(x.dtype)


def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    return norm_ce(x, scale, bias)[0]


def scan_columns(x: jax.Array) -> jax.Array:
    steps = jnp.where(jnp.tri(x.shape[-1], k=-1, dtype=bool), _wide(x)[:, :, None], 0)
    return jnp.tril(jnp.exp(jnp.cumsum(steps, -2))).astype(x.dtype)


def lookup(table: jax.Array, ids: jax.Array) -> jax.Array:
    return table.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def masked_mean(values: jax.Array, ids: jax.Array) -> jax.Array:
    filled = (ids > 0)[..., None]
    total = _wide(jnp.where(filled, values, 0)).sum(-2)
    return (total / jnp.maximum(filled.sum(-2), 1).astype(total.dtype)).astype(values.dtype)


def lookup_then_mean(table: jax.Array, ids: jax.Array) -> jax.Array:
    rows = table.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return masked_mean(rows, ids)


_ROUTES: dict[str, list[Callable[..., Any]]] = {
    "layer_norm": [layer_norm],
    "norm_ce": [norm_ce],
    "normalize": [normalize],
    "segsum": [scan_columns],
    "sparse_embedding": [lookup],
    "pooling": [masked_mean],
    "embedding_pooling": [lookup_then_mean],
}
