"""Copies of the arrays that a traced function captures, so that it keeps their traced values."""

from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np

from hwabs._allocation import allocator
from hwabs._specs import ArraySpec
from hwabs.protocols import Array

_CHUNK = 1 << 16  # elements compared at a time, so that comparing needs little memory

# By where the original lies. A copy lives as long as any traced function that uses it.
_copies: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()


def frozen_copy(array: Array) -> Array:
    """A read-only copy. All uses of an array that has not changed meanwhile share one."""
    key = (array.ctypes.data, array.shape, array.strides, array.dtype)
    copy = _copies.get(key)
    if copy is None or not _have_same_bits(array, copy):
        copy = allocator(ArraySpec.of(array))()
        copy[...] = array
        copy.flags.writeable = False
        _copies[key] = copy
    return copy


def _have_same_bits(array: Array, copy: Array) -> bool:
    """Bits, because NaN differs from itself and 0.0 equals -0.0."""
    chunks = np.nditer(
        [array, copy],
        ["external_loop", "buffered", "zerosize_ok", "refs_ok"],
        op_dtypes=[copy.dtype, copy.dtype],
        buffersize=_CHUNK,
    )
    return all(first.tobytes() == second.tobytes() for first, second in chunks)
