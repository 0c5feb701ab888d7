"""Reductions, scans, norms, softmax and a loss."""

import numpy as np

import hwabs
from hwabs.dtypes import wide_dtype
from tests.zoo.plugin_ops.defining import (
    OPS,
    from_library,
    kernels,
    like_first,
    on_jax,
    on_torch,
    op,
    per_row,
)
from tests.zoo.specimens import pieces, serial_sum, through, tree_sum, wide


def _matrix(randn, rng):
    return (randn(6, 40),)


@op(like_first, _matrix)
def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@kernels(
    softmax,
    honest=["serial", "online", "exp2"],
    buggy=["no_maximum", "maximum_from_0", "half_total", "padding", "masked_block", "first_axis"],
)
def normalize_row(way, x):
    dtype, x = x.dtype, wide(x)
    if way == "first_axis" and x.ndim > 2:
        return normalize_row("", x.reshape(len(x), -1)).reshape(x.shape)
    if way in ("online", "masked_block"):
        top, total = np.full((*x.shape[:-1], 1), -np.inf, x.dtype), 0
        for part in pieces(x.shape[-1], 256):
            new_top = np.maximum(top, x[..., part].max(-1, keepdims=True))
            shift = np.where(new_top > -np.inf, new_top, 0) if way == "online" else new_top
            total = total * np.exp(top - shift) + np.exp(x[..., part] - shift).sum(-1)[..., None]
            top = new_top
        return np.exp(x - top) / total
    top = x.max(-1, keepdims=True, initial=0 if way == "maximum_from_0" else -np.inf)
    weights = np.exp(x if way == "no_maximum" else x - top)
    if way == "exp2":
        weights = np.exp2(x * x.dtype.type(np.log2(np.e)) - top * x.dtype.type(np.log2(np.e)))
    total = wide(serial_sum(weights.astype(dtype) if way == "half_total" else weights))[..., None]
    return weights / (total + (-x.shape[-1] % 8 * np.exp(-top) if way == "padding" else 0))


def _jax_softmax(x):
    import jax

    return jax.nn.softmax(x)


from_library(softmax, "torch_softmax", on_torch(lambda x: x.softmax(-1)))
from_library(softmax, "jax_softmax", on_jax(_jax_softmax), dtypes="bfloat16")


@op(like_first, lambda randn, rng: (randn(6, 40), randn(40)))
def rms_norm(x, scale=None, *, eps=1e-6):
    y = x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + eps)
    return y if scale is None else y * scale


@kernels(
    rms_norm,
    honest=["serial", "rounded_before_scale"],
    buggy=["half_squares", "half_total", "eps_outside", "eps_fixed", "padded_width", "no_scale"],
)
def rms(way, x, scale, *, eps):
    squares = wide(x * x) if way == "half_squares" else wide(x) ** 2
    total = wide(serial_sum(squares.astype(x.dtype) if way == "half_total" else squares))
    width = x.shape[-1] + (-x.shape[-1] % 8 if way == "padded_width" else 0)
    mean, eps = total[..., None] / width, 1e-6 if way == "eps_fixed" else eps
    y = wide(x) * (1 / (np.sqrt(mean) + eps if way == "eps_outside" else np.sqrt(mean + eps)))
    y = through(x.dtype, y) if way == "rounded_before_scale" else y
    return y * (way != "no_scale") if scale is None else y * wide(scale)


def _torch_rms_norm(x, scale, *, eps):
    import torch

    return torch.nn.functional.rms_norm(x, x.shape[-1:], scale, eps)


from_library(rms_norm, "torch_rms_norm", on_torch(_torch_rms_norm))


@op(like_first, _matrix, framework="torch")
def standardize(x, *, eps=1e-5):
    import torch

    return torch.nn.functional.layer_norm(x, x.shape[-1:], eps=eps)


@kernels(
    standardize,
    honest=["two_passes", "distributed", "welford"],
    buggy=["one_pass", "half_mean", "unbiased"],
)
def standard_scores(way, x, *, eps):
    dtype, x, width = x.dtype, wide(x), x.shape[-1]
    mean = serial_sum(x)[..., None] / width
    mean = through(dtype, mean) if way == "half_mean" else mean
    variance = serial_sum((x - mean) ** 2)[..., None] / (width - (way == "unbiased" and width > 1))
    if way == "one_pass":
        variance = np.maximum((x * x).mean(-1, keepdims=True) - mean**2, 0)
    if way == "welford":
        means = np.cumsum(x, -1) / np.arange(1, width + 1, dtype=x.dtype)
        steps = (x - means)[..., 1:] * (x[..., 1:] - means[..., :-1])
        variance = np.abs(serial_sum(steps))[..., None] / width
    inverse = 1 / np.sqrt(variance + eps)
    return x * inverse - mean * inverse if way == "distributed" else (x - mean) * inverse


