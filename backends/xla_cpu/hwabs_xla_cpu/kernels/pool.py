"""Pooling bags of rows, from a table or from dense values.

The kept slots of several bags are first listed as addresses, without branches. Summing then runs
down that list, fetching rows well before it needs them. Each column adds its slots in order, so
a bag's result depends on nothing but the bag.
"""

from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Layout, Pointer
from hwabs_xla_cpu.kernels.ids import column_of, resolve, weighs_bad_ids
from hwabs_xla_cpu.kernels.policies import (
    LINE_BYTES,
    MAX_BLOCK_VECTORS,
    BadId,
    Finish,
    Policy,
    Slots,
)

# Slots listed at a time. A longer bag is summed in pieces of this many.
_CAPACITY = 1024
_MAX_BAGS = 128
_AHEAD = 24
_LISTED = _CAPACITY + LANES + _AHEAD
_BLOCK = MAX_BLOCK_VECTORS * LANES
# Blocks of columns whose sums can be carried from one piece of a long bag to the next.
_PANEL = 16
_CARRIED = _PANEL * _BLOCK


class _Listing(NamedTuple):
    rows: Any  # addresses
    weights: Any
    ends: Any  # by bag: where its rows end
    counts: Any  # by bag: its kept slots so far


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
    )
    carried = simd.stack(simd.full(0, source.data), _CARRIED)
    width, block_width = source.shape[source.ndim - 1], max(vectors, 1) * LANES
    length = max(slots.per_bag, 1)
    group = max(min(_CAPACITY // length, _MAX_BAGS), 1)
    for first in range(start, stop, group):
        bags = min(stop - first, group)
        for left in range(0, width, _PANEL * block_width):
            right = min(left + _PANEL * block_width, width)
            for piece in range(0, length, _CAPACITY):
                _list_rows(source, slots, first, bags, piece, listing, policy)
                ending = piece + _CAPACITY >= length
                begin = 0
                for bag in range(bags):
                    end, result = listing.ends[bag], out + (first + bag) * width
                    for column in range(left, right, block_width):
                        sums = simd.stack(carried, _BLOCK)
                        _sum_rows(source, listing, begin, end, column, sums, policy, vectors)
                        if length > _CAPACITY:
                            _carry(sums, carried + (column - left), piece > 0, vectors)
                        if ending:
                            count = listing.counts[bag]
                            _finish(sums, count, result, column, width, policy, vectors)
                    begin = end


@simd.function
def _list_rows(
    source: Layout,
    slots: Slots,
    first: int,
    bags: int,
    piece: int,
    listing: _Listing,
    policy: Policy,
) -> None:
    """List the rows to add, for the slots from `piece` on of each of the bags."""
    listed, stop = 0, min(piece + _CAPACITY, slots.per_bag)
    for bag in range(bags):
        base = _table_of_bag(source, first + bag) if source.ndim > 2 else simd.address(source.data)
        ids = slots.ids + (first + bag) * slots.ids_stride
        masks = slots.mask + (first + bag) * slots.mask_stride
        count = listing.counts[bag] if piece > 0 else 0
        for slot in range(piece, stop, LANES):
            present = simd.first_lanes(stop - slot)
            mask = simd.load(masks, slot, stop - slot)
            kept = (((mask >= slots.low) & (mask <= slots.high)) ^ policy.invert) & present
            count += simd.count(kept)
            wanted = present if policy.multiply else kept
            if policy.dense:
                numbers = simd.convert(simd.lanes(), "int64") + slot
                offsets = numbers * source.strides[source.ndim - 2]
                weight = simd.full(1, source.data)
            else:
                offsets, weight, good = resolve(simd.load(ids, slot, stop - slot), source, policy)
                wanted = wanted & good if policy.bad_id == BadId.ZERO else wanted
            simd.store_selected(listing.rows, listed, offsets + base, wanted)
            if policy.multiply or weighs_bad_ids(policy):
                weight = simd.where(kept, weight, weight * 0)
                simd.store_selected(listing.weights, listed, weight, wanted)
            listed += simd.count(wanted)
        listing.ends[bag], listing.counts[bag] = listed, count


@simd.function
def _table_of_bag(values: Layout, bag: int) -> int:
    """The address of a bag's own table, where the leading axes may have any strides."""
    address = simd.address(values.data)
    for axis in range(values.ndim - 3, 0, -1):
        address += bag % values.shape[axis] * values.strides[axis]
        bag //= values.shape[axis]
    return int(address + bag * values.strides[0])


@simd.function
def _place(column: int, vector: int, width: int, vectors: int) -> tuple[int, int]:
    """The first column and the lanes of a block's vector. A row's last overlaps the one before."""
    if vectors == 0:
        return 0, width
    return min(column + vector * LANES, width - LANES), LANES


@simd.function
def _sum_rows(
    source: Layout,
    listing: _Listing,
    begin: int,
    end: int,
    column: int,
    sums: Pointer,
    policy: Policy,
    vectors: int,
) -> None:
    """Sum one block of columns. The loops over its vectors unroll, and `sums` is registers."""
    width, size = source.shape[source.ndim - 1], simd.itemsize(source.data)
    weighted = policy.multiply or weighs_bad_ids(policy)
    if source.strides[source.ndim - 1] != size and width > 1:
        for vector in range(max(vectors, 1)):
            at, lanes = _place(column, vector, width, vectors)
            spread = _sum_spread_rows(source, listing, begin, end, at, lanes, weighted)
            simd.store(sums, vector * LANES, spread)
        return
    for vector in range(max(vectors, 1)):
        simd.store(sums, vector * LANES, 0)
    for entry in range(begin, end):
        row = simd.pointer(listing.rows[entry], source.data)
        later = simd.pointer(listing.rows[entry + _AHEAD], source.data)
        for vector in range(max(vectors, 1)):
            at, lanes = _place(column, vector, width, vectors)
            for line in range(-vector * LANES * size % LINE_BYTES, LANES * size, LINE_BYTES):
                simd.prefetch(later, at + line // size)
            values = simd.load(row, at, lanes)
            values = values * listing.weights[entry] if weighted else values
            simd.store(sums, vector * LANES, simd.load(sums, vector * LANES) + values)


@simd.function
def _sum_spread_rows(
    source: Layout, listing: _Listing, begin: int, end: int, at: int, lanes: int, weighted: bool
) -> simd.Vector:
    """One vector of sums, where a row's elements are not side by side."""
    sums = simd.stack(simd.full(0, source.data), LANES)
    simd.store(sums, 0, 0)
    for lane in range(lanes):
        for entry in range(begin, end):
            value = column_of(listing.rows[entry], at + lane, source)
            sums[lane] += value * simd.convert(listing.weights[entry], value) if weighted else value
    return simd.load(sums, 0)


@simd.function
def _carry(sums: Pointer, carried: Pointer, resuming: bool, vectors: int) -> None:
    for vector in range(max(vectors, 1)):
        total = simd.load(sums, vector * LANES)
        total = total + simd.load(carried, vector * LANES) if resuming else total
        simd.store(sums, vector * LANES, total)
        simd.store(carried, vector * LANES, total)


@simd.function
def _finish(
    sums: Pointer, count: int, out: Pointer, column: int, width: int, policy: Policy, vectors: int
) -> None:
    divisor = count if policy.finish == Finish.MEAN_UNGUARDED else max(count, 1)
    for vector in range(max(vectors, 1)):
        result = simd.load(sums, vector * LANES)
        if policy.round_sum:
            result = simd.convert(simd.convert(result, out), result)
        if policy.finish != Finish.SUM:
            result = result / divisor
        if policy.finish == Finish.MEAN and policy.multiply:
            result = simd.where(count == 0, 0, result)
        at, lanes = _place(column, vector, width, vectors)
        simd.store(out, at, result, lanes)
