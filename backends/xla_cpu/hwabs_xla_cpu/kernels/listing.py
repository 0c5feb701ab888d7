"""The first half of pooling: listing the addresses of the rows to add, without branches."""

from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Layout
from hwabs_xla_cpu.kernels.ids import Table, resolve, weighs_bad_ids
from hwabs_xla_cpu.kernels.policies import Policy, Slots

# Slots and bags listed at a time. A longer bag goes alone, in pieces.
MAX_SLOTS, MAX_BAGS = 1024, 256


class Listing(NamedTuple):
    """Scratch space. `rows`, `weights` and `tallies` need a vector's room beyond MAX_SLOTS."""

    rows: Any  # addresses
    weights: Any
    tables: Any  # by bag: the address of its table
    ends: Any  # by bag: where its rows end
    counts: Any  # by bag: its kept slots so far
    tallies: Any  # by slot of joined bags, so far: the slots kept << 16 | the rows listed


@simd.function
def is_weighted(policy: Policy) -> bool:
    return policy.multiply or weighs_bad_ids(policy)


@simd.function
def list_tables(source: Layout, first: int, bags: int, listing: Listing) -> None:
    """The leading axes, if there are any, may have any strides."""
    data, outer = simd.address(source.data), source.strides[0] if source.ndim > 2 else 0
    for bag in range(bags):
        address, index = data, first + bag
        for axis in range(source.ndim - 3, 0, -1):
            address += index % source.shape[axis] * source.strides[axis]
            index //= source.shape[axis]
        listing.tables[bag] = address + index * outer


@simd.function
def can_join(source: Layout, table: Table, slots: Slots, policy: Policy) -> bool:
    """Whether short bags lie end to end, so that one vector can list the slots of several."""
    if not (0 < slots.per_bag <= LANES // 2 and slots.mask_stride == slots.per_bag):
        return False
    if policy.dense:
        return bool(source.ndim == 3 and source.strides[0] == slots.per_bag * table.row_stride)
    return source.ndim == 2 and slots.ids_stride == slots.per_bag


@simd.function
def list_rows(
    table: Table,
    slots: Slots,
    first: int,
    bags: int,
    piece: int,
    listing: Listing,
    policy: Policy,
    joined: bool,
) -> None:
    """For the slots from `piece` on of each of the bags."""
    listed, stop = 0, bags * slots.per_bag if joined else min(piece + MAX_SLOTS, slots.per_bag)
    earlier = listing.counts[0] if piece > 0 else 0
    ids, masks = slots.ids + first * slots.ids_stride, slots.mask + first * slots.mask_stride
    for bag in range(1 if joined else bags):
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
            if is_weighted(policy):
                weight = simd.where(kept, weight, weight * 0)
                simd.store_selected(listing.weights, listed, weight, wanted)
            if joined:
                both = simd.convert(wanted, "int32") | simd.convert(kept, "int32") << 16
                tallies = simd.running_total(both, "up") + (listed | count << 16)
                simd.store(listing.tallies, slot, tallies)
            listed += simd.count(wanted)
            count += simd.count(kept)
            slot += LANES
        listing.ends[bag], listing.counts[bag] = listed, count
        ids, masks = ids + slots.ids_stride, masks + slots.mask_stride
    for bag in range(bags if joined else 0):
        tally = listing.tallies[(bag + 1) * slots.per_bag - 1]
        listing.ends[bag], listing.counts[bag] = tally & 0xFFFF, (tally >> 16) - earlier
        earlier = tally >> 16
