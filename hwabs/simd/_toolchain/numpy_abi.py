"""Where generated code finds the fields of NumPy's arrays and dtypes."""

import ctypes
import sys
from collections.abc import Iterator
from ctypes import c_char, c_int32, c_int64
from functools import cache
from typing import Any

import numpy as np

from hwabs.errors import UnsupportedError

# Byte offsets, as NumPy 2's ABI fixes them on a 64-bit system.
_HEAD = object.__basicsize__
TYPE = _HEAD - 8
DATA, NDIM, SHAPE, STRIDES, DTYPE, FLAGS = (_HEAD + at for at in (0, 8, 16, 24, 40, 48))
KIND, BYTE_ORDER, ITEMSIZE = (_HEAD + at for at in (8, 10, 24))
C_CONTIGUOUS = 1


@cache
def check() -> None:
    """Refuse a NumPy with other offsets, in which a kernel would read the wrong memory."""
    swapped = np.zeros((3, 5, 7), np.dtype("int16").newbyteorder())[1:, ::2]
    for array in (np.zeros((2, 3), "float64"), swapped):
        for name, found, expected in _fields(array):
            if found != expected:
                raise UnsupportedError(
                    f"kernels cannot read the arrays of NumPy {np.__version__} on this Python, "
                    f"since their {name} field is not where it is expected. Use a 64-bit Python, "
                    "and install NumPy 2 with: pip install 'numpy>=2,<3'"
                )


def _fields(array: np.ndarray[Any, Any]) -> Iterator[tuple[str, object, object]]:
    """Each field's name, its value at our offset and its true value. Pointers come last."""
    at, dtype = id(array), array.dtype
    yield "type", (sys.maxsize, _read(c_int64, at + TYPE)), (2**63 - 1, id(np.ndarray))
    yield "data", _read(c_int64, at + DATA), array.ctypes.data
    yield "ndim", _read(c_int32, at + NDIM), array.ndim
    yield "dtype", _read(c_int64, at + DTYPE), id(dtype)
    yield "flags", bool(_read(c_int32, at + FLAGS) & C_CONTIGUOUS), array.flags.c_contiguous
    yield "kind", _read(c_char, id(dtype) + KIND), dtype.kind.encode()
    yield "byteorder", _read(c_char, id(dtype) + BYTE_ORDER), dtype.byteorder.encode()
    yield "itemsize", _read(c_int64, id(dtype) + ITEMSIZE), dtype.itemsize
    sizes = ctypes.POINTER(c_int64)
    yield "shape", tuple(sizes.from_address(at + SHAPE)[: array.ndim]), array.shape
    yield "strides", tuple(sizes.from_address(at + STRIDES)[: array.ndim]), array.strides


def _read(c_type: Any, address: int) -> Any:
    return c_type.from_address(address).value
