"""The normalising ops. A shape is rows x width."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.workload import (
    Array,
    Fixed,
    Kind,
    Route,
    Workload,
    wide_array,
)

_EPS = float(np.float32(1e-5))  # ONNX holds it as a float32, which would show in float64 results
_KINDS = (
    Kind("one-row", {"D": (64, 8192)}, multiple=8),
    Kind("few-rows", {"D": (256, 2048)}, (8e3, 1e5), multiple=64),
    Kind("batch", {"D": (256, 8192)}, (3e5, 6e6), multiple=64),
    Kind("narrow", {"D": (3, 32)}, (3e4, 2e6)),
    Kind("odd", {"D": (65, 2000)}, (3e4, 4e6), odd=True),
    Kind("very-wide", {"D": (50_000, 1_000_000)}, (1e6, 6e6)),
    Kind("huge", {"D": (512, 8192)}, (3e7, 5e7), multiple=128),
)


def _activations(op: str, arrays: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    """Rows that are nearly centred, as a model's are, and statistics that suit them."""
    x = arrays["x"]
    statistics = {
        name: rng.uniform(0.05, 0.15, array.shape).astype(array.dtype)
        for name, array in arrays.items()
        if name in ("mean", "variance")
    }
    return {"x": x - x.dtype.type(0.4), **statistics}


def _torch_routes(op: str) -> Sequence[Route]:
    import torch
    from torch import Tensor
    from torch.nn import functional

    def layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        return torch.layer_norm(x, scale.shape, scale, bias, _EPS)

    def native_layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return torch.native_layer_norm(x, scale.shape, scale, bias, _EPS)

    def arithmetic(
        x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        inv_std = torch.rsqrt(variance + _EPS)
        y = (x - mean[:, None]).mul_(inv_std[:, None])
        return y.mul_(scale).add_(bias).to(x.dtype), inv_std

    def batch_norm(
        x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Rows stand in for channels."""
        y = functional.batch_norm(x[None], mean, variance, eps=_EPS)[0]
        return torch.addcmul(bias, y, scale, out=y), torch.rsqrt(variance + _EPS)

    return {
        "layer_norm": [layer_norm],
        "norm_ce": [native_layer_norm],
        "normalize": [arithmetic, batch_norm],
    }[op]


def _jax_routes(op: str) -> Sequence[Route]:
    import jax
    import jax.numpy as jnp

    def normalize(
        x: jax.Array, mean: jax.Array, variance: jax.Array, scale: jax.Array, bias: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        inv_std = jax.lax.rsqrt(variance + _EPS)
        y = (x - mean[:, None]) * inv_std[:, None] * scale + bias
        return y.astype(x.dtype), inv_std

    def norm_ce(x: jax.Array, scale: jax.Array, bias: jax.Array) -> tuple[jax.Array, ...]:
        mean = wide_array(x).mean(-1)
        y, inv_std = normalize(x, mean, jnp.square(x - mean[:, None]).mean(-1), scale, bias)
        return y, mean.astype(x.dtype), inv_std.astype(x.dtype)

    def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
        return norm_ce(x, scale, bias)[0]

    return {"layer_norm": [layer_norm], "norm_ce": [norm_ce], "normalize": [normalize]}[op]


_LAYER_NORM = "LayerNormalization<epsilon = $eps>(x, scale, bias)"
_NORMALIZE = """
    tiny = Constant<value = float {$eps}>()
    eps = Cast<to = $wide>(tiny)
    padded = Add(variance, eps)
    std = Sqrt(padded)
    inv_std = Reciprocal(std)
    centre = Unsqueeze(mean, last)
    factor = Unsqueeze(inv_std, last)
    wide = Cast<to = $wide>(x)
    wide_scale = Cast<to = $wide>(scale)
    wide_bias = Cast<to = $wide>(bias)
    centred = Sub(wide, centre)
    normal = Mul(centred, factor)
    scaled = Mul(normal, wide_scale)
    shifted = Add(scaled, wide_bias)
    y = CastLike(shifted, x)
"""


def _onnx_nodes(op: str, dtype: str) -> str | None:
    if (op, dtype) == ("norm_ce", "float64"):
        return None  # LayerNormalization's statistics are float32 at best
    return {
        "layer_norm": f"y = {_LAYER_NORM}",
        "norm_ce": f"y, mean, inv_std = {_LAYER_NORM}",
        "normalize": _NORMALIZE,
    }[op]


_norm = partial(
    Workload,
    goal=2,
    axes=("...", "D"),
    optional_arrays=True,
    kinds=_KINDS,
    scaling=(16384, 768),
    special_values=_activations,
    peer_attributes={"eps": _EPS},
    torch_routes=_torch_routes,
    jax_routes=_jax_routes,
    onnx_nodes=_onnx_nodes,
)
WORKLOADS = [
    _norm(
        "layer_norm",
        fixed=[
            Fixed((1, 768)),
            Fixed((128, 768)),
            Fixed((4096, 768)),
            Fixed((4096, 768), "float16"),
            Fixed((8192, 4096)),
        ],
    ),
    _norm("norm_ce", fixed=[]),
    _norm("normalize", fixed=[]),
]
