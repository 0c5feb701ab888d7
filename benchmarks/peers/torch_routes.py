"""The ops in PyTorch, eager and compiled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.cases import Array
from benchmarks.peers import EPS, Routes


def eager(op: str, arrays: Sequence[Array], device: str = "cpu") -> Routes:
    tensors = [as_tensor(array).to(device) for array in arrays]
    return {route.__name__: partial(route, *tensors) for route in _EAGER[op]}


def compiled(op: str, arrays: Sequence[Array], device: str = "cpu") -> Routes:
    # Earlier shapes' guards would be tried first, and after eight of them torch stops compiling.
    torch.compiler.reset()
    tensors = [as_tensor(array).to(device) for array in arrays]
    route = _COMPILED[op]
    return {route.__name__: partial(torch.compile(route, dynamic=False, fullgraph=True), *tensors)}


def as_tensor(array: Array) -> Tensor:
    """A copy, so that it has torch's own alignment."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()


def _wide(x: Tensor) -> Tensor:
    return x.float() if x.dtype.itemsize < 4 else x


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return torch.layer_norm(x, scale.shape, scale, bias, EPS)


def native_layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return torch.native_layer_norm(x, scale.shape, scale, bias, EPS)


def arithmetic(
    x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    inv_std = torch.rsqrt(variance + EPS)
    y = (x - mean[:, None]).mul_(inv_std[:, None])
    return y.mul_(scale).add_(bias).to(x.dtype), inv_std


def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """Rows stand in for channels."""
    y = functional.batch_norm(x[None], mean, variance, eps=EPS)[0]
    return torch.addcmul(bias, y, scale, out=y), torch.rsqrt(variance + EPS)


def scan_columns(x: Tensor) -> Tensor:
    length = x.shape[-1]
    steps = _wide(x)[:, :, None].expand(-1, -1, length).tril(-1)
    return steps.cumsum_(-2).exp_().tril_().to(x.dtype)


def scan_rows(x: Tensor) -> Tensor:
    """The scan runs along memory, which is quicker, and the result is then transposed."""
    length = x.shape[-1]
    steps = _wide(x)[:, None, :].expand(-1, length, -1).triu(1)
    return steps.cumsum_(-1).exp_().triu_().to(x.dtype).mT.contiguous()


def masked_lookup(table: Tensor, ids: Tensor) -> Tensor:
    inside = ids.clamp(0, len(table) - 1)
    return functional.embedding(inside, table).masked_fill_((inside != ids)[..., None], 0)


def masked_mean(values: Tensor, ids: Tensor) -> Tensor:
    filled = (ids > 0)[..., None]
    total = _wide(torch.where(filled, values, 0)).sum(-2)
    return (total / filled.sum(-2).clamp_(min=1)).to(values.dtype)


def lookup_then_mean(table: Tensor, ids: Tensor) -> Tensor:
    return masked_mean(functional.embedding(ids, table), ids)


def bags_of_ids(table: Tensor, ids: Tensor) -> Tensor:
    """Packing the ids first is many times quicker than `padding_idx`."""
    filled = ids > 0
    return _bag_means(table, ids[filled], filled)


def bags_of_slots(values: Tensor, ids: Tensor) -> Tensor:
    filled = ids > 0
    return _bag_means(values.flatten(0, 1), filled.flatten().nonzero()[:, 0], filled)


def bags_with_holes(table: Tensor, ids: Tensor) -> Tensor:
    """A bag of no rows gives zeros, so one bag for each id is a lookup with its mask built in."""
    inside = ((ids >= 0) & (ids < len(table))).flatten()
    offsets = inside.cumsum(0).sub_(inside.long())
    rows = functional.embedding_bag(ids.flatten()[inside].long(), table, offsets, mode="sum")
    return rows.view(*ids.shape, -1)


def _bag_means(table: Tensor, rows: Tensor, filled: Tensor) -> Tensor:
    counts = filled.sum(-1, dtype=rows.dtype)
    offsets = counts.cumsum(0, dtype=rows.dtype) - counts
    totals = functional.embedding_bag(rows, table, offsets, mode="sum")
    return totals.div_(counts.clamp_(min=1)[:, None])


_EAGER: dict[str, list[Callable[..., Any]]] = {
    "layer_norm": [layer_norm],
    "norm_ce": [native_layer_norm],
    "normalize": [arithmetic, batch_norm],
    "segsum": [scan_columns, scan_rows],
    "sparse_embedding": [masked_lookup, bags_with_holes],
    "pooling": [masked_mean, bags_of_slots],
    "embedding_pooling": [lookup_then_mean, bags_of_ids],
}
# Packing has a shape that depends on the data, so it leaves nothing for a compiler to fuse.
_COMPILED = {op: routes[0] for op, routes in _EAGER.items()}
