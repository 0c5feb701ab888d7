"""Pooling bags of rows, from a table or from dense values.

The kept slots of several bags are first listed as addresses. Summing then runs down that list, a
block of columns at a time, fetching rows well before it needs them. Each column adds its slots in
order, so a bag's result depends on nothing but the bag.
"""

from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Layout, Pointer, Vector
from hwabs_xla_cpu.kernels.ids import Table, table_of
from hwabs_xla_cpu.kernels.listing import (
    MAX_BAGS,
    MAX_SLOTS,
    Listing,
    can_join,
    is_weighted,
    list_rows,
    list_tables,
)
from hwabs_xla_cpu.kernels.policies import LINE_BYTES, MAX_BLOCK_VECTORS, Finish, Policy, Slots

# Of wider rows, so few are listed that their pages stay at hand from one block to the next.
_WIDE, _GROUP_BYTES = 768, 32 << 10
_AHEAD = 24
_LISTED = MAX_SLOTS + LANES + _AHEAD
_BLOCK = MAX_BLOCK_VECTORS * LANES
# Blocks whose sums can be carried from one piece of a long bag to the next.
_PANEL = 16
_CARRIED = _PANEL * _BLOCK


class _Pass(NamedTuple):
    """One run down the list."""

    bags: int
    out: Any
    column: int
    carried: Any
    is_first: bool  # of a bag's pieces
    is_last: bool


@simd.function
def pool_bags(
    start: int,
    stop: int,
    source: Layout,
    slots: Slots,
    out: Pointer,
    policy: Policy,
    vectors: int,
    first_column: int = 0,
    columns: int = 1 << 62,
) -> None:
    """Pool the bags in the range. `vectors` is `block_vectors` of the width, a constant.

    `source` is one table [V, D], or one for each bag [..., V, D]. `out` is contiguous.
    """
    listing = Listing(
        simd.stack("int64", _LISTED),
        simd.stack(out, _LISTED),
        simd.stack("int64", MAX_BAGS),
        simd.stack("int64", MAX_BAGS),
        simd.stack("int64", MAX_BAGS),
        simd.stack("int32", _LISTED),
    )
    carried = simd.stack(simd.full(0, source.data), _CARRIED)
    table, length = table_of(source), max(slots.per_bag, 1)
    block = LANES if table.is_spread else max(vectors, 1) * LANES
    room = MAX_SLOTS if table.width <= _WIDE else _GROUP_BYTES // table.width // simd.itemsize(out)
    group = max(min(min(room, MAX_SLOTS) // length, MAX_BAGS), 1)
    joined = can_join(source, table, slots, policy)
    right = min(first_column + columns, table.width)
    for first in range(start, stop, group):
        bags, results = min(stop - first, group), out + first * table.width
        list_tables(source, first, bags, listing)
        for left in range(first_column, right, _PANEL * block):
            for piece in range(0, length, MAX_SLOTS):
                list_rows(table, slots, first, bags, piece, listing, policy, joined)
                if table.width > block:
                    _wrap_around(listing, bags, block * table.column_stride)
                is_first, is_last = piece == 0, piece + MAX_SLOTS >= length
                for at in range(0, min(right - left, _PANEL * block), block):
                    run = _Pass(bags, results, left + at, carried + at, is_first, is_last)
                    if table.is_spread:
                        _sum_bags(table, listing, run, policy, min(vectors, 1), True)
                    else:
                        _sum_bags(table, listing, run, policy, vectors, False)


@simd.function
def _wrap_around(listing: Listing, bags: int, block_bytes: int) -> None:
    """Past the list's end, what is fetched ahead is the next block of its first rows."""
    listed = listing.ends[bags - 1]
    for entry in range(_AHEAD):
        listing.rows[listed + entry] = listing.rows[entry] + block_bytes


@simd.function
def _sum_bags(
    table: Table, listing: Listing, run: _Pass, policy: Policy, vectors: int, spread: bool
) -> None:
    """One block of columns. The loops over its vectors unroll, and `sums` becomes registers."""
    sums, entry, size = simd.stack(run.carried, _BLOCK), 0, simd.itemsize(table.data)
    for bag in range(run.bags):
        for vector in range(max(vectors, 1)):
            simd.store(sums, vector * LANES, 0)
        end = listing.ends[bag]
        while entry < end:
            row, later = listing.rows[entry], simd.pointer(listing.rows[entry + _AHEAD], table.data)
            for vector in range(max(vectors, 1)):
                column, lanes = _place(run.column, vector, table.width, vectors)
                for line in range(-vector * LANES * size % LINE_BYTES, LANES * size, LINE_BYTES):
                    simd.prefetch(later, column + line // size)
                if spread:
                    values = _gather(row, column, lanes, table)
                else:
                    values = simd.load(simd.pointer(row, table.data), column, lanes)
                values = values * listing.weights[entry] if is_weighted(policy) else values
                simd.store(sums, vector * LANES, simd.load(sums, vector * LANES) + values)
            if vectors > 0:  # NumPy's rows seldom start on a line, so most reach into one more
                simd.prefetch(later, column + LANES - 1)
            entry += 1
        _finish(sums, listing.counts[bag], run, bag, table.width, policy, vectors)


@simd.function
def _place(column: int, vector: int, width: int, vectors: int) -> tuple[int, int]:
    """The first column and the lanes of a block's vector. A row's last overlaps the one before."""
    return (min(column + vector * LANES, width - LANES), LANES) if vectors > 0 else (0, width)


@simd.function
def _gather(row: int, column: int, lanes: int, table: Table) -> Vector:
    values = simd.spill(simd.full(0, table.data))
    for lane in range(lanes):
        values[lane] = simd.pointer(row + (column + lane) * table.column_stride, table.data)[0]
    return simd.load(values, 0)


@simd.function
def _finish(
    sums: Pointer, count: int, run: _Pass, bag: int, width: int, policy: Policy, vectors: int
) -> None:
    if not run.is_first:
        for at in range(0, max(vectors, 1) * LANES, LANES):
            simd.store(sums, at, simd.load(sums, at) + simd.load(run.carried, at))
    if not run.is_last:
        for at in range(0, max(vectors, 1) * LANES, LANES):
            simd.store(run.carried, at, simd.load(sums, at))
        return
    divisor = count if policy.finish == Finish.MEAN_UNGUARDED else max(count, 1)
    for vector in range(max(vectors, 1)):
        total = simd.load(sums, vector * LANES)
        if policy.round_sum:
            total = simd.convert(simd.convert(total, run.out), total)
        if policy.finish != Finish.SUM:
            # A reciprocal's last bit is lost in a 16-bit result, and would show in any other.
            is_short = simd.itemsize(run.out) == 2
            total = total * (1 / simd.full(divisor, total)) if is_short else total / divisor
        if policy.finish == Finish.MEAN and policy.multiply:
            total = simd.where(count == 0, 0, total)
        column, lanes = _place(run.column, vector, width, vectors)
        simd.store(run.out, bag * width + column, total, lanes)
