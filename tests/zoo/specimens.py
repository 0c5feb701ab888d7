"""The zoo's list, and what its kernels share."""

from functools import partial
from typing import NamedTuple

import numpy as np

import hwabs

HALVES = ("float16", "bfloat16")


class Specimen(NamedTuple):
    kernel: hwabs.Kernel
    buggy: bool


SPECIMENS = {}


def add(name, op, run, *, is_buggy, **options):
    assert name not in SPECIMENS, name
    SPECIMENS[name] = Specimen(hwabs.Kernel(op, run, targets=name, **options), is_buggy)


def _entry(is_buggy, op, kernel_from=lambda run: run, **options):
    def decorate(function):
        add(function.__name__, op, kernel_from(function), is_buggy=is_buggy, **options)
        return function

    return decorate


buggy = partial(_entry, True)
correct = partial(_entry, False)


def returning(function):
    """A kernel from a function that returns its results."""

    def run(target, *arrays, out, **attrs):
        with np.errstate(all="ignore"):
            results = function(target, *arrays, **attrs)
            for array, result in zip(as_tuple(out), as_tuple(results), strict=False):
                array[...] = result

    return run


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def wide(array):
    """In the precision that a kernel works in."""
    return array.astype(np.float64 if array.dtype == np.float64 else np.float32)


def through(dtype, array):
    """Rounded to `dtype` on the way."""
    return array.astype(dtype).astype(array.dtype)


def serial_sum(array, axis=-1):
    """Summed left to right in the array's own dtype."""
    if array.shape[axis] == 0:
        return array.sum(axis)
    return np.cumsum(array, axis, dtype=array.dtype).take(-1, axis)


def tree_sum(array, axis=-1):
    """Neighbours summed in pairs, level by level, in the array's own dtype."""
    array = np.moveaxis(array, axis, 0)
    while len(array) > 1:
        even = len(array) // 2 * 2
        array = np.concatenate([array[0:even:2] + array[1:even:2], array[even:]])
    return array.sum(0, dtype=array.dtype)


def off_by_ulps(array, ulps):
    """A special function's result, made worse. The function itself is within half an ulp."""
    nudged = array + ulps * np.spacing(array)
    return np.where(np.isfinite(array) & (array != 0), nudged, array).astype(array.dtype)


def flushed(array, dtype):
    smallest = float(hwabs.dtypes.finfo(dtype).smallest_normal)
    return np.where(np.abs(array) < smallest, 0, array).astype(array.dtype)


def pieces(length, size):
    return [slice(start, start + size) for start in range(0, length, size)]
