"""The three embedding ops, as cases of the general look-up and pooling."""

from hwabs import simd
from hwabs.simd import Layout, Pointer
from hwabs_xla_cpu.kernels.look_up import look_up_rows
from hwabs_xla_cpu.kernels.policies import BadId, Finish, Policy, Slots
from hwabs_xla_cpu.kernels.pool import pool_bags

_ZERO_FOR_BAD_IDS = Policy()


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
