"""The sizes at which kernels change their ways, each with the lowest level that tries it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hwabs._schema.case import LEVELS, Arrays, Case
from hwabs.protocols import Array, Target

# The most elements that a level lets an array have for the sake of a target's geometry.
LIMITS = {"quick": 1 << 15, "standard": 9 << 17, "thorough": 1 << 23}

# More rows than 16 bits count, or than a GPU's grid has along its later axes.
MANY_ROWS = 2**16 + 1

# Makes rows of one kind, given their number and length.
RowKind = Callable[[Generator, tuple[int, int]], Any]


class Size(NamedTuple):
    value: int
    level: str


def lazy(build: Callable[..., Arrays], *args: Any, **kwargs: Any) -> Callable[[Generator], Arrays]:
    """`build(rng, *args, **kwargs)`, once there is a generator."""
    return lambda rng: build(rng, *args, **kwargs)


standard = partial(Case, level="standard")
thorough = partial(Case, level="thorough")


def sizes(quick: Iterable[int], more: Iterable[int] = (), most: Iterable[int] = ()) -> list[Size]:
    """The sizes of the quick level, those that standard adds, and those that thorough adds."""
    by_level = zip(LEVELS, (quick, more, most), strict=True)
    return merged(Size(value, level) for level, values in by_level for value in values)


def merged(found: Iterable[Size]) -> list[Size]:
    """The positive sizes in order, each once, at its lowest level."""
    lowest = dict(sorted(found, key=lambda size: -LEVELS.index(size.level)))
    return [Size(value, level) for value, level in sorted(lowest.items()) if value > 0]


def affordable(found: Iterable[Size], elements: Callable[[int], float]) -> Iterator[Size]:
    """Each size, moved up to a level that allows its `elements`, or left out if none does."""
    for value, level in found:
        allowed = [
            name for name in LEVELS[LEVELS.index(level) :] if elements(value) <= LIMITS[name]
        ]
        if allowed:
            yield Size(value, allowed[0])


def around(*edges: int) -> list[int]:
    return [edge + step for edge in edges for step in (-1, 0, 1)]


def row_counts(target: Target) -> list[Size]:
    """Numbers of independent rows: around multiples of the tiles and workers, and past blocks."""
    tiles, workers = target.tiles, target.workers
    every = tiles * workers
    shared = [count for parts in (workers, tiles, every) for count in _uneven_counts(parts)]
    return sizes(
        [1, tiles + 1],
        [2, 3, *shared, 2 * tiles, 2 * every + tiles + 1, 33, 257, 1031],
        [*range(1, 20), *around(2 * tiles, 3 * tiles, 2 * every, 4096)],
    )


def _uneven_counts(parts: int) -> list[int]:
    """Counts that leave each remainder among a few parts, or the extreme ones among many."""
    remainders = range(parts) if parts <= 64 else (0, 1, parts - 1)
    return [parts - 1, *(parts + remainder for remainder in remainders)]


def ragged(target: Target, elements: Callable[[int], int]) -> list[tuple[int, int]]:
    """Row counts and lengths that both leave a remainder. A row of a length has `elements`."""
    shapes = []
    for rows in sorted({target.tiles + 1, target.tiles * (target.workers + 1) + 1}):
        fitting = [n for n in (131, 67, 19, 5) if rows * elements(n) <= LIMITS["standard"] // 2]
        shapes += [(rows, length) for length in fitting[:1]]
    return shapes


def lengths(target: Target) -> list[Size]:
    """Lengths of an inner axis: around vectors and blocks, and around the workers and tiles."""
    workers = target.workers
    split = [*around(workers, 8 * workers), 2 * workers + 1, 64 * workers + 3, target.tiles + 1]
    return sizes(
        [1, 3, 17, 129],
        [*range(1, 10), 12, *around(16, 32, 64, 128, 256), 24, 48, 100, *split],
        [*range(1, 70), *around(96, 192, 384, 512, 1024, target.tiles * workers)],
    )


def capacities(target: Target, dtype: np.dtype[Any]) -> list[Size]:
    """Element counts around what local memory holds, with one buffer in it or up to sixteen."""
    fits = target.ub_size // dtype.itemsize
    shares = [fits // buffers for buffers in (2, 3, 4, 8, 16)]
    # Only with three loads is there one that is neither first nor last.
    three_loads = [2 * fits + 3] if 6 * fits < LIMITS["standard"] else []
    return sizes(
        [fits + 1],
        [fits, fits // 2 + 1, fits // 4 + 1, fits // 16 + 1, *three_loads],
        [*around(fits, *shares), 2 * fits + 3, 3 * fits + 1],
    )


def rows_within(elements: int, row_size: int, most: int) -> int:
    """As many rows as make about `elements`, but one at least."""
    return max(1, min(most, elements // max(row_size, 1)))


def interleaved(rng: Generator, shape: Sequence[int], kinds: Sequence[RowKind]) -> Array:
    """An array whose rows take turns among `kinds`, so that every size meets every hazard."""
    rows = np.empty((math.prod(shape[:-1]), shape[-1]))
    for index, kind in enumerate(kinds):
        share = rows[index :: len(kinds)]
        if share.size:
            share[:] = kind(rng, (len(share), shape[-1]))
    return rows.reshape(shape)


def random_size(rng: Generator, largest: int) -> int:
    """A size from 1 to `largest`, as likely to be small as large."""
    return int(np.exp(rng.uniform(0, np.log(largest + 1))))


def random_cases(build: Callable[[Generator], Arrays]) -> Iterator[Case]:
    """Cases whose shapes change with the seed."""
    for index in range(40):
        yield (standard if index < 6 else thorough)(f"random-{index}", build)
