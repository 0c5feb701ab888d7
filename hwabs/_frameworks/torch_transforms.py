"""Calls inside `torch.func` transforms, whose tensors are wrappers with no memory of their own.

The call passes through a custom operator. torch unwraps that operator's arguments, with any
pending writes applied, and wraps its results.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from hwabs._frameworks.torch_internals import below_autograd
from hwabs.errors import ArgumentError

Operands = tuple[Any, ...]

_FUNCTION: ContextVar[Callable[[list[Tensor]], list[Tensor]]] = ContextVar("hwabs.unwrapped")


def needs_gradients(tensor: Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def refuse_gradients(name: str, tensor: Tensor) -> None:
    if needs_gradients(tensor):
        raise ArgumentError(
            f"{name} requires gradients, which hwabs does not compute; "
            "call it under torch.no_grad(), or detach the tensor"
        )


def call_unwrapped(
    run: Callable[[Operands, Operands], Any], arrays: Operands, outs: Operands
) -> Any:
    """`run(arrays, outs)` on the tensors inside the wrappers."""
    results: Any = None

    def on_plain(tensors: list[Tensor]) -> list[Tensor]:
        nonlocal results
        plain = _replace_tensors(arrays + outs, tensors)
        # A write has to pass through the wrapper, so the result goes to a temporary first. That
        # has the same strides, and repeats where `out` does, so that an overlap is still refused.
        temporaries = {
            id(out): inner.new_empty_strided(inner.shape, inner.stride())
            for out, inner in zip(outs, plain[len(arrays) :], strict=True)
            if inner is not out
        }
        filled = [temporaries.get(id(out), out) for out in outs]
        results = run(tuple(plain[: len(arrays)]), tuple(filled))
        return _tensors_among(_parts(results))

    token = _FUNCTION.set(on_plain)
    try:
        wrapped = torch.ops.hwabs.unwrapped(_tensors_among(arrays + outs))
    finally:
        _FUNCTION.reset(token)
    parts = _replace_tensors(_parts(results), wrapped)
    for position, out in enumerate(outs):
        if out is not None:
            is_written = out is _parts(results)[position]
            parts[position] = out if is_written else out.copy_(parts[position])
    return tuple.__new__(type(results), parts) if isinstance(results, tuple) else parts[0]


def _parts(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple) else (results,)


def _tensors_among(values: Iterable[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor)]


def _replace_tensors(values: Iterable[Any], tensors: Iterable[Tensor]) -> list[Any]:
    replacements = iter(tensors)
    return [next(replacements) if isinstance(value, Tensor) else value for value in values]


def _check_each_level(tensors: list[Tensor]) -> Any:
    """A wrapper does not show that the tensor inside it requires gradients."""
    for tensor in tensors:
        refuse_gradients("a tensor", tensor)
    with below_autograd():
        return torch.ops.hwabs.unwrapped(tensors)


def _refuse_batches(*args: Any) -> NoReturn:
    raise ArgumentError("an op cannot be mapped by torch.vmap; pass it the whole batch")


_NAME = "hwabs::unwrapped"
torch.library.define(_NAME, "(Tensor[] tensors) -> Tensor[]")
torch.library.impl(_NAME, "default", lambda tensors: _FUNCTION.get()(tensors))
torch.library.impl(_NAME, "Autograd", _check_each_level)
torch.library.register_vmap(_NAME, _refuse_batches)
