"""Shapes with named axes, such as `[..., m, k]`, and matching real shapes to them."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from hwabs.errors import ArgumentError

BATCH = "..."
_DIM = re.compile(r"(?:(?P<scale>[1-9]\d*)\*)?(?P<axis>[^\W\d]\w*)(?:\+(?P<extra>\d+))?")


class Dim(NamedTuple):
    """One dimension, of length `scale * axis + extra`. With no axis its length is `extra`."""

    axis: str | None
    extra: int = 0
    scale: int = 1

    def __str__(self) -> str:
        scaled = self.axis if self.scale == 1 else f"{self.scale} * {self.axis}"
        return f"{scaled} + {self.extra}" if self.axis and self.extra else scaled or str(self.extra)


_ANY_BATCH = Dim(BATCH)
Pattern = tuple[Dim, ...]
# Each axis's length. BATCH holds the number of batch axes, which are "...0", "...1" and so on.
Lengths = dict[str, int]


@cache
def parse(text: str) -> tuple[Pattern, ...]:
    """The alternatives in a text such as `[k, n] or [..., k, n]`."""
    return tuple(_parse_one(part, text) for part in re.split(r"(?<=\])\s*or\s*(?=\[)", text))


def _parse_one(part: str, text: str) -> Pattern:
    inside = re.fullmatch(r"\s*\[(.*)\]\s*", part)
    words = re.sub(r"\s*([,*+])\s*", r"\1", inside[1].strip()).split(",") if inside else []
    dims = [_parse_dim(word) for word in words if words != [""]]
    if not inside or None in dims or words.count(BATCH) > 1:
        raise ArgumentError(
            "a shape is written like '[..., m, k]', with names, numbers, terms such as '2 * n' or "
            f"'n + 1', and at most one '...'; got {text!r}"
        )
    return tuple(filter(None, dims))


def _parse_dim(word: str) -> Dim | None:
    if word == BATCH:
        return Dim(BATCH)
    if term := _DIM.fullmatch(re.sub(r"^(\D\w*)\*(\d+)", r"\2*\1", word)):  # d*2 is 2*d
        return Dim(term["axis"], int(term["extra"] or 0), int(term["scale"] or 1))
    return Dim(None, int(word)) if word.isdecimal() else None


@cache
def expand(pattern: Pattern, batch_rank: int) -> Pattern:
    """The pattern with its `...` written out as that many axes."""
    batch = [Dim(axis) for axis in batch_axes(batch_rank)]
    return tuple(new for dim in pattern for new in (batch if dim.axis == BATCH else [dim]))


def batch_axes(rank: int) -> list[str]:
    return [f"{BATCH}{index}" for index in range(rank)]


def match(
    pattern: Pattern, shape: tuple[int, ...], lengths: Lengths, *, broadcast: bool = False
) -> Pattern | None:
    """What each dimension of `shape` is, or None. A match adds its new axes to `lengths`."""
    new: Lengths = {}
    if _ANY_BATCH in pattern:
        new[BATCH] = lengths.get(BATCH, max(len(shape) - len(pattern) + 1, 0))
        pattern = expand(pattern, new[BATCH])
    if broadcast and len(shape) <= len(pattern):
        trailing = zip(pattern[len(pattern) - len(shape) :], shape, strict=True)
        pattern = tuple(Dim(None, 1) if n == 1 and d.axis in lengths else d for d, n in trailing)
    if len(pattern) != len(shape):
        return None
    for (axis, extra, scale), size in zip(pattern, shape, strict=True):
        length = new.setdefault(axis, lengths.get(axis, (size - extra) // scale)) if axis else 0
        if length < 0 or scale * length + extra != size:
            return None
    lengths.update(new)
    return pattern


def shape_of(pattern: Pattern, lengths: Mapping[str, int]) -> tuple[int, ...] | None:
    """The shape that the pattern stands for, or None if the length of some axis is not known."""
    try:
        if _ANY_BATCH in pattern:
            pattern = expand(pattern, lengths[BATCH])
        return tuple(
            [(scale * lengths[axis] if axis else 0) + extra for axis, extra, scale in pattern]
        )
    except KeyError:
        return None


def as_lengths(sizes: Mapping[str, int | tuple[int, ...]]) -> Lengths:
    """Sizes as people give them, where `...` has a number or a shape."""
    lengths: Lengths = {}
    for axis, size in sizes.items():
        shape = tuple(size) if isinstance(size, tuple | list) else (size,)
        if not all(type(length) is int and length >= 0 for length in shape):
            raise ArgumentError(f"the size of axis {axis} must be a whole number, got {size!r}")
        if axis == BATCH:
            lengths |= {BATCH: len(shape), **dict(zip(batch_axes(len(shape)), shape, strict=True))}
        elif len(shape) == 1:
            lengths[axis] = shape[0]
        else:
            raise ArgumentError(f"the size of axis {axis} must be one number, got {size!r}")
    return lengths
