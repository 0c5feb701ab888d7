"""The three embedding ops, as cases of the general look-up and pooling."""

from hwabs import simd
from hwabs.simd import LANES, Layout, Pointer
from hwabs_xla_cpu.kernels.look_up import look_up_rows
from hwabs_xla_cpu.kernels.policies import BadId, Finish, Policy, Slots
from hwabs_xla_cpu.kernels.pool import pool_bags

_ZERO_FOR_BAD_IDS = Policy()
_BATCH = 1024


@simd.function
def sparse_embedding_rows(
    start: int, stop: int, piece: int, streaming: bool, table: Layout, ids: Pointer, out: Pointer
) -> None:
    look_up_rows(start, stop, table, ids, out, _ZERO_FOR_BAD_IDS, piece, streaming)


@simd.function
def pooling_bags(
    start: int,
    stop: int,
    dense: bool,
    vectors: int,
    averages: int,
    bags: int,
    columns: int,
    per_bag: int,
    low: int,
    high: int,
    source: Layout,
    ids: Pointer,
    out: Pointer,
) -> None:
    """An item is `columns` columns of a bag, so even one bag can go to several threads."""
    finish = Finish.MEAN if averages else Finish.SUM
    policy = Policy(dense, False, BadId.ZERO, False, False, finish, False)
    slots = Slots(per_bag, ids, per_bag, ids, per_bag, low, high)
    while start < stop:
        part, first = divmod(start, bags)
        last = min(first + stop - start, bags)
        pool_bags(first, last, source, slots, out, policy, vectors, part * columns, columns)
        start += last - first


@simd.function
def one_slot_bags(
    start: int,
    stop: int,
    dense: bool,
    piece: int,
    streaming: bool,
    low: int,
    high: int,
    source: Layout,
    ids: Pointer,
    out: Pointer,
) -> None:
    """A bag of one slot is a look-up, and needs no arithmetic. Dense values are [bags, 1, D]."""
    shape, strides = simd.stack("int64", 2), simd.stack("int64", 2)
    shape[0], shape[1] = source.shape[0], source.shape[source.ndim - 1]
    strides[0], strides[1] = source.strides[0], source.strides[source.ndim - 1]
    table, rows = Layout(source.data, 2, shape, strides), simd.stack("int64", _BATCH)
    for first in range(start, stop, _BATCH):
        count = min(stop - first, _BATCH)
        for at in range(0, count, LANES):
            given = simd.load(ids, first + at, count - at)
            own = simd.convert(simd.lanes(), "int64") + (first + at)
            row = own if dense else simd.convert(given, "int64")
            simd.store(rows, at, simd.where((given >= low) & (given <= high), row, -1))
        results = out + first * shape[1]
        look_up_rows(0, count, table, rows, results, _ZERO_FOR_BAD_IDS, piece, streaming)
