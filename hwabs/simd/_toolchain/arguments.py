"""How a kernel's arguments are declared to `native`."""

from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from hwabs.errors import ArgumentError

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
ELEMENTS = (*FLOATS, *INTEGERS, "bool")


def element_name(dtype: object) -> str:
    """The name of a dtype that a pointer can have."""
    name = dtype.name if isinstance(dtype, np.dtype) else getattr(dtype, "__name__", dtype)
    if name not in ELEMENTS:
        raise ArgumentError(f"expected one of the dtypes {', '.join(ELEMENTS)}, got {dtype!r}")
    return str(name)


def element_bytes(name: str) -> int:
    return 2 if name == "bfloat16" else np.dtype(name).itemsize


@attrs.frozen(cache_hash=True)
class Fixed:
    """A constant that is compiled in, so that the branches on it vanish. Calls leave it out.

    The value is a number, None, or a tuple or named tuple of them.
    """

    value: Any = attrs.field(eq=repr)  # by its text, since 1, 1.0 and True compile differently


@attrs.frozen(cache_hash=True)
class Strided:
    """An array with any strides. The kernel receives its `Layout`."""

    dtype: str = attrs.field(converter=element_name)


class Layout(NamedTuple):
    """A `Strided` argument inside a kernel: `shape[axis]`, and `strides[axis]` in bytes."""

    data: Any
    ndim: int
    shape: Any
    strides: Any


# `int` and `float` are scalars; the name of a dtype is a C-contiguous array.
Kind: TypeAlias = type[int] | type[float] | str | Fixed | Strided


def as_kind(declared: Any) -> Kind:
    if declared is int or declared is float or isinstance(declared, Fixed | Strided):
        return declared
    return element_name(declared)
