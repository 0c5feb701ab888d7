"""Backward ops, whose results are small differences of large terms."""

import numpy as np

import hwabs
from hwabs.dtypes import wide_dtype
from tests.zoo.plugin_ops.defining import from_library, kernels, like_first, on_torch, op
from tests.zoo.specimens import serial_sum, wide


def _gradient_specs(dy, x, scale, *, eps=1e-5):
    weight = hwabs.ArraySpec(scale.shape, wide_dtype(x.dtype))
    return x, weight, weight


@op(_gradient_specs, lambda randn, rng: (randn(6, 40), randn(6, 40), randn(40)))
def norm_backward(dy, x, scale, *, eps=1e-5):
    inverse = 1 / np.sqrt(x.var(-1, keepdims=True) + eps)
    z, g = (x - x.mean(-1, keepdims=True)) * inverse, dy * scale
    dx = inverse * (g - g.mean(-1, keepdims=True) - z * (g * z).mean(-1, keepdims=True))
    rows = tuple(range(x.ndim - 1))
    return dx, (dy * z).sum(rows), dy.sum(rows)


@kernels(
    norm_backward,
    honest=["serial"],
    buggy=["one_block_of_rows", "first_axis", "swapped", "half_dbias", "one_pass", "no_eps"],
)
def norm_gradients(way, dy, x, scale, *, eps):
    shape, dtype = x.shape, x.dtype
    dy, x = (wide(array).reshape(-1, shape[-1]) for array in (dy, x))

    def mean(rows):
        return serial_sum(rows)[:, None] / shape[-1]

    variance = abs(mean(x * x) - mean(x) ** 2) if way == "one_pass" else mean((x - mean(x)) ** 2)
    inverse = 1 / np.sqrt(variance + (1e-12 if way == "no_eps" else eps))
    z, g = (x - mean(x)) * inverse, dy * wide(scale)
    dx = inverse * (g - mean(g) - z * mean(g * z))
    rows = {"one_block_of_rows": 128, "first_axis": shape[0]}.get(way, len(x))
    dscale = serial_sum((dy * z)[:rows], 0)
    dbias = serial_sum(dy[:rows].astype(dtype) if way == "half_dbias" else dy[:rows], 0)
    return dx.reshape(shape), *((dbias, dscale) if way == "swapped" else (dscale, dbias))


def _torch_norm_backward(dy, x, scale, *, eps=1e-5):
    import torch

    wider = torch.promote_types(x.dtype, torch.float32)
    given = [a.to(wider).requires_grad_() for a in (x, scale, torch.zeros_like(scale))]
    y = torch.nn.functional.layer_norm(given[0], x.shape[-1:], *given[1:], eps)
    return torch.autograd.grad(y, given, dy.to(wider))


from_library(norm_backward, "torch_norm_backward", on_torch(_torch_norm_backward))


def _softmax_example(randn, rng):
    weights = np.exp(randn(6, 40))
    return randn(6, 40), weights / weights.sum(-1, keepdims=True)


@op(like_first, _softmax_example)
def softmax_backward(dy, y):
    return y * (dy - (dy * y).sum(-1, keepdims=True))


@kernels(softmax_backward, honest=["distributed"], buggy=["one_block", "half_total"])
def softmax_gradient(way, dy, y):
    terms = wide(dy) * wide(y)
    summed = terms[..., :1024] if way == "one_block" else terms
    total = wide(serial_sum(summed.astype(y.dtype) if way == "half_total" else summed))
    return terms - wide(y) * total[..., None]


def _torch_softmax_backward(dy, y):
    import torch

    return torch._softmax_backward_data(dy, y, -1, y.dtype)


from_library(softmax_backward, "torch_softmax_backward", on_torch(_torch_softmax_backward))


def _table_spec(dy, ids, *, rows=10):
    return hwabs.ArraySpec((rows, dy.shape[-1]), dy.dtype)


@op(_table_spec, lambda randn, rng: (randn(6, 8), rng.permutation(10)[:6]))
def table_backward(dy, ids, *, rows=10):
    table = np.zeros((rows, dy.shape[-1]))
    np.add.at(table, np.asarray(ids), np.asarray(dy))
    return table


@kernels(table_backward, honest=["reversed"], buggy=["repeats_lost", "half_total", "id_0_skipped"])
def table_gradient(way, dy, ids, *, rows):
    table = np.zeros((rows, dy.shape[-1]), dy.dtype if way == "half_total" else wide(dy).dtype)
    if way == "repeats_lost":
        table[ids] += dy
    else:
        np.add.at(table, ids[::-1], dy[::-1].astype(table.dtype))
    table[:1] *= way != "id_0_skipped"
    return table