from_library(standardize, "torch_standardize", OPS[standardize].reference)


def _loss_spec(logits, labels, *, ignore_index=-100):
    return hwabs.ArraySpec(labels.shape, wide_dtype(logits.dtype))


@op(_loss_spec, lambda randn, rng: (randn(8, 20), rng.integers(20, size=8)))
def loss(logits, labels, *, ignore_index=-100):
    shifted = logits - logits.max(-1, keepdims=True)
    kept = labels != ignore_index
    picked = np.take_along_axis(shifted, np.where(kept, labels, 0)[..., None], -1)[..., 0]
    return np.where(kept, np.log(np.exp(shifted).sum(-1)) - picked, 0)


@kernels(
    loss,
    honest=["serial"],
    buggy=["no_maximum", "ignored_counts", "index_fixed", "label_in_a_byte", "last_class_lost"],
)
def cross_entropy(way, logits, labels, *, ignore_index):
    x = wide(logits)
    x = x if way == "no_maximum" else x - x.max(-1, keepdims=True)
    kept = labels != (-100 if way == "index_fixed" else ignore_index)
    labels = labels.astype(np.uint8) if way == "label_in_a_byte" else labels
    picked = np.take_along_axis(x, labels.clip(0, x.shape[-1] - 1)[..., None], -1)[..., 0]
    counted = x[..., :-1] if way == "last_class_lost" and x.shape[-1] % 128 == 1 else x
    losses = np.log(serial_sum(np.exp(counted))) - picked
    return losses if way == "ignored_counts" else np.where(kept, losses, 0)


def _torch_loss(logits, labels, *, ignore_index):
    import torch

    rows = logits.flatten(0, -2) if logits.ndim > 1 else logits[None]
    wider = rows.to(torch.promote_types(rows.dtype, torch.float32))
    losses = torch.nn.functional.cross_entropy(
        wider, labels.flatten(), ignore_index=ignore_index, reduction="none"
    )
    return losses.reshape(labels.shape)


from_library(loss, "torch_loss", on_torch(_torch_loss))


@op(None, _matrix, arrays={"x": "[..., n]"}, results="[...]")
def reduce(x, *, mode="sum"):
    if mode == "max":
        return x.max(-1)
    return x.mean(-1) if mode == "mean" else x.sum(-1)


@kernels(
    reduce,
    honest=["serial", "tree"],
    buggy=["half_tree", "maximum_from_0", "mean_of_means", "nan_dropped", "16_bit_rows"],
)
def reduce_row(way, x, *, mode):
    if way == "16_bit_rows" and x.ndim == 2:
        x = x[np.arange(len(x)).astype(np.uint16)]
    if mode == "max":
        return wide(x).max(-1, initial=0 if way == "maximum_from_0" else -np.inf)
    if mode == "mean" and way == "mean_of_means":
        return np.mean([wide(x)[..., part].mean(-1) for part in pieces(x.shape[-1], 40)], 0)
    x = np.nan_to_num(wide(x), posinf=np.inf, neginf=-np.inf) if way == "nan_dropped" else x
    total = serial_sum(wide(x)) if way == "serial" else tree_sum(wide(x))
    if way == "half_tree":
        blocks = [wide(x)[..., part].sum(-1) for part in pieces(max(x.shape[-1], 1), 8)]
        total = wide(serial_sum(np.stack(blocks, -1).astype(x.dtype)))
    return total / x.shape[-1] if mode == "mean" else total


@op(per_row, _matrix)
def logsumexp(x):
    from scipy.special import logsumexp

    return logsumexp(np.asarray(x), axis=-1)


@kernels(logsumexp, honest=["serial"], buggy=["no_maximum", "half_total", "finite_start"])
def log_total(way, x):
    top = wide(x).max(-1, initial=-1e4 if way == "finite_start" else -np.inf)
    top = top * (way != "no_maximum")
    weights = np.exp(wide(x) - top[..., None])
    return top + np.log(
        wide(serial_sum(weights.astype(x.dtype) if way == "half_total" else weights))
    )


from_library(logsumexp, "torch_logsumexp", on_torch(lambda x: x.logsumexp(-1)))


@op(like_first, _matrix, framework="jax")
def running_total(x):
    return x.cumsum(-1)


@kernels(running_total, honest=["serial"], buggy=["half_carry", "lost_carry"], dtypes="float16")
def scan(way, x):
    out, carry = wide(x), np.float32(0)
    for number, part in enumerate(pieces(x.shape[-1], 16)):
        out[..., part] = out[..., part].cumsum(-1) + (
            carry if (way, number) != ("lost_carry", 64) else 0
        )
        carry = out[..., part][..., -1:]
        carry = through(x.dtype, carry) if way == "half_carry" else carry
    return out
