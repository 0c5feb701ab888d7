"""A tensor's memory as a NumPy array, and a NumPy array's memory as a tensor.

`Tensor.numpy()` is not used. It forbids resizing the storage for good, it lacks bfloat16 and
float8, and it reads wrapped and freed tensors as if they held their values.
"""

import ctypes
import sys
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hwabs._specs import ArraySpec
from hwabs.dtypes import INTEGERS, name_of
from hwabs.errors import ArgumentError
from hwabs.protocols import Array

# The dtypes whose name and bits mean the same in torch as in NumPy, or as in ml_dtypes.
_IN_NUMPY = ("bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128")
_FLOAT8 = ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_IN_ML_DTYPES = ("bfloat16", *(f"float8_{kind}" for kind in _FLOAT8))


class Memory(ctypes.c_char * (sys.maxsize // 2)):  # type: ignore[misc]
    """The bytes from an address on, as a buffer for NumPy that keeps their `owner` alive."""

    __slots__ = ("owner",)


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]  # in bytes
    extent: int  # the bytes from the start of the first element to the end of the last


@cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any] | None:
    name = str(dtype).removeprefix("torch.")
    if name in _IN_ML_DTYPES:
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(name) if name in _IN_NUMPY else None


def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    name = name_of(dtype)
    if name not in _IN_NUMPY + _IN_ML_DTYPES or not hasattr(torch, name):
        raise ArgumentError(f"a torch tensor cannot hold {name} values; use NumPy arrays instead")
    found: torch.dtype = getattr(torch, name)
    return found


@lru_cache(maxsize=1024)
def layout_of(shape: torch.Size, strides: tuple[int, ...], dtype: torch.dtype) -> Layout:
    if (known := numpy_dtype(dtype)) is None:
        raise TypeError(f"NumPy has no {dtype}")
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    extent = 0 if 0 in shape else (last + 1) * known.itemsize
    return Layout(tuple(shape), known, tuple(s * known.itemsize for s in strides), extent)


def spec_of(name: str, tensor: Tensor) -> ArraySpec:
    if tensor.is_nested:
        raise ArgumentError(f"{name} must be a plain dense tensor, but it is nested")
    if (dtype := numpy_dtype(tensor.dtype)) is None:
        raise ArgumentError(f"{name} has the dtype {tensor.dtype}, which hwabs cannot read")
    return ArraySpec(tensor.shape, dtype)


def check_holds_values(name: str, tensor: Tensor) -> None:
    """Refuse a tensor, on any device, unless its storage holds each of its elements."""
    if flaw := _flaw_of_kind(tensor) or _flaw_of_storage(tensor):
        raise ArgumentError(f"{name} must be a plain dense tensor, but {flaw}")


def _flaw_of_kind(tensor: Tensor) -> str | None:
    kind = type(tensor)
    if kind is not Tensor and torch.nn.parameter.is_lazy(tensor):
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
    _, dtype, _, extent = layout_of(tensor.shape, tensor.stride(), tensor.dtype)
    needed = extent and extent + tensor.storage_offset() * dtype.itemsize
    if needed and not address:
        return "its storage has been freed"
    return f"its storage has {held} of the {needed} bytes that it needs" if held < needed else None


def view_if_plain(tensor: Tensor) -> Array | None:
    """The values of a host tensor in place, or None if its memory does not hold them as they are.

    Every call on tensors comes through here, so this only decides. `check_holds_values` says why.
    """
    try:
        storage = tensor.untyped_storage()
        memory = Memory.from_address(address := storage.data_ptr())
        shape, dtype, strides, extent = layout_of(tensor.shape, tensor.stride(), tensor.dtype)
    except (RuntimeError, TypeError):
        return None
    if not tensor.is_cpu or tensor.is_neg() or (dtype.kind == "c" and tensor.is_conj()):
        return None
    if not extent:
        return np.empty(shape, dtype)
    start: Any = tensor.storage_offset() * dtype.itemsize
    if not address or start + extent > storage.nbytes():
        return None
    memory.owner = storage
    return np.ndarray(shape, dtype, memory, start, strides)


def view_of(name: str, tensor: Tensor) -> Array:
    """A tensor's values on the host: in place if they lie there as they are, or else a copy."""
    check_holds_values(name, tensor)
    view = view_if_plain(tensor)
    if view is None:
        view = view_if_plain(tensor.detach().cpu().resolve_conj().resolve_neg())
    assert view is not None
    return view


def tensor_of(array: Array) -> Tensor:
    """A tensor on the array's own memory, or on a copy where torch cannot express its layout."""
    dtype, size = torch_dtype(array.dtype), array.itemsize
    is_expressible = all(stride >= 0 and stride % size == 0 for stride in array.strides)
    if not (is_expressible and array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if not array.flags.writeable:  # torch has no read-only tensors, and would warn
        memory = Memory.from_address(array.ctypes.data)
        memory.owner = array
        array = np.ndarray(array.shape, array.dtype, memory, 0, array.strides)
    if name_of(array.dtype) in _IN_NUMPY:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{size}")).view(dtype)
