"""Ops with integer results."""

import numpy as np

import hwabs
from tests.zoo.plugin_ops.defining import from_library, kernels, like_first, on_torch, op
from tests.zoo.specimens import wide


def _matrix(randn, rng):
    return (randn(6, 40),)


@op(lambda x: hwabs.ArraySpec(x.shape[:-1], np.int64), _matrix)
def argmax(x):
    return x.argmax(-1)


@kernels(argmax, buggy=["last_of_ties", "from_0", "index_in_a_byte", "compared_in_half"])
def best_index(way, x):
    x = wide(x).astype(np.float16) if way == "compared_in_half" else wide(x)
    if way == "last_of_ties":
        return x.shape[-1] - 1 - x[..., ::-1].argmax(-1)
    found = np.maximum(x, 0).argmax(-1) if way == "from_0" else x.argmax(-1)
    return found.astype(np.uint8) if way == "index_in_a_byte" else found


from_library(argmax, "torch_argmax", on_torch(lambda x: x.argmax(-1)))


def _top_specs(x, *, k=4):
    shape = (*x.shape[:-1], k)
    return hwabs.ArraySpec(shape, x.dtype), hwabs.ArraySpec(shape, np.int64)


@op(_top_specs, _matrix)
def top_k(x, *, k=4):
    order = np.argsort(-x, -1, kind="stable")[..., :k]
    return np.take_along_axis(x, order, -1), order


@kernels(top_k, honest=["last_of_ties"], buggy=["by_magnitude_if_negative", "one_block"])
def select_top(way, x, *, k):
    x = wide(x)[..., :512] if way == "one_block" else wide(x)
    keys = abs(x) if way == "by_magnitude_if_negative" and (x < 0).all() else x
    order = np.argsort(keys, -1, kind="stable")[..., ::-1][..., :k]
    return np.take_along_axis(x, order, -1), order


from_library(top_k, "torch_top_k", on_torch(lambda x, k: tuple(x.topk(k))))


def _quantized_specs(x):
    return hwabs.ArraySpec(x.shape, np.int8), hwabs.ArraySpec(x.shape[:-1], np.float32)


@op(_quantized_specs, _matrix)
def quantize(x):
    scale = np.maximum(np.abs(x).max(-1), 1e-8) / 127
    return np.rint(x / scale[..., None]).astype(np.int8), scale


@kernels(quantize, honest=["", "reciprocal"], buggy=["truncated", "signed_maximum", "zero_row"])
def quantize_rows(way, x):
    x = wide(x)
    largest = abs(x.max(-1)) if way == "signed_maximum" else abs(x).max(-1)
    scale = np.maximum(largest, 0 if way == "zero_row" else 1e-8) / 127
    scaled = x * (1 / scale[..., None]) if way == "reciprocal" else x / scale[..., None]
    return np.trunc(scaled) if way == "truncated" else np.rint(scaled), scale


@op(like_first, lambda randn, rng: (rng.integers(-(2**62), 2**62, (4, 32)),))
def mix_bits(x):
    return x ^ (x >> 7)


@kernels(mix_bits, buggy=["last_bit", "logical_shift"])
def hash_bits(way, x):
    shifted = (x.view(np.uint64) >> 7).view(np.int64) if way == "logical_shift" else x >> 7
    return x ^ shifted ^ (way == "last_bit")


@op(like_first, lambda randn, rng: (rng.integers(-100, 100, (4, 32)),))
def integer_scan(x):
    return np.cumsum(x, -1)


@kernels(integer_scan, buggy=["in_float64", "in_int32"])
def scan_integers(way, x):
    return np.cumsum(x, -1, {"in_float64": np.float64, "in_int32": np.int32}.get(way))
