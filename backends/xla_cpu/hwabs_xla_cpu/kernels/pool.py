"""Pooling bags of rows, from a table or from dense values.

The kept slots of several bags are first listed as addresses, without branches. Summing then runs
down that list, a block of columns at a time, fetching rows well before it needs them. Each column
adds its slots in order, so a bag's result depends on nothing but the bag.
"""

from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Layout, Pointer, Vector
from hwabs_xla_cpu.kernels.ids import Table, resolve, table_of, weighs_bad_ids
from hwabs_xla_cpu.kernels.policies import LINE_BYTES, MAX_BLOCK_VECTORS, Finish, Policy, Slots

# Slots listed at a time. A longer bag is summed in pieces of this many.
_CAPACITY = 1024
_MAX_BAGS = 256
# Where rows take several blocks, so few are listed that they stay close by between blocks.
_GROUP_BYTES = 32 << 10
_AHEAD = 24
_LISTED = _CAPACITY + LANES + _AHEAD
_BLOCK = MAX_BLOCK_VECTORS * LANES
# Blocks whose sums can be carried from one piece of a long bag to the next.
_PANEL = 16
_CARRIED = _PANEL * _BLOCK


class _Listing(NamedTuple):
    rows: Any  # addresses
    weights: Any
    tables: Any  # by bag: the address of its table
    ends: Any  # by bag: where its rows end
    counts: Any  # by bag: its kept slots so far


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
    start: int, stop: int, source: Layout, slots: Slots, out: Pointer, policy: Policy, vectors: int
) -> None:
    """Pool the bags in the range. `vectors` is `block_vectors` of the width, a constant.

    `source` is one table [V, D], or one for each bag [..., V, D]. `out` is contiguous.
    """
    listing = _Listing(
        simd.stack("int64", _LISTED),
        simd.stack(out, _LISTED),
        simd.stack("int64", _MAX_BAGS),
        simd.stack("int64", _MAX_BAGS),
        simd.stack("int64", _MAX_BAGS),
    )
    carried = simd.stack(simd.full(0, source.data), _CARRIED)
    table, length, block = table_of(source), max(slots.per_bag, 1), max(vectors, 1) * LANES
    listed = (
        _CAPACITY if table.width <= block else _GROUP_BYTES // (table.width * simd.itemsize(out))
    )
    group = max(min(min(listed, _CAPACITY) // length, _MAX_BAGS), 1)
    for first in range(start, stop, group):
        bags, results = min(stop - first, group), out + first * table.width
        _find_tables(source, first, bags, listing.tables)
        for left in range(0, table.width, _PANEL * block):
            for piece in range(0, length, _CAPACITY):
                _list_rows(table, slots, first, bags, piece, listing, policy)
                is_last = piece + _CAPACITY >= length
                for column in range(left, min(left + _PANEL * block, table.width), block):
                    run = _Pass(
                        bags, results, column, carried + (column - left), piece == 0, is_last
                    )
                    if table.is_spread:
                        for vector in range(max(vectors, 1)):
                            at = vector * LANES
                            part = _Pass(
                                bags, results, column + at, run.carried + at, piece == 0, is_last
                            )
                            _sum_bags(table, listing, part, policy, min(vectors, 1), True)
                    else:
                        _sum_bags(table, listing, run, policy, vectors, False)


@simd.function
def _find_tables(source: Layout, first: int, bags: int, tables: Pointer) -> None:
    """The leading axes, if there are any, may have any strides."""
    data, outer = simd.address(source.data), source.strides[0] if source.ndim > 2 else 0
    for bag in range(bags):
        address, index = data, first + bag
        for axis in range(source.ndim - 3, 0, -1):
            address += index % source.shape[axis] * source.strides[axis]
            index //= source.shape[axis]
        tables[bag] = address + index * outer


@simd.function
def _list_rows(
    table: Table, slots: Slots, first: int, bags: int, piece: int, listing: _Listing, policy: Policy
) -> None:
    """List the rows to add, for the slots from `piece` on of each of the bags."""
    listed, stop = 0, min(piece + _CAPACITY, slots.per_bag)
    earlier = listing.counts[0] if piece > 0 else 0  # a bag in pieces is alone in its group
    ids, masks = slots.ids + first * slots.ids_stride, slots.mask + first * slots.mask_stride
    for bag in range(bags):
        base, count, slot = listing.tables[bag], earlier, piece
        while slot < stop:
            present = simd.first_lanes(stop - slot)
            mask = simd.load(masks, slot, stop - slot)
            kept = (((mask >= slots.low) & (mask <= slots.high)) ^ policy.invert) & present
            wanted = present if policy.multiply else kept
            if policy.dense:
                rows = simd.convert(simd.lanes(), "int64") * table.row_stride
                rows, weight = rows + (base + slot * table.row_stride), simd.full(1, table.data)
            else:
                offsets, weight, has_row = resolve(simd.load(ids, slot, stop - slot), table, policy)
                rows, wanted = offsets + base, wanted & has_row
            simd.store_selected(listing.rows, listed, rows, wanted)
            if _is_weighted(policy):
                weight = simd.where(kept, weight, weight * 0)
                simd.store_selected(listing.weights, listed, weight, wanted)
            listed, count, slot = (
                listed + simd.count(wanted),
                count + simd.count(kept),
                slot + LANES,
            )
        listing.ends[bag], listing.counts[bag] = listed, count
        ids, masks = ids + slots.ids_stride, masks + slots.mask_stride


@simd.function
def _is_weighted(policy: Policy) -> bool:
    return policy.multiply or weighs_bad_ids(policy)


@simd.function
def _sum_bags(
    table: Table, listing: _Listing, run: _Pass, policy: Policy, vectors: int, spread: bool
) -> None:
    """One block of columns. The loops over its vectors unroll, and `sums` becomes registers."""
    sums, entry = simd.stack(run.carried, _BLOCK), 0
    block, lanes = max(vectors, 1), LANES if vectors > 0 else table.width
    size = simd.itemsize(table.data)
    for bag in range(run.bags):
        for vector in range(block):
            simd.store(sums, vector * LANES, 0)
        end = listing.ends[bag]
        while entry < end:
            row, later = listing.rows[entry], simd.pointer(listing.rows[entry + _AHEAD], table.data)
            for vector in range(block):
                at = _first_column(run.column, vector, table.width, vectors)
                for line in range(-vector * LANES * size % LINE_BYTES, LANES * size, LINE_BYTES):
                    simd.prefetch(later, at + line // size)
                values = _load(row, at, lanes, table, spread)
                values = values * listing.weights[entry] if _is_weighted(policy) else values
                simd.store(sums, vector * LANES, simd.load(sums, vector * LANES) + values)
            if vectors > 0:
                simd.prefetch(later, at + LANES - 1)
            entry += 1
        if not (run.is_first and run.is_last):
            for vector in range(block):
                _carry(sums + vector * LANES, run.carried + vector * LANES, run.is_first)
        if run.is_last:
            count, result = listing.counts[bag], run.out + bag * table.width
            for vector in range(block):
                at = _first_column(run.column, vector, table.width, vectors)
                total = simd.load(sums, vector * LANES)
                simd.store(result, at, _finish(total, count, result, policy), lanes)


@simd.function
def _first_column(column: int, vector: int, width: int, vectors: int) -> int:
    """Of one of a block's vectors. Those that would pass the row's end overlap the one before."""
    return min(column + vector * LANES, width - LANES) if vectors > 0 else 0


@simd.function
def _load(row: int, column: int, lanes: int, table: Table, spread: bool) -> Vector:
    if spread:
        place = simd.pointer(row + column * table.column_stride, table.data)
        return _gather(place, table.column_stride, lanes)
    return simd.load(simd.pointer(row, table.data), column, lanes)


@simd.function
def _gather(first: Pointer, stride: int, lanes: int) -> Vector:
    values, lane = simd.spill(simd.full(0, first)), 0
    while lane < lanes:
        values[lane] = simd.pointer(simd.address(first) + lane * stride, first)[0]
        lane += 1
    return simd.load(values, 0)


@simd.function
def _carry(sums: Pointer, carried: Pointer, is_first: bool) -> None:
    total = simd.load(sums, 0) if is_first else simd.load(sums, 0) + simd.load(carried, 0)
    simd.store(sums, 0, total)
    simd.store(carried, 0, total)


@simd.function
def _finish(total: Vector, count: int, out: Pointer, policy: Policy) -> Vector:
    if policy.round_sum:
        total = simd.convert(simd.convert(total, out), total)
    if policy.finish == Finish.SUM:
        return total
    mean = total / (count if policy.finish == Finish.MEAN_UNGUARDED else max(count, 1))
    return simd.where(count == 0 and policy.finish == Finish.MEAN and policy.multiply, 0, mean)
