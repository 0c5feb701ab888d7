"""The three embedding ops, as cases of the general look-up and pooling."""

from hwabs import simd
from hwabs.simd import Layout, Pointer
from hwabs_xla_cpu.kernels.look_up import look_up_rows
from hwabs_xla_cpu.kernels.policies import Policy, Slots
from hwabs_xla_cpu.kernels.pool import pool_bags

_ZERO_FOR_BAD_IDS = Policy()


@simd.function
def sparse_embedding_rows(
    start: int, stop: int, piece: int, streaming: int, table: Layout, ids: Pointer, out: Pointer
) -> None:
    look_up_rows(start, stop, table, ids, out, _ZERO_FOR_BAD_IDS, piece, streaming != 0)


@simd.function
def pooling_bags(
    start: int,
    stop: int,
    policy: Policy,
    vectors: int,
    per_bag: int,
    low: int,
    high: int,
    source: Layout,
    ids: Pointer,
    out: Pointer,
) -> None:
    slots = Slots(per_bag, ids, per_bag, ids, per_bag, low, high)
    pool_bags(start, stop, source, slots, out, policy, vectors)
