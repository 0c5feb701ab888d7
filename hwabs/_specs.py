"""An array without its data."""

import math
import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Self

import attrs
import numpy as np

from hwabs.dtypes import as_dtype, name_of
from hwabs.errors import ArgumentError
from hwabs.text import size_text


def _as_shape(shape: Iterable[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise ArgumentError(f"shape must be a sequence of integers, got {shape!r}") from None
    if sizes and min(sizes) < 0:
        raise ArgumentError(f"shape must have no negative size, got {sizes}")
    return sizes


@attrs.frozen
class ArraySpec:
    """A shape and a dtype: all that checks, `declines` and planners know of an array."""

    shape: tuple[int, ...] = attrs.field(converter=_as_shape)
    dtype: np.dtype[Any] = attrs.field(converter=as_dtype)

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(array.shape, array.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{size_text(self.shape)} {name_of(self.dtype)}"


# For shapes that are tuples. A call's weights, and often its result, have a spec just seen.
cached_spec = lru_cache(maxsize=256)(ArraySpec)
