"""Table look-ups and the pooling of bags. A shape is bags x slots x width.

No route pools by a product with the mask, because a NaN in a padded slot would spread. The peers
are spared one check that hwabs makes: `embedding_pooling` is given no id past the table.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.workload import (
    Array,
    Draws,
    Fixed,
    Kind,
    Route,
    Settings,
    Shape,
    Workload,
    wide_array,
    wide_tensor,
)

_KINDS = (
    Kind("one-bag", {"K": (8, 200), "D": (16, 256)}, multiple=8),
    Kind("short-bags", {"K": (1, 4), "D": (16, 128)}, (5e4, 2e6), multiple=16),
    Kind("long-bags", {"K": (300, 3000), "D": (16, 128)}, (1e6, 8e6), multiple=16),
    Kind("narrow", {"K": (8, 64), "D": (1, 7)}, (3e4, 1e6)),
    Kind("odd", {"K": (8, 64), "D": (9, 200)}, (1e5, 4e6), odd=True),
    Kind("very-wide", {"K": (8, 64), "D": (512, 4096)}, (1e6, 8e6), multiple=64),
    Kind(
        "skewed",
        {"K": (16, 100), "D": (32, 128)},
        (5e5, 8e6),
        multiple=16,
        settings={"skewed_ids": True},
    ),
    Kind("huge", {"K": (16, 100), "D": (64, 256)}, (3e7, 5e7), multiple=32),
)


def _draw_settings(draws: Draws, shape: Shape) -> Settings:
    return {
        "V": max(1000, draws.between(1e5, 3e7) // max(shape[-1], 16)),
        "scattered_padding": draws.random() < 0.5,
        "id_dtype": draws.choice(["int64", "int32"]),
    }


def _ids(
    op: str,
    arrays: dict[str, Array],
    rng: np.random.Generator,
    V: int = 100_000,
    skewed_ids: bool = False,
    scattered_padding: bool = False,
    id_dtype: str = "int64",
) -> dict[str, Array]:
    """About half are padding: 0 for the pooling ops, and -1, which gives zeros, otherwise."""
    bags, slots = arrays["ids"].shape
    if skewed_ids:
        ranks = rng.zipf(1.2, (bags, slots)) % (V - 1)
        ids = 1 + rng.permutation(V - 1)[ranks]
    else:
        ids = rng.integers(1, V, (bags, slots))
    if scattered_padding:
        filled = rng.random((bags, slots)) < 0.5
    else:
        filled = np.arange(slots) < rng.integers(0, slots + 1, (bags, 1))
    filled[0, 0] = True
    padding = -1 if op == "sparse_embedding" else 0
    return {"ids": np.where(filled, ids, padding).astype(id_dtype)}


def _torch_routes(op: str) -> Sequence[Route]:
    import torch
    from torch import Tensor
    from torch.nn import functional

    def masked_lookup(table: Tensor, ids: Tensor) -> Tensor:
        inside = ids.clamp(0, len(table) - 1)
        return functional.embedding(inside, table).masked_fill_((inside != ids)[..., None], 0)

    def masked_mean(values: Tensor, ids: Tensor) -> Tensor:
        filled = (ids > 0)[..., None]
        total = wide_tensor(torch.where(filled, values, 0)).sum(-2)
        return (total / filled.sum(-2).clamp_(min=1)).to(values.dtype)

    def lookup_then_mean(table: Tensor, ids: Tensor) -> Tensor:
        return masked_mean(functional.embedding(ids, table), ids)

    def bags_of_ids(table: Tensor, ids: Tensor) -> Tensor:
        """Packing the ids first is many times quicker than `padding_idx`."""
        filled = ids > 0
        return bag_means(table, ids[filled], filled)

    def bags_of_slots(values: Tensor, ids: Tensor) -> Tensor:
        filled = ids > 0
        return bag_means(values.flatten(0, 1), filled.flatten().nonzero()[:, 0], filled)

    def bags_with_holes(table: Tensor, ids: Tensor) -> Tensor:
        """An empty bag gives zeros, so one bag for each id is a lookup with a built-in mask."""
        inside = ((ids >= 0) & (ids < len(table))).flatten()
        offsets = inside.cumsum(0).sub_(inside.long())
        rows = functional.embedding_bag(ids.flatten()[inside].long(), table, offsets, mode="sum")
        return rows.view(*ids.shape, -1)

    def bag_means(table: Tensor, rows: Tensor, filled: Tensor) -> Tensor:
        counts = filled.sum(-1, dtype=rows.dtype)
        offsets = counts.cumsum(0, dtype=rows.dtype) - counts
        totals = functional.embedding_bag(rows, table, offsets, mode="sum")
        return totals.div_(counts.clamp_(min=1)[:, None])

    # Packing comes second: its shape depends on the data, so a compiler could fuse nothing.
    return {
        "sparse_embedding": [masked_lookup, bags_with_holes],
        "pooling": [masked_mean, bags_of_slots],
        "embedding_pooling": [lookup_then_mean, bags_of_ids],
    }[op]


def _jax_routes(op: str) -> Sequence[Route]:
    import jax
    import jax.numpy as jnp

    def lookup(table: jax.Array, ids: jax.Array) -> jax.Array:
        return table.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)

    def masked_mean(values: jax.Array, ids: jax.Array) -> jax.Array:
        filled = (ids > 0)[..., None]
        total = wide_array(jnp.where(filled, values, 0)).sum(-2)
        return (total / jnp.maximum(filled.sum(-2), 1).astype(total.dtype)).astype(values.dtype)

    def lookup_then_mean(table: jax.Array, ids: jax.Array) -> jax.Array:
        rows = table.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return masked_mean(rows, ids)

    return {
        "sparse_embedding": [lookup],
        "pooling": [masked_mean],
        "embedding_pooling": [lookup_then_mean],
    }[op]


_LOOKUP = """
    first = CastLike(zero, ids)
    rows = Shape<end = 1>(table)
    last_row = Add(rows, last)
    bound = CastLike(last_row, ids)
    not_above = Min(ids, bound)
    clipped = Max(not_above, first)
    unchanged = Equal(clipped, ids)
    inside = Unsqueeze(unchanged, last)
    found = Gather(table, clipped)
    nothing = CastLike(zero, table)
    y = Where(inside, found, nothing)
