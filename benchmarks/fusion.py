"""`hwabs_xla_cpu.fuse` against plain `jax.jit`: lookup and pooling, each alone, and a DLRM."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from examples import dlrm
from hwabs.bench import race, seconds_text
from hwabs.text import bytes_text, size_text
from hwabs_xla_cpu import fuse

SIZES = ((128, 30, 16), (512, 20, 32), (1024, 30, 64), (2048, 50, 128))
ROWS, PADDING, GOAL = 10_000, 0.3, 3


def guarded_lookup(table: Any, ids: Any) -> Any:
    valid = (ids >= 0) & (ids < len(table))
    return table[jnp.where(valid, ids, 0)] * valid[..., None]


def masked_mean(values: Any, ids: Any) -> Any:
    keep = (ids > 0)[..., None]
    count = keep.sum(axis=1)
    return jnp.where(count == 0, 0, jnp.where(keep, values, 0).sum(axis=1) / count)


def guarded_bag(table: Any, ids: Any) -> Any:
    return masked_mean(guarded_lookup(table, ids), ids)


def indexed_bag(table: Any, ids: Any) -> Any:
    keep = (ids != 0)[..., None]
    return (table[ids] * keep).sum(axis=1) / jnp.maximum(keep.sum(axis=1), 1)


def compare(
    name: str, function: Callable[..., Any], *arguments: Any, goal: float | None = None
) -> None:
    jitted = {"jax.jit": jax.jit(function), "fuse": fuse(function)}
    plain, fused = (np.asarray(each(*arguments), np.float32) for each in jitted.values())
    tolerance = 0.02 if "bfloat16" in name else 1e-4
    np.testing.assert_allclose(fused, plain, rtol=tolerance, atol=tolerance)

    def call(each: Any) -> None:
        each(*arguments).block_until_ready()

    times = race({key: functools.partial(call, each) for key, each in jitted.items()}, seconds=0.2)
    line = f"{name:<42}"
    for key, each in jitted.items():
        scratch = each.lower(*arguments).compile().memory_analysis().temp_size_in_bytes
        line += f"{seconds_text(times[key].best):>10}{bytes_text(scratch):>11}"
    gain = times["jax.jit"].best / times["fuse"].best
    verdict = f"  goal {goal}: {'met' if gain >= goal else 'NOT MET'}" if goal else ""
    left = "" if jitted["fuse"].report(*arguments).fused else "  left to XLA"
    print(f"{line}{gain:>7.1f}{verdict}{left}", flush=True)


def main() -> None:
    print(f"Best times, with {ROWS} rows in the table and {PADDING:.0%} padding.")
    print(f"{'':<42}{'jax.jit':>10}{'scratch':>11}{'fuse':>10}{'scratch':>11}{'gain':>7}")
    rng = np.random.default_rng(0)
    for bags, slots, width in SIZES:
        size = size_text((bags, slots, width))
        table = jnp.asarray(rng.standard_normal((ROWS, width), np.float32))
        ids = jnp.asarray(
            rng.integers(1, ROWS, (bags, slots)) * (rng.random((bags, slots)) > PADDING)
        )
        compare(f"{size} guarded lookup and mean", guarded_bag, table, ids, goal=GOAL)
        compare(f"{size} table[ids] times mask", indexed_bag, table, ids, goal=GOAL)
        compare(
            f"{size} the same in bfloat16", indexed_bag, table.astype("bfloat16"), ids, goal=GOAL
        )
        compare(f"{size} pooling alone", masked_mean, table[ids], ids)
        compare(f"{size} lookup alone", guarded_lookup, table, ids)
    compare(f"DLRM, {dlrm.TABLES} tables", dlrm.predict, *dlrm.random_arguments())
