"""Lookups, masks and poolings as people write them. Any three combine into one embedding bag."""

import jax
import jax.numpy as jnp


def in_range(table, ids):
    return (ids >= 0) & (ids < table.shape[0])


def guarded_by_product(table, ids):
    valid = in_range(table, ids)
    return table[jnp.where(valid, ids, 0)] * valid[..., None].astype(table.dtype)


def guarded_by_select(table, ids):
    valid = in_range(table, ids)
    return jnp.where(valid[..., None], table[jnp.where(valid, ids, 0)], 0)


def guarded_by_two_products(table, ids):
    valid = in_range(table, ids)
    return table[ids * valid] * valid[..., None]


def guarded_backwards(table, ids):
    bad = (0 > ids) | (table.shape[0] - 1 < ids)  # noqa: SIM300
    return jnp.where(bad[..., None], 0, table[jnp.clip(ids, 0, table.shape[0] - 1)])


LOOKUPS = {
    "guarded by a product": guarded_by_product,
    "guarded by a select": guarded_by_select,
    "guarded by two products": guarded_by_two_products,
    "guarded backwards": guarded_backwards,
    "index": lambda table, ids: table[ids],
    "index and colon": lambda table, ids: table[ids, :],
    "take": lambda table, ids: jnp.take(table, ids, axis=0),
    "take, clip": lambda table, ids: jnp.take(table, ids, axis=0, mode="clip"),
    "take, wrap": lambda table, ids: jnp.take(table, ids, axis=0, mode="wrap"),
    "take, zeros": lambda table, ids: jnp.take(table, ids, axis=0, fill_value=0),
    "get": lambda table, ids: table.at[ids].get(mode="fill", wrap_negative_indices=False),
    "flattened": lambda table, ids: table[ids.ravel()].reshape(*ids.shape, -1),
    "hashed": lambda table, ids: table[ids * 7 % table.shape[0]],
    "shifted": lambda table, ids: table[ids - 1],
    "padding replaced": lambda table, ids: jnp.take(table, jnp.where(ids > 0, ids, 0), axis=0),
    "row by row": lambda table, ids: jax.vmap(jax.vmap(lambda id: table[id]))(ids),
    "one of a stack": lambda table, ids: jnp.stack([table * 2, table])[1, ids],
    "some columns": lambda table, ids: jnp.tile(table, 2)[:, 1 : 1 + table.shape[1]][ids],
}

MASKS = {
    "> 0": lambda ids: ids > 0,
    "0 <": lambda ids: 0 < ids,  # noqa: SIM300
    ">= 1": lambda ids: ids >= 1,
    "not <= 0": lambda ids: ~(ids <= 0),
    ">= 0": lambda ids: ids >= 0,
    "!= 0": lambda ids: ids != 0,
    "!= 3": lambda ids: ids != 3,
    "as bool": lambda ids: ids.astype(bool),
    "between": lambda ids: (ids > 0) & (ids < 7),
    "two holes": lambda ids: (ids != 0) & (ids != 5),
    "lengths": lambda ids: jnp.arange(ids.shape[-1]) < ids[..., :1] % 5,
}


def count(keep):
    return keep.sum(-1, keepdims=True)


def selected_sum(rows, keep):
    return jnp.where(keep[..., None], rows, 0).sum(-2)


def multiplied_sum(rows, keep):
    return (rows * keep[..., None]).sum(-2)


def guarded_mean(rows, keep):
    return jnp.where(count(keep) == 0, 0, selected_sum(rows, keep) / count(keep))


def mean_with_keepdims(rows, keep):
    keep = keep[..., None]
    total = jnp.sum(jnp.where(~keep, 0.0, rows), axis=-2, keepdims=True)
    slots = jnp.sum(keep.astype(rows.dtype), axis=-2, keepdims=True)
    return jnp.where(slots > 0, total / jnp.where(slots > 0, slots, 1), 0)


def mean_with_expanded_mask(rows, keep):
    weights = jnp.broadcast_to(keep[..., None], rows.shape).astype(rows.dtype)
    return (rows * weights).sum(-2) / jnp.clip(weights.sum(-2), min=1e-3)


def mean_with_float_mask(rows, keep):
    weights = jnp.where(keep, 1.0, 0.0).astype(rows.dtype)
    return (weights[..., None] * rows).sum(-2) / (weights.sum(-1)[..., None] + 1e-9)


def mean_in_float32(rows, keep):
    return guarded_mean(rows.astype(jnp.float32), keep).astype(rows.dtype)


POOLINGS = {
    "sum by select": selected_sum,
    "sum by product": multiplied_sum,
    "sum where": lambda rows, keep: rows.sum(-2, where=keep[..., None]),
    "guarded": guarded_mean,
    "keepdims": mean_with_keepdims,
    "at least one": lambda rows, keep: multiplied_sum(rows, keep) / jnp.maximum(count(keep), 1),
    "unguarded": lambda rows, keep: selected_sum(rows, keep) / count(keep),
    "mean where": lambda rows, keep: jnp.mean(rows, axis=-2, where=keep[..., None]),
    "any": lambda rows, keep: jnp.where(
        keep.any(-1)[..., None], multiplied_sum(rows, keep) / count(keep), 0
    ),
    "expanded mask": mean_with_expanded_mask,
    "float mask": mean_with_float_mask,
    "in float32": mean_in_float32,
    "einsum": lambda rows, keep: (
        jnp.einsum("...kd,...k->...d", rows, keep.astype(rows.dtype)) / count(keep).clip(1)
    ),
}


def bag(lookup="guarded by a product", mask="> 0", pooling="guarded"):
    return lambda table, ids: POOLINGS[pooling](LOOKUPS[lookup](table, ids), MASKS[mask](ids))
