"""Which tile holds which rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwabs_ipu_sim.vertices import ceil_div

_STATISTICS_GRAIN = 8


class Block(NamedTuple):
    """Neighbouring tiles that hold `rows` rows each, one after another from `first_row`."""

    tile: int
    tiles: int
    first_row: int
    rows: int


def place_rows(rows: int, ipus: int, ipu_tiles: int) -> Iterator[Block]:
    """Each IPU takes an equal share while rows last, and deals it evenly to its tiles."""
    for ipu, first_row, share in _shares(rows, ceil_div(rows, ipus)):
        each, fuller = divmod(share, ipu_tiles)
        yield from _blocks(
            ipu * ipu_tiles, first_row, (fuller, each + 1), (ipu_tiles - fuller, each)
        )


def place_statistics(rows: int, ipus: int, ipu_tiles: int) -> Iterator[Block]:
    """The same in groups of eight rows, filling each IPU's tiles from its first.

    An IPU starts where the last one's rows end. The vendor starts it after a whole block even
    when that block was part full, and so runs off the end of the tensor.
    """
    per_ipu = _STATISTICS_GRAIN * ceil_div(rows, _STATISTICS_GRAIN * ipus)
    for ipu, first_row, share in _shares(rows, per_ipu):
        per_tile = _STATISTICS_GRAIN * ceil_div(share, _STATISTICS_GRAIN * ipu_tiles)
        full, rest = divmod(share, per_tile)
        yield from _blocks(ipu * ipu_tiles, first_row, (full, per_tile), (1, rest))


def rows_per_tile(blocks: Iterable[Block], tiles: int) -> NDArray[np.int64]:
    """The rows on each of the first `tiles` tiles."""
    counts = np.zeros(tiles, np.int64)
    for block in blocks:
        if block.tile >= tiles:
            break
        counts[block.tile : block.tile + block.tiles] = block.rows
    return counts


def sealed(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """`counts`, made read-only so that a plan shares it. Copies are slow on dozens of IPUs."""
    counts.flags.writeable = False
    return counts


def _shares(rows: int, per_ipu: int) -> Iterator[tuple[int, int, int]]:
    for ipu, first_row in enumerate(range(0, rows, max(per_ipu, 1))):
        yield ipu, first_row, min(per_ipu, rows - first_row)


def _blocks(tile: int, first_row: int, *groups: tuple[int, int]) -> Iterator[Block]:
    for tiles, rows in groups:
        if tiles and rows:
            yield Block(tile, tiles, first_row, rows)
        tile += tiles
        first_row += tiles * rows
