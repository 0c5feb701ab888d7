"""Kernels that wrap torch, JAX and ONNX Runtime. Each imports its framework at its first call.

This module is also a plugin, with a target for each framework. frameworks.toml lists their faults:

    python -m hwabs conform --plugin tests.zoo.frameworks -t torch,jax,flax,onnxruntime \\
        --known-failures tests/zoo/frameworks.toml
"""

from functools import cache, partial

import numpy as np

import hwabs
from tests.zoo.specimens import add, returning


def in_torch(function):
    def results(target, *arrays, **attrs):
        import torch

        def tensor(array):
            if array.dtype.name == "bfloat16":
                return torch.from_numpy(array.astype(np.float32)).bfloat16()
            return torch.from_numpy(array.copy())

        found = function(torch, *map(tensor, arrays), **attrs)
        return tuple(r.double().numpy() for r in (found if isinstance(found, tuple) else (found,)))

    return returning(results)


def in_jax(function):
    @cache
    def compiled(**attrs):
        import jax

        jax.config.update("jax_enable_x64", True)
        return jax.jit(partial(function, jax, jax.numpy, **attrs))

    return returning(lambda target, *arrays, **attrs: compiled(**attrs)(*arrays))


@in_torch
def torch_norm_ce(torch, x, scale, bias, *, eps):
    if scale.dtype != bias.dtype or x.dtype == torch.float64:
        wide = torch.promote_types(x.dtype, torch.float32)
        scale, bias = scale.to(wide), bias.to(wide)
    y, mean, inv_std = torch.native_layer_norm(x, x.shape[-1:], scale, bias, eps)
    return y, mean[..., 0], inv_std[..., 0]


@in_torch
def torch_segsum(torch, x):
    below = torch.ones(2 * x.shape[-1:], dtype=torch.bool).tril(-1)
    return torch.where(below, x[..., None], 0).cumsum(-2).exp().tril()


@in_torch
def torch_sparse_embedding(torch, table, ids):
    ids = ids.long()
    inside = (ids >= 0) & (ids < len(table))
    padded = torch.nn.functional.pad(table, (0, 0, 0, 1))
    return torch.nn.functional.embedding(torch.where(inside, ids, len(table)), padded)


def torch_embedding_pooling(target, table, ids, *, mode, min_id, out):
    kept = ids >= min_id
    rows = np.where((ids >= 0) & (ids < len(table)), ids.astype(np.int64), len(table))[kept]
    counts = kept.sum(-1).ravel()
    _torch_bags(
        target, table, rows, counts.cumsum() - counts, mode=mode, out=out.reshape(len(counts), -1)
    )


@in_torch
def _torch_bags(torch, table, rows, offsets, *, mode):
    padded = torch.nn.functional.pad(table, (0, 0, 0, 1))
    return torch.nn.functional.embedding_bag(rows, padded, offsets, mode=mode)


@in_jax
def jax_layer_norm(jax, jnp, x, scale, bias, *, eps):
    x = x.astype(jnp.promote_types(x.dtype, "float32"))
    return jax.nn.standardize(x, epsilon=eps, algorithm="stable") * scale + bias


@in_jax
def jax_segsum(jax, jnp, x):
    x = x.astype(jnp.promote_types(x.dtype, "float32"))
    below = jnp.tri(x.shape[-1], k=-1, dtype=bool)
    return jnp.tril(jnp.exp(jnp.where(below, x[..., None], 0).cumsum(-2)))


def jax_pooling(target, values, ids, *, mode, min_id, out):
    _jax_masked(target, values, np.asarray(ids >= min_id), mode=mode, out=out)


@in_jax
def _jax_masked(jax, jnp, values, kept, *, mode):
    wide = jnp.promote_types(values.dtype, "float32")
    total = values.sum(-2, where=kept[..., None], dtype=wide)
    return total if mode == "sum" else total / jnp.maximum(kept.sum(-1), 1)[..., None].astype(wide)


@in_jax
def flax_layer_norm(jax, jnp, x, scale, bias, *, eps):
    from flax import linen

    return linen.LayerNorm(epsilon=eps).apply({"params": {"scale": scale, "bias": bias}}, x)


@cache
def _onnx_session(dtype, eps):
    import onnxruntime
    from onnx import helper

    kind, names = helper.np_dtype_to_tensor_dtype(dtype), ["x", "scale", "bias"]
    node = helper.make_node("LayerNormalization", names, ["y"], epsilon=eps)
    *inputs, output = (helper.make_tensor_value_info(name, kind, None) for name in [*names, "y"])
    graph = helper.make_graph([node], "layer_norm", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString())


@returning
def onnx_layer_norm(target, x, scale, bias, *, eps):
    dtype = np.result_type(x, scale, bias)
    feed = {"x": x.astype(dtype), "scale": scale.astype(dtype), "bias": bias.astype(dtype)}
    return _onnx_session(dtype, eps).run(None, feed)[0]


@hwabs.hookimpl
def hwabs_targets():
    names = ("torch", "jax", "flax", "onnxruntime")
    return [hwabs.TargetSpec(name, tiles=2, ub_size=65536) for name in names]


@hwabs.hookimpl
def hwabs_kernels():
    onnx_dtypes = ("float32", "float16", "float64")
    return [
        hwabs.Kernel("layer_norm", torch_norm_ce, targets="torch"),
        hwabs.Kernel("norm_ce", torch_norm_ce, targets="torch"),
        hwabs.Kernel("segsum", torch_segsum, targets="torch"),
        hwabs.Kernel("sparse_embedding", torch_sparse_embedding, targets="torch"),
        hwabs.Kernel("embedding_pooling", torch_embedding_pooling, targets="torch"),
        hwabs.Kernel("layer_norm", jax_layer_norm, targets="jax"),
        hwabs.Kernel("segsum", jax_segsum, targets="jax"),
        hwabs.Kernel("pooling", jax_pooling, targets="jax"),
        hwabs.Kernel("layer_norm", flax_layer_norm, targets="flax", dtypes=("float32", "float16")),
        hwabs.Kernel("layer_norm", onnx_layer_norm, targets="onnxruntime", dtypes=onnx_dtypes),
    ]


add("torch_norm_ce", "norm_ce", torch_norm_ce, is_buggy=False)
add("torch_segsum", "segsum", torch_segsum, is_buggy=False)
# JAX compiles anew for each shape and dtype.
add("jax_layer_norm", "layer_norm", jax_layer_norm, is_buggy=False, dtypes="float32")
add("jax_pooling", "pooling", jax_pooling, is_buggy=False, dtypes="bfloat16")