"""
_MASKED_MEAN = """
    no_id = CastLike(zero, ids)
    has_id = Greater(ids, no_id)
    filled = Unsqueeze(has_id, last)
    wide = Cast<to = $wide>(values)
    nothing = Cast<to = $wide>(zero)
    kept = Where(filled, wide, nothing)
    total = ReduceSum<keepdims = 0>(kept, second_last)
    ones = Cast<to = $wide>(filled)
    count = ReduceSum<keepdims = 0>(ones, second_last)
    one = Exp(nothing)
    divisor = Max(count, one)
    mean = Div(total, divisor)
    y = CastLike(mean, values)
"""
_ONNX_NODES = {
    "sparse_embedding": _LOOKUP,
    "pooling": _MASKED_MEAN,
    "embedding_pooling": "values = Gather(table, ids)" + _MASKED_MEAN,
}

_bags = partial(
    Workload,
    axes=("...", "K", "D"),
    kinds=_KINDS,
    scaling=(4096, 50, 64),
    draw_settings=_draw_settings,
    special_values=_ids,
    torch_routes=_torch_routes,
    jax_routes=_jax_routes,
    onnx_nodes=lambda op, dtype: _ONNX_NODES[op],
)
_SMALL, _MEDIUM, _LARGE = Fixed((128, 30, 16)), Fixed((4096, 30, 16)), Fixed((2048, 100, 64))
WORKLOADS = [
    _bags("pooling", goal=3, fixed=[_SMALL, _MEDIUM, _LARGE]),
    _bags("sparse_embedding", goal=2, fixed=[_SMALL, _MEDIUM], batch_axes=("...", "K")),
    _bags("embedding_pooling", goal=3, fixed=[_SMALL, _LARGE]),
]
