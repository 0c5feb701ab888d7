"""How work is cut into tiles, one for each program."""

import triton
import triton.language as tl

from hwabs import Target

# Every thread keeps several 16-byte accesses in flight, which is what it takes to saturate memory.
TILE_ELEMENTS = 4096
_ELEMENTS_PER_WARP = 1024
_MOST_WARPS = 16
# A batch is cut finer than TILE_ELEMENTS until it gives each multiprocessor this many programs.
_PROGRAMS_PER_MULTIPROCESSOR = 4
_SMALLEST_TILE = 512


def block(size: int, most: int) -> int:
    """The power of two that covers `size`, or `most` if that is less."""
    return min(1 << max(size - 1, 0).bit_length(), max(most, 1))


def programs_wanted(target: Target) -> int:
    return target.tiles * _PROGRAMS_PER_MULTIPROCESSOR


def rows_per_tile(target: Target, rows: int, row_elements: int, most: int = TILE_ELEMENTS) -> int:
    """As many as fit a tile of `most` elements, unless that would leave multiprocessors idle."""
    fair_share = block(rows // programs_wanted(target), most // row_elements)
    return max(fair_share, block(rows, min(_SMALLEST_TILE, most) // row_elements))


def warps(tile_elements: int) -> int:
    return block(tile_elements // _ELEMENTS_PER_WARP, _MOST_WARPS)


@triton.jit
def span(index: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """The positions in block `index`, as int64 so that no offset made from them can wrap."""
    return index.to(tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def tile(
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """This program's rows and columns. The grid is flat, as its other axes end at 65,535."""
    across: tl.constexpr = (WIDTH + COLUMNS - 1) // COLUMNS
    return span(tl.program_id(0) // across, ROWS), span(tl.program_id(0) % across, COLUMNS)


def tile_count(rows: int, width: int, tile_rows: int, tile_columns: int) -> int:
    count: int = triton.cdiv(rows, tile_rows) * triton.cdiv(width, tile_columns)
    return count
