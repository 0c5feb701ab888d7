"""Dtypes, with bfloat16 as one of the floats. ml_dtypes is slow to import, so it loads on need."""

from functools import cache
from typing import Any

import numpy as np

from hwabs._system.signals import preload
from hwabs.errors import ArgumentError
from hwabs.text import did_you_mean

__all__ = ["FLOATS", "as_dtype", "finfo", "name_of"]

FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
# For tables, and read back from them. To NumPy, "f16" is a float of 16 bytes.
SHORT_NAMES = {name: name.replace("float", "f") for name in FLOATS}
_FULL_NAMES = {short: name for name, short in SHORT_NAMES.items()}


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """The native-order NumPy dtype that a name, a scalar type or a dtype stands for."""
    if isinstance(dtype, str) and (dtype := _FULL_NAMES.get(dtype, dtype)) == "bfloat16":
        return _bfloat16()
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        if str(dtype).startswith("torch."):
            return as_dtype(str(dtype).removeprefix("torch."))
        hint = did_you_mean(str(dtype), FLOATS + INTEGERS)
        raise ArgumentError(f"unknown dtype {dtype!r}. {hint}") from None
    return found if found.isnative else found.newbyteorder()


@cache
def _bfloat16() -> np.dtype[Any]:
    preload("ml_dtypes")
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    """`dtype.name`, which NumPy works out anew in Python each time."""
    return dtype.name


def is_float(dtype: np.dtype[Any]) -> bool:
    return name_of(dtype) in FLOATS


def is_inexact(dtype: np.dtype[Any]) -> bool:
    """Whether its values are rounded: it is a float of any width, float8 included, or complex."""
    return name_of(dtype).startswith(("float", "bfloat", "complex"))


def finfo(dtype: Any) -> "np.finfo[Any]":
    """`numpy.finfo` that knows bfloat16 and float8 too."""
    dtype = as_dtype(dtype)
    if issubclass(dtype.type, np.inexact):
        return np.finfo(dtype)
    preload("ml_dtypes")
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def wide_dtype(dtype: Any) -> np.dtype[Any]:
    """What sums and statistics of this dtype are kept in: float32, or float64 for float64."""
    return np.dtype(np.float64 if as_dtype(dtype) == np.float64 else np.float32)


def widens(narrow: np.dtype[Any], wide: np.dtype[Any]) -> bool:
    """Whether `wide` holds every value of `narrow`, floats staying floats and ids staying ids."""
    return is_float(narrow) == is_float(wide) and np.can_cast(narrow, wide, "safe")
