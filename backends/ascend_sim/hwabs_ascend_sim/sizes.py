"""Whole-number arithmetic on sizes."""

import operator
from collections.abc import Iterable

from hwabs import ArgumentError

BLOCK_BYTES = 32  # UB is allocated, and its rows are aligned, in blocks of this size


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def row_pitch(width: int, itemsize: int) -> int:
    """The elements from one row's start to the next in UB."""
    return round_up(width, BLOCK_BYTES // itemsize)


def edges(items: int, parts: int) -> list[int]:
    """The bounds of `parts` even ranges that cover `items`, the longer ones first."""
    each, extra = divmod(items, parts or 1)
    return [part * each + min(part, extra) for part in range(parts + 1)]


def as_shape(shape: Iterable[int]) -> tuple[int, ...]:
    """A caller's shape as Python integers, which cannot wrap."""
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise ArgumentError(f"a shape must be a sequence of integers, got {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise ArgumentError(f"a shape must have no negative size, got {sizes}")
    return sizes
