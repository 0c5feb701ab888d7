"""Saying where the wrong elements lie.

One failure fits several patterns by chance, so each offers all that it fits, and a pattern is
reported when most failures of its kind share it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from hwabs.protocols import Array, Target

EVERYWHERE = "every element"


def candidates(wrong: Array, target: Target) -> tuple[str, ...]:
    """The patterns that a mask fits, the likeliest first. Its last axis is the columns."""
    if wrong.all():
        return (EVERYWHERE,)
    grid = wrong.reshape(-1, wrong.shape[-1])
    rows, columns = np.flatnonzero(grid.any(axis=1)), np.flatnonzero(grid.any(axis=0))
    return (
        *_ends("column", columns, grid.shape[1]),
        *_ends("row", rows, len(grid)),
        *_triangles(wrong),
        *_leftovers("column", columns, grid.shape[1], target),
        *_leftovers("row", rows, len(grid), target),
        *_until("row", rows, len(grid)),
        *_tiles(rows, len(grid), target.tiles),
        *_from("column", columns, grid.shape[1]),
        *_from("row", rows, len(grid)),
    )


def common(failures: Sequence[Sequence[str]]) -> str | None:
    """The pattern of three in four failures. One that is wrong throughout fits any pattern."""
    partial = [patterns for patterns in failures if EVERYWHERE not in patterns]
    votes = Counter(pattern for patterns in partial for pattern in patterns)
    shared = [pattern for pattern, count in votes.most_common(1) if 4 * count >= 3 * len(partial)]
    return shared[0] if shared and 2 * len(partial) >= len(failures) else None


def _ends(noun: str, wrong: Array, count: int) -> Iterator[str]:
    if count > 1 and len(wrong) == 1:
        place = {0: f"the first {noun}", count - 1: f"the last {noun}"}.get(wrong[0])
        if place:
            yield f"only {place}"
        yield f"only {noun} {wrong[0]}"


def _triangles(wrong: Array) -> Iterator[str]:
    if wrong.ndim > 1 and wrong.shape[-1] == wrong.shape[-2] > 1:
        rows, columns = np.nonzero(wrong.reshape(-1, *wrong.shape[-2:]).any(axis=0))
        if (rows == columns).all():
            yield "only the diagonal"
        elif (rows < columns).all():
            yield "only above the diagonal"


def _leftovers(noun: str, wrong: Array, count: int, target: Target) -> Iterator[str]:
    shares = {"tiles": target.tiles, "workers": target.workers}
    shares["workers of all tiles"] = target.tiles * target.workers
    if noun == "column":
        del shares["tiles"]
    for name, size in shares.items():
        if wrong[0] >= count - count % size > 0:
            yield f"only the {noun}s left over when they are divided among the {size} {name}"
    for block in (2**power for power in range(1, 13)):
        if wrong[0] >= count - count % block > 0:
            yield f"only the {noun}s after the last whole block of {block}"


def _from(noun: str, wrong: Array, count: int) -> Iterator[str]:
    if wrong[0] > 1 and 2 * len(wrong) > count - wrong[0] > 1:
        yield f"only {noun}s {wrong[0]} and later"


def _until(noun: str, wrong: Array, count: int) -> Iterator[str]:
    if 1 < len(wrong) == wrong[-1] + 1 < count:
        yield f"only the first {len(wrong)} {noun}s"


def _tiles(rows: Array, count: int, tiles: int) -> Iterator[str]:
    """The suite cannot know how a kernel shares out its rows, so it tries the usual ways."""
    if tiles == 1:
        return
    even = np.arange(1, tiles + 1) * (count // tiles) + np.arange(1, tiles + 1).clip(
        0, count % tiles
    )
    every = np.arange(count)
    ways = [
        ("if rows are dealt to the tiles in turn", every % tiles),
        ("if each tile takes a block of rows", every // -(-count // tiles)),
        ("if the tiles take even blocks of rows", np.searchsorted(even, every, side="right")),
    ]
    for way, owners in ways:
        tile = owners[rows[0]]
        # The first few rows of a long array lie on tile 0 too, so most of the tile must be wrong.
        if (owners[rows] == tile).all() and 4 * len(rows) > 3 * np.count_nonzero(owners == tile):
            yield f"only rows on tile {tile}, {way}"
