"""Elementwise ops, a rotary embedding, and a conversion to float8."""

import ml_dtypes
import numpy as np

import hwabs
from tests.zoo.plugin_ops.defining import (
    OPS,
    from_library,
    kernels,
    like_first,
    on_jax,
    on_torch,
    op,
)
from tests.zoo.specimens import through, wide

FLOAT8 = ml_dtypes.float8_e4m3fn


def _pair(randn, rng):
    return randn(4, 32), randn(4, 32)


@op(like_first, _pair)
def scaled_sum(a, b, *, alpha=1.0):
    return a + alpha * b


@kernels(
    scaled_sum,
    honest=["", "in_own_dtype"],
    buggy=["half_when_long", "alpha_ignored", "float32_only", "stale_tail"],
)
def add(way, a, b, *, alpha):
    if way == "in_own_dtype":
        return a + a.dtype.type(alpha) * b
    total = wide(a) + (1 if way == "alpha_ignored" else alpha) * wide(b)
    if way == "stale_tail" and a.shape[-1] > 64 and a.shape[-1] % 4:
        total[..., -1] = total[..., -5]
    if way == "half_when_long" and a.shape[-1] > 4096:
        return through(np.float16, total)
    return through(np.float32, total) if way == "float32_only" else total


@op(like_first, _pair, framework="torch")
def geglu(x, up):
    import torch

    return torch.nn.functional.gelu(x) * up


@kernels(geglu, honest=["erf"], buggy=["tanh", "clamped"])
def gated_gelu(way, x, up):
    from scipy.special import erf

    x = wide(x).clip(-20, 20) if way == "clamped" else wide(x)
    inner = np.tanh(0.7978845608 * (x + 0.044715 * x**3)) if way == "tanh" else erf(x * 0.5**0.5)
    return 0.5 * x * (1 + inner) * wide(up)


from_library(geglu, "torch_geglu", OPS[geglu].reference)


@op(like_first, _pair)
def swiglu(x, up):
    return x / (1 + np.exp(-x)) * up


@kernels(swiglu, honest=["by_sign"], buggy=["inf_over_inf", "clamped_sigmoid", "half_sigmoid"])
def gated_silu(way, x, up):
    x, small = wide(x), np.exp(-abs(wide(x)))
    gate = np.where(x > 0, 1, small) / (1 + small)
    if way == "inf_over_inf":
        gate = np.exp(x) / (1 + np.exp(x))
    if way == "clamped_sigmoid":
        gate = 1 / (1 + np.exp(-x.clip(-15, 15)))
    return x * (through(np.float16, gate) if way == "half_sigmoid" else gate) * wide(up)


def _torch_swiglu(x, up):
    import torch

    return torch.nn.functional.silu(x) * up


def _jax_swiglu(x, up):
    import jax

    return jax.nn.silu(x) * up


from_library(swiglu, "torch_swiglu", on_torch(_torch_swiglu))
from_library(swiglu, "jax_swiglu", on_jax(_jax_swiglu), dtypes="float16")


def _rope_example(randn, rng):
    angles = randn(5, 4)
    return randn(2, 5, 8), np.cos(angles), np.sin(angles)


@op(like_first, _rope_example)
def rope(x, cos, sin):
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


@kernels(rope, honest=["", "rounded_products"], buggy=["positions_wrap", "half_tables"])
def rotate(way, x, cos, sin):
    if way != "rounded_products":
        x, cos, sin = wide(x), wide(cos), wide(sin)
    if way == "positions_wrap":
        cos, sin = (table[np.arange(len(table)) % 2048] for table in (cos, sin))
    if way == "half_tables":
        cos, sin = through(np.float16, cos), through(np.float16, sin)
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


@op(lambda x, *, scale=2.0: hwabs.ArraySpec(x.shape, FLOAT8), lambda randn, rng: (randn(4, 32),))
def to_float8(x, *, scale=2.0):
    return np.clip(x * scale, -448, 448)


@kernels(to_float8, honest=["", "through_float32"], buggy=["unsaturated", "truncated", "e5m2"])
def quantize_float8(way, x, *, scale):
    y = x.astype(np.float32) * scale if way == "through_float32" else wide(x) * scale
    y = y if way == "unsaturated" else y.clip(-448, 448)
    if way == "truncated":
        return (y.astype(np.float32).view(np.uint32) & 0xFFF00000).view(np.float32)
    return through(ml_dtypes.float8_e5m2, y) if way == "e5m2" else y
