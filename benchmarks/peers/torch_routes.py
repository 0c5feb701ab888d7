"""An op's routes in PyTorch, eager and compiled."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from benchmarks.families import workload_of
from benchmarks.peers import Routes
from benchmarks.workload import Array


def eager(op: str, arrays: Sequence[Array], device: str = "cpu") -> Routes:
    tensors = [as_tensor(array).to(device) for array in arrays]
    return {route.__name__: partial(route, *tensors) for route in workload_of(op).torch_routes(op)}


def compiled(op: str, arrays: Sequence[Array], device: str = "cpu") -> Routes:
    # Earlier shapes' guards would be tried first, and after eight of them torch stops compiling.
    torch.compiler.reset()
    tensors = [as_tensor(array).to(device) for array in arrays]
    return {
        route.__name__: partial(torch.compile(route, dynamic=False, fullgraph=True), *tensors)
        for route in workload_of(op).torch_routes(op)[:1]
    }


def as_tensor(array: Array) -> Tensor:
    """A copy, so that it has torch's own alignment."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()
