"""Figures that have one value for each tile."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hwabs.errors import ArgumentError

Counts: TypeAlias = NDArray[Any]  # of int64, or of Python's integers where those could overflow
_SAFE_TO_ADD = 2**48

PerTile: TypeAlias = float | Sequence[float] | NDArray[Any]
"""One number for every tile, or a sequence for tiles 0, 1, ...; tiles past its end get 0."""


def share(items: int, tiles: int) -> Counts:
    """Deal `items` out evenly; the first tiles take one more where it does not divide."""
    each, extra = divmod(items, tiles)
    counts = np.full(tiles, as_counts(each))
    counts[:extra] += 1
    return counts


def as_counts(values: PerTile) -> Counts:
    """A per-tile figure as a read-only array of whole numbers; fractions round up."""
    given = np.asarray(values)
    is_real = given.dtype.kind in "iuf" or all(isinstance(value, Real) for value in given.flat)
    if given.ndim > 1 or not is_real:
        raise ArgumentError(f"a plan's figure is a number, or one for each tile; got {values!r}")
    least, most = given.min(initial=0), given.max(initial=0)
    if not 0 <= least <= most < math.inf:
        raise ArgumentError(f"a plan's figures must be finite and not negative; got {values!r}")
    if most < _SAFE_TO_ADD:
        whole = np.ceil(given.astype(float)) if given.dtype.kind in "fO" else given
        counts = np.array(whole, np.int64, copy=True if given.flags.writeable else None)
    else:
        counts = np.array(np.frompyfunc(math.ceil, 1, 1)(given), object)
    counts.flags.writeable = False  # plans are cached and shared between calls
    return counts


def spread(counts: Counts, tiles: int) -> Counts:
    """`counts` with exactly one entry for each of `tiles` tiles."""
    if counts.ndim == 0:
        return np.broadcast_to(counts, tiles)
    if counts.size > tiles:
        raise ArgumentError(f"a plan has figures for {counts.size} tiles on a target of {tiles}")
    idle = np.zeros(tiles - counts.size, np.int64)
    return as_counts(np.concatenate([counts, idle])) if idle.size else counts


def balance(busy: Sequence[Counts]) -> float:
    """The mean tile's cycles over the slowest tile's, across steps: 1 when no tile waits."""
    slowest = sum(int(cycles.max()) for cycles in busy)
    return sum(float(cycles.mean()) for cycles in busy) / slowest if slowest else 1.0


def spans(*figures: Counts) -> list[range]:
    """The stretches of neighbouring tiles that agree in all of `figures`."""
    if not figures:
        return []
    changed = np.any([figure[1:] != figure[:-1] for figure in figures], axis=0)
    edges = [0, *(np.flatnonzero(changed) + 1).tolist(), len(figures[0])]
    return list(map(range, edges, edges[1:]))


def runs(counts: Counts) -> list[list[int]]:
    """`counts` as [repeat, value] pairs."""
    return [[len(tiles), int(counts[tiles.start])] for tiles in spans(counts)]


def tiles_text(tiles: range) -> str:
    return f"tile {tiles[0]}" if len(tiles) == 1 else f"tiles {tiles[0]}-{tiles[-1]}"
