"""A DLRM-style recommender in JAX, with 26 embedding tables, before and after `fuse`.

Run it with `python examples/dlrm.py`. The weights and the batch are random.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from hwabs.bench import race, seconds_text
from hwabs_xla_cpu import fuse

TABLES, DENSE_FEATURES = 26, 13


def embedding_bag(table, ids):
    """The mean of each bag's rows. Id 0 is padding."""
    keep = (ids > 0)[..., None]
    total = jnp.where(keep, jnp.take(table, ids, axis=0), 0).sum(axis=1)
    return total / jnp.maximum(keep.sum(axis=1), 1)


def perceptron(layers, x):
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    weight, bias = layers[-1]
    return x @ weight + bias


def predict(params, dense, sparse):
    """Each example's chance of a click."""
    bottom = jax.nn.relu(perceptron(params["bottom"], dense))
    features = jnp.stack([bottom, *map(embedding_bag, params["tables"], sparse)], axis=1)
    products = features @ features.swapaxes(1, 2)
    pairs = products[:, *np.tril_indices(TABLES + 1, -1)]
    return jax.nn.sigmoid(perceptron(params["top"], jnp.hstack([bottom, pairs])))[:, 0]


def random_arguments(batch=512, slots=30, width=64, rows=20_000):
    """Parameters and one batch, in which each bag has from 0 to `slots` ids."""
    rng = np.random.default_rng(0)

    def normal(*shape, scale=1.0):
        return rng.standard_normal(shape, np.float32) * scale

    def layers(*sizes):
        pairs = itertools.pairwise(sizes)
        return [(normal(wide, narrow, scale=wide**-0.5), normal(narrow)) for wide, narrow in pairs]

    def bags():
        used = np.arange(slots) < rng.integers(0, slots + 1, (batch, 1))
        return rng.integers(1, rows, (batch, slots), np.int32) * used

    params = {
        "tables": [normal(rows, width, scale=width**-0.5) for _ in range(TABLES)],
        "bottom": layers(DENSE_FEATURES, 512, 256, width),
        "top": layers(width + TABLES * (TABLES + 1) // 2, 512, 256, 1),
    }
    return jax.device_put((params, normal(batch, DENSE_FEATURES), [bags() for _ in range(TABLES)]))


def main():
    arguments = random_arguments()
    plain = jax.jit(predict)
    fused = fuse(predict)  # the one line that changes

    print("Matches:", fused.report(*arguments).matches)
    np.testing.assert_allclose(fused(*arguments), plain(*arguments), rtol=1e-4)
    times = race(
        {
            "jax.jit": lambda: plain(*arguments).block_until_ready(),
            "fuse": lambda: fused(*arguments).block_until_ready(),
        },
        seconds=0.5,
    )
    for name, timing in times.items():
        print(f"{name:8}{seconds_text(timing.best)}")
    print(f"{times['jax.jit'].best / times['fuse'].best:.1f} times faster")


if __name__ == "__main__":
    main()
