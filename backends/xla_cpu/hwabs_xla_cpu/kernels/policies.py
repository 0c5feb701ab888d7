"""The choices that are compiled into a kernel, and how a call makes them. Needs no Numba."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hwabs import simd

# Rows of this many vectors or more share one compilation.
LONG_ROW = 5
# Columns normalised at a time.
PART_WIDTH = 1024
# A narrow row's statistics cost about as much as this many more columns.
STATISTICS_COST = 4
MAX_BLOCK_VECTORS = 8
LINE_BYTES = 64
# Rows of this many bytes or more are copied by a loop.
LONG_COPY = 2 * LINE_BYTES
# Weights this large come from far away, and are best read while the results are being written.
HUGE_ROW_BYTES = 1 << 20
_NEAR_BYTES, _FAR_BYTES = 16 << 10, 128 << 10
# After a call has moved this much, its result has left the caches whichever way it was written.
_STREAM_FROM = 32 << 20


class RowForm(NamedTuple):
    """What a normalising kernel knows beforehand."""

    vectors: int  # whole ones in a row, so that its loops unroll; LONG_ROW for any more
    copies_weights: bool
    streaming: bool


class BadId(IntEnum):
    """What an id outside the table gives."""

    ZERO = 0
    CLAMP = 1  # the nearest row
    NAN = 2
    ROW_0_TIMES_ZERO = 3  # zero, or NaN where row 0 is not finite


class Finish(IntEnum):
    """How a bag's sum becomes its result."""

    SUM = 0
    MEAN = 1  # an empty bag gives zeros
    MEAN_OF_AT_LEAST_ONE = 2  # sum / max(count, 1)
    MEAN_UNGUARDED = 3  # an empty bag gives NaN


class Policy(NamedTuple):
    """The meaning of a look-up or a pooling. Any bad id but ZERO needs a table with a row.

    Attributes:
        dense: Slot j takes row j of its bag's table. No ids are read.
        wrap: A negative id first has the table's length added.
        bad_id: What an id that is then outside the table gives.
        invert: Keep the slots whose mask lies outside the range, not inside it.
        multiply: A slot that is not kept adds zero times its row, where otherwise it is not read.
        finish: How the sum becomes the result. The count is of kept slots, bad ids included.
        round_sum: Round the sum to the result's dtype before dividing.
    """

    dense: bool = False
    wrap: bool = False
    bad_id: BadId = BadId.ZERO
    invert: bool = False
    multiply: bool = False
    finish: Finish = Finish.SUM
    round_sum: bool = False


class Slots(NamedTuple):
    """The slots of all bags. A slot is kept if `low <= mask <= high`; see `kept_range`."""

    per_bag: int
    ids: Any
    ids_stride: int  # between bags, in elements
    mask: Any
    mask_stride: int
    low: int
    high: int


@lru_cache(maxsize=256)
def kept_range(dtype: np.dtype[Any], low: int | None, high: int | None) -> tuple[int, int]:
    """Inclusive bounds of any size, as 64-bit words that compare rightly once cast to `dtype`."""
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low = least if low is None else max(low, least)
    high = most if high is None else min(high, most)
    if low > high:
        return 1, 0
    return (low + 2**63) % 2**64 - 2**63, (high + 2**63) % 2**64 - 2**63


def is_narrow(rows: int, width: int) -> bool:
    """Whether rows waste enough lanes, and are many enough, to repay compiling for their width."""
    return width <= 12 and rows >= 1024


def goes_by_rows(width: int, itemsize: int) -> bool:
    """Whether to normalise row by row. Groups share more arithmetic, which bounds 16-bit rows."""
    return itemsize > 2 and width <= PART_WIDTH and 1 << 10 <= width * itemsize <= 6 << 10


def group_rows(rows: int, width: int, itemsize: int, threads: int) -> int:
    """Rows to normalise at a time: few enough to be still in a cache when they are read again."""
    if width <= PART_WIDTH:
        return min(max(_NEAR_BYTES // (width * itemsize), 1), simd.LANES)
    if width * itemsize >= HUGE_ROW_BYTES:
        return 1
    # Wider rows share each part's weights, as far as that leaves every thread some work.
    return min(max(_FAR_BYTES // (width * itemsize), 2), simd.LANES, max(rows // threads, 1))


def block_vectors(width: int) -> int:
    """How many vectors of a pooled row to sum at once, in registers; 0 for less than one."""
    if width < simd.LANES:
        return 0
    vectors = -(-width // simd.LANES)
    blocks = -(-vectors // MAX_BLOCK_VECTORS)
    needed = -(-vectors // blocks)
    return needed if needed <= 4 else needed + needed % 2


def piece_bytes(row_bytes: int) -> int:
    """The largest power of two, up to LONG_COPY, that fits in a row to look up."""
    return min(1 << max(row_bytes.bit_length() - 1, 0), LONG_COPY)


def look_up_bytes(row_bytes: int) -> int:
    """The cost of one id, as `item_bytes`."""
    return row_bytes + LINE_BYTES


def bag_bytes(slots: int, row_bytes: int) -> int:
    """The cost of one bag, as `item_bytes`."""
    return (slots + 2) * max(row_bytes, LINE_BYTES)


def streams(moved_bytes: int) -> bool:
    """Whether to write a result past the caches."""
    return moved_bytes >= _STREAM_FROM
