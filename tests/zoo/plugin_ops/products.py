"""Products and attention."""

import numpy as np

import hwabs
from tests.zoo.plugin_ops.defining import cut_to_tf32, from_library, kernels, on_jax, on_torch, op
from tests.zoo.specimens import HALVES, pieces, serial_sum, through, wide


def _product_spec(a, b, bias=None):
    return hwabs.ArraySpec((*a.shape[:-1], b.shape[-1]), a.dtype)


@op(_product_spec, lambda randn, rng: (randn(8, 16), randn(16, 12)))
def linear(a, b, bias=None):
    return a @ b if bias is None else a @ b + bias


@kernels(
    linear,
    honest=["blocked", "rounded_before_bias"],
    buggy=[
        "lost_tail",
        "lost_long_tail",
        "16_columns",
        "half_total",
        "half_partials",
        "tf32",
        "tf32_when_aligned",
        "bias_per_block",
        "ragged_corner",
    ],
)
def product(way, a, b, bias):
    dtype, a, b = a.dtype, wide(a), wide(b)
    depth, total = len(b), np.zeros((*a.shape[:-1], b.shape[-1]), a.dtype)
    if way == "tf32" or (way == "tf32_when_aligned" and depth % 64 == 0):
        a, b = cut_to_tf32(a), cut_to_tf32(b)
    if (way == "lost_tail" and depth > 16) or (way == "lost_long_tail" and depth > 4096):
        depth -= depth % 16
    for part in pieces(depth, 16):
        partial = a[..., part] @ b[part]
        total += through(dtype, partial) if way == "half_partials" else partial
        total = through(dtype, total) if way == "half_total" else total
        if way == "bias_per_block" and bias is not None and part.stop < depth + 8:
            total += bias / 2
    if way == "16_columns":
        total[..., 16:] = 0
    if way == "ragged_corner" and a.ndim == 2 and min(len(a) // 32, b.shape[-1] // 32):
        total[len(a) // 32 * 32 :, b.shape[-1] // 32 * 32 :] = 0
    if way == "rounded_before_bias":
        total = through(dtype, total)
    return total if bias is None else total + wide(bias)


@kernels(linear, dtypes="float32")
def product_of_three_tf32(way, a, b, bias):
    high_a, high_b = cut_to_tf32(a), cut_to_tf32(b)
    total = cut_to_tf32(a - high_a) @ high_b + high_a @ cut_to_tf32(b - high_b) + high_a @ high_b
    return total if bias is None else total + bias


for _way, _dtypes in (("tf32", "float32"), ("half_partials", HALVES)):
    _declared = kernels(linear, honest=[_way], relaxed=_way, dtypes=_dtypes)

    @_declared
    def product_declaring(way, a, b, bias):
        return product(way, a, b, bias)


def _torch_linear(a, b, bias):
    return a @ b if bias is None else a @ b + bias


from_library(linear, "torch_linear", on_torch(_torch_linear))


@op(lambda x, y: hwabs.ArraySpec((), x.dtype), lambda randn, rng: (randn(100), randn(100)))
def dot(x, y):
    return sum(part.sum() for part in np.array_split(np.asarray(x) * np.asarray(y), 3))


@kernels(dot, honest=["serial", "pairwise"], buggy=["half_total", "lost_tail", "half_products"])
def scalar_product(way, x, y):
    terms = wide(x) * wide(y)
    if way == "half_total":
        return serial_sum(terms.astype(x.dtype).ravel())
    if way == "lost_tail" and terms.size > 256:
        terms = terms.ravel()[: terms.size // 256 * 256]
    if way == "half_products":
        terms = through(np.float16, terms)
    return serial_sum(terms.ravel()) if way == "serial" else terms.sum()


def _attention_spec(q, k, v, *, causal=False):
    return hwabs.ArraySpec((*q.shape[:-1], v.shape[-1]), q.dtype)


def _qkv(randn, rng):
    return randn(2, 6, 16), randn(2, 8, 16), randn(2, 8, 12)


@op(_attention_spec, _qkv)
def attention(q, k, v, *, causal=False):
    scores = np.einsum("...ld,...sd->...ls", q, k) / np.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


_ATTENTION_BUGS = [
    "8_keys",
    "skipped_rescale",
    "maximum_from_0",
    "half_scores",
    "padded_keys",
    "causal_ignored",
    "causal_per_block",
    "finite_mask",
    "scale_from_v",
    "half_total",
]


@kernels(attention, honest=["online", "rounded_weights"], buggy=_ATTENTION_BUGS)
def attend(way, q, k, v, *, causal):
    dtype, q, k, v = q.dtype, wide(q), wide(k), wide(v)
    q = q * q.dtype.type(np.log2(np.e) / np.sqrt((v if way == "scale_from_v" else q).shape[-1]))
    if way == "8_keys":
        k, v = k[..., :8, :], v[..., :8, :]
    if way == "padded_keys":
        k, v = (
            np.pad(a, [(0, 0)] * (a.ndim - 2) + [(0, -a.shape[-2] % 8), (0, 0)]) for a in (k, v)
        )
    top = np.full((*q.shape[:-1], 1), 0 if way == "maximum_from_0" else -np.inf, q.dtype)
    total, out = np.zeros_like(top), np.zeros((*q.shape[:-1], v.shape[-1]), q.dtype)
    for part in pieces(k.shape[-2], 32):
        scores = q @ np.swapaxes(k[..., part, :], -1, -2)
        scores = through(dtype, scores) if way == "half_scores" else scores
        if causal and way != "causal_ignored":
            start = 0 if way == "causal_per_block" else part.start
            seen = np.tri(*scores.shape[-2:], k=-start, dtype=bool)
            scores = np.where(seen, scores, -1e4 if way == "finite_mask" else -np.inf)
        new_top = np.maximum(top, scores.max(-1, keepdims=True))
        weights, rescale = np.exp2(scores - new_top), np.exp2(top - new_top)
        weights = through(dtype, weights) if way == "rounded_weights" else weights
        total = total * rescale + weights.sum(-1, keepdims=True)
        out = out * (1 if way == "skipped_rescale" else rescale) + weights @ v[..., part, :]
        out, top = through(dtype, out) if way == "half_total" else out, new_top
    return out / total


@kernels(attention, honest=["half_scores"], relaxed="half_scores", dtypes=HALVES)
def attend_declaring(way, q, k, v, *, causal):
    return attend(way, q, k, v, causal=causal)


def _torch_attention(q, k, v, *, causal=False):
    from torch.nn.functional import scaled_dot_product_attention

    return scaled_dot_product_attention(q[None], k[None], v[None], is_causal=causal)[0]


from_library(attention, "torch_attention", on_torch(_torch_attention))


@op(_attention_spec, lambda randn, rng: (randn(2, 6, 16), *randn(2, 2, 8, 16)), framework="torch")
def sdpa(q, k, v, *, causal=False):
    return _torch_attention(q, k, v, causal=causal)


@kernels(sdpa, honest=["rounded_weights"], buggy=["8_keys", "half_scores", "finite_mask"])
def attend_like_torch(way, q, k, v, *, causal):
    return attend(way, q, k, v, causal=causal)


from_library(sdpa, "torch_sdpa", on_torch(_torch_attention))


def _complex_example(randn, rng):
    return tuple((randn(*s) + 1j * randn(*s)).astype(np.complex64) for s in ((4, 6), (6, 5)))


@op(_product_spec, _complex_example)
def complex_product(a, b):
    return a @ b


@kernels(complex_product, honest=["", "in_parts"], buggy=["conjugated", "half_imaginary"])
def multiply_complex(way, a, b):
    if way == "in_parts":
        return a.real @ b.real - a.imag @ b.imag + 1j * (a.real @ b.imag + a.imag @ b.real)
    if way == "half_imaginary":
        return (a @ b).real + 1j * through(np.float16, (a @ b).imag)
    return np.conj(a @ b) if way == "conjugated" else a @ b


from_library(complex_product, "jax_complex_product", on_jax(lambda a, b: a @ b))
