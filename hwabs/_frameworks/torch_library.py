"""torch tensors as the arguments and results of ops."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hwabs._frameworks import torch_internals, torch_memory
from hwabs._frameworks.library import Library, unreachable
from hwabs._frameworks.torch_transforms import Operands, call_unwrapped, refuse_gradients
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError
from hwabs.protocols import Array

Run = Callable[[Operands, Operands], Any]  # (arrays, outs)


class Torch(Library):
    is_plain_eager = staticmethod(torch_internals.is_plain_eager)

    def is_on_host(self, array: Tensor) -> bool:
        return array.is_cpu

    def check(self, name: str, array: Tensor) -> None:
        torch_memory.check_usable_in_place(name, array)
        refuse_gradients(name, array)

    def view(self, name: str, array: Tensor) -> Array:
        if not array.is_cpu:
            raise unreachable(name, array)
        _refuse_trace(name)
        view = torch_memory.view_of(name, array)
        refuse_gradients(name, array)
        return view

    def describe(self, array: Tensor) -> ArraySpec:
        return torch_memory.spec_of("a tensor", array)

    def view_to_write(self, name: str, array: Tensor) -> Array:
        view = self.view(name, array)
        torch_memory.check_not_lazy(name, array)
        return view

    def mark_written(self, array: Tensor) -> None:
        torch.autograd.graph.increment_version(array)

    def wrap(self, result: Array, like: Any) -> Tensor:
        return torch_memory.result_tensor(result)

    def call_unwatched(
        self, run: Run, names: Sequence[str], arrays: Operands, outs: Operands
    ) -> Any:
        """`run(arrays, outs)` where `is_plain_eager` is false: outside the modes and wrappers."""
        with torch_internals.without_function_modes():
            for name, array in zip(names, arrays + outs, strict=True):
                if isinstance(array, Tensor):
                    _refuse_trace(name)
                    torch_memory.check_kind(name, array)
                    refuse_gradients(name, array)
            with torch_internals.without_dispatch_modes():
                if torch_internals.is_transformed():
                    return call_unwrapped(run, arrays, outs)
                return run(arrays, outs)


TORCH = Torch()


def _refuse_trace(name: str) -> None:
    if torch_internals.is_tracing():
        raise ArgumentError(f"{name} is being traced, which would freeze the result")
