"""A tensor's memory as a NumPy array, and a NumPy array's memory as a tensor.

`Tensor.numpy()` is not used. It forbids resizing the storage for good, it lacks bfloat16 and
float8, and it reads wrapped and freed tensors as if they held their values.
"""

import ctypes
import sys
from functools import cache, lru_cache
from typing import Any

import attrs
import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, from_numpy

from hwabs._specs import ArraySpec
from hwabs._system.signals import preload
from hwabs.dtypes import INTEGERS, name_of
from hwabs.errors import ArgumentError
from hwabs.protocols import Array, Placement

# The dtypes whose name and bits mean the same in torch as in NumPy, or as in ml_dtypes.
_IN_NUMPY = ("bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128")
_NUMPY_DTYPES = frozenset(map(np.dtype, _IN_NUMPY))
_FLOAT8 = ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_IN_ML_DTYPES = ("bfloat16", *(f"float8_{kind}" for kind in _FLOAT8))

PLAIN_TYPES = frozenset({Tensor, torch.nn.Parameter})


class Memory(ctypes.c_char * sys.maxsize):  # type: ignore[misc]
    """The bytes from an address on, as a buffer for NumPy that keeps their `owner` alive."""

    __slots__ = ("owner",)


memory_at = Memory.from_address
_ANY_ADDRESS = 64  # NumPy takes a buffer at address 0, where an empty tensor lies, for no buffer


@attrs.frozen(eq=False)  # compared by identity, which makes it a quick key
class Layout:
    spec: ArraySpec
    strides: tuple[int, ...]  # in bytes
    span: int  # the elements from the first to the last, with those skipped between them

    def bytes_needed(self, offset: int) -> int:
        """The size of a storage that holds every element, if the first is at `offset`."""
        return (offset + self.span) * self.spec.dtype.itemsize if self.span else 0


@cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any] | None:
    name = str(dtype).removeprefix("torch.")
    if name in _IN_ML_DTYPES:
        preload("ml_dtypes")
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(name) if name in _IN_NUMPY else None


@cache
def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    name = name_of(dtype)
    if name not in _IN_NUMPY + _IN_ML_DTYPES or not hasattr(torch, name):
        raise ArgumentError(f"a torch tensor cannot hold {name} values; use NumPy arrays instead")
    found: torch.dtype = getattr(torch, name)
    return found


@lru_cache(maxsize=1024)
def layout_of(shape: torch.Size, strides: tuple[int, ...], dtype: torch.dtype) -> Layout | None:
    """None if NumPy has no such dtype."""
    if (known := numpy_dtype(dtype)) is None:
        return None
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    in_bytes = tuple(stride * known.itemsize for stride in strides)
    return Layout(ArraySpec(shape, known), in_bytes, 0 if 0 in shape else last + 1)


def _layout(tensor: Tensor) -> Layout:
    layout = layout_of(tensor.shape, tensor.stride(), tensor.dtype)
    assert layout is not None
    return layout


def spec_of(name: str, tensor: Tensor) -> ArraySpec:
    if tensor.is_nested:
        raise ArgumentError(f"{name} must be a plain dense tensor, but it is nested")
    if (dtype := numpy_dtype(tensor.dtype)) is None:
        raise ArgumentError(f"{name} has the dtype {tensor.dtype}, which hwabs cannot read")
    return ArraySpec(tensor.shape, dtype)


def check_holds_values(name: str, tensor: Tensor) -> None:
    """Refuse a tensor, on any device, unless its storage holds each of its elements."""
    _refuse(name, _flaw_of_kind(tensor) or _flaw_of_storage(tensor))


def check_kind(name: str, tensor: Tensor) -> None:
    """The part of `check_holds_values` that also applies to a transform's wrapper."""
    _refuse(name, _flaw_of_kind(tensor))


def _refuse(name: str, flaw: str | None) -> None:
    if flaw:
        raise ArgumentError(f"{name} must be a plain dense tensor, but {flaw}")


def _flaw_of_kind(tensor: Tensor) -> str | None:
    kind = type(tensor)
    if kind not in PLAIN_TYPES and torch.nn.parameter.is_lazy(tensor):
        return "it has not been initialised"
    if tensor.is_nested:
        return "it is nested"
    if kind.__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return f"it is a {kind.__name__}, a subclass that computes its own values"
    if tensor.layout is not torch.strided:
        return f"its layout is {tensor.layout}; call to_dense() first"
    if numpy_dtype(tensor.dtype) is None:
        return f"it has the dtype {tensor.dtype}, which hwabs cannot read"
    return "it is a meta tensor, which has no values" if tensor.is_meta else None


def _flaw_of_storage(tensor: Tensor) -> str | None:
    try:
        storage = tensor.untyped_storage()
        address, held = storage.data_ptr(), storage.nbytes()
    except RuntimeError:
        return "it has no memory of its own, like a zero tensor or one that torch.func has wrapped"
    needed = _layout(tensor).bytes_needed(int(tensor.storage_offset()))
    if needed and not address:
        return "its storage has been freed"
    return f"its storage has {held} of the {needed} bytes that it needs" if held < needed else None


def check_usable_in_place(name: str, tensor: Tensor) -> None:
    check_holds_values(name, tensor)
    check_not_lazy(name, tensor)


def check_not_lazy(name: str, tensor: Tensor) -> None:
    if tensor.is_neg() or tensor.is_conj():
        raise ArgumentError(
            f"{name} must not be a lazily negated or conjugated tensor; "
            "call resolve_neg() or resolve_conj() first"
        )


def placement_of(tensor: Tensor) -> Placement:
    """Where a tensor's values lie, for the `locate` of a device whose arrays are tensors.

    Raises `ArgumentError` if a kernel that read that memory would not find the values there.
    """
    check_usable_in_place("a tensor on a device", tensor)
    layout = _layout(tensor)
    return Placement(layout.spec, tensor.data_ptr(), layout.strides)


def view_of(name: str, tensor: Tensor) -> Array:
    """A tensor's values on the host: in place if they lie there as they are, or else a copy."""
    check_holds_values(name, tensor)
    if not tensor.is_cpu or tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    layout, memory = _layout(tensor), memory_at(tensor.data_ptr() or _ANY_ADDRESS)
    memory.owner = tensor.untyped_storage()
    return ndarray(layout.spec.shape, layout.spec.dtype, memory, 0, layout.strides)


def tensor_of(array: Array) -> Tensor:
    """A tensor on the array's own memory, or on a copy where torch cannot express its layout."""
    size = array.itemsize
    is_expressible = all(stride >= 0 and stride % size == 0 for stride in array.strides)
    if not (is_expressible and array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if not array.flags.writeable:  # torch has no read-only tensors, and would warn
        memory = memory_at(array.ctypes.data)
        memory.owner = array
        array = ndarray(array.shape, array.dtype, memory, 0, array.strides)
    return result_tensor(array)


def result_tensor(result: Array) -> Tensor:
    """`tensor_of` in less time, for a new array."""
    if result.dtype in _NUMPY_DTYPES:
        return from_numpy(result)
    dtype = torch_dtype(result.dtype)
    return from_numpy(result.view(f"i{result.itemsize}")).view(dtype)
