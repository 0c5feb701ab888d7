"""sparse_embedding, pooling and embedding_pooling.

A slot that does not count is masked out of the load: it costs no bandwidth, and its NaN is unseen.
"""

import math

import numpy as np
import triton
import triton.language as tl

from hwabs import ArraySpec
from hwabs_cuda.devices import Launch
from hwabs_cuda.kernels.tiles import TILE_ELEMENTS, block, rows_per_tile, tile, tile_count, warps
from hwabs_cuda.targets import TritonTarget

# Rows are fetched this many at a time from each bag, so that their latencies overlap.
_SLOTS_IN_FLIGHT = 16
_WIDEST_TILE = 256


def sparse_embedding(target: TritonTarget, table: ArraySpec, ids: ArraySpec) -> Launch:
    table_rows, width = table.shape
    columns = block(width, _WIDEST_TILE)
    tile_ids = rows_per_tile(target, ids.size, columns)
    return target.device.launcher(
        _look_up,
        tile_count(ids.size, width, tile_ids, columns),
        count=ids.size,
        table_rows=table_rows,
        WIDTH=width,
        IDS=tile_ids,
        COLUMNS=columns,
        num_warps=warps(tile_ids * columns),
    )


def pooling(
    target: TritonTarget, values: ArraySpec, ids: ArraySpec, *, mode: str, min_id: int
) -> Launch:
    return _pooling_launch(target, ids, values.shape[-1], None, mode, min_id)


def embedding_pooling(
    target: TritonTarget, table: ArraySpec, ids: ArraySpec, *, mode: str, min_id: int
) -> Launch:
    return _pooling_launch(target, ids, table.shape[1], table.shape[0], mode, min_id)


def _pooling_launch(
    target: TritonTarget, ids: ArraySpec, width: int, table_rows: int | None, mode: str, min_id: int
) -> Launch:
    bags, slots = math.prod(ids.shape[:-1]), ids.shape[-1]
    lowest, highest = (0, 1) if ids.dtype == bool else _range_of(ids.dtype.name)
    columns = block(width, _WIDEST_TILE)
    # With few bags, the only work to spread over the threads is each bag's own slots.
    bags_to_spare = rows_per_tile(target, bags, columns * _SLOTS_IN_FLIGHT)
    tile_slots = block(slots, TILE_ELEMENTS // (columns * bags_to_spare))
    tile_bags = rows_per_tile(target, bags, tile_slots * columns)
    return target.device.launcher(
        _pool,
        tile_count(bags, width, tile_bags, columns),
        bags=bags,
        slots=slots if min_id <= highest else 0,
        table_rows=table_rows,
        # Within the ids' own type, so that the comparison has no mixed signs.
        MIN_ID=min(max(int(min_id), lowest), highest),
        MEAN=mode == "mean",
        WIDTH=width,
        BAGS=tile_bags,
        SLOTS=tile_slots,
        COLUMNS=columns,
        num_warps=warps(tile_bags * tile_slots * columns),
    )


def _range_of(dtype: str) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min, limits.max


@triton.jit(do_not_specialize=["count", "table_rows"])
def _look_up(
    table: tl.tensor,
    ids: tl.tensor,
    out: tl.tensor,
    count: tl.int64,
    table_rows: tl.int64,
    WIDTH: tl.constexpr,
    IDS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    position, column = tile(WIDTH, IDS, COLUMNS)
    position, column = position[:, None], column[None, :]
    row = tl.load(ids + position, position < count, other=0).to(tl.int64)
    inside = (position < count) & (column < WIDTH)
    found = tl.load(table + row * WIDTH + column, inside & _in_table(row, table_rows), other=0)
    tl.store(out + position * WIDTH + column, found, inside)


@triton.jit(do_not_specialize=["bags", "slots", "table_rows"])
def _pool(
    source: tl.tensor,
    ids: tl.tensor,
    out: tl.tensor,
    bags: tl.int64,
    slots: tl.int64,
    table_rows: tl.tensor,
    MIN_ID: tl.constexpr,
    MEAN: tl.constexpr,
    WIDTH: tl.constexpr,
    BAGS: tl.constexpr,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`source` is a table for the ids to index or, if `table_rows` is None, a row for each slot."""
    bag, column = tile(WIDTH, BAGS, COLUMNS)
    bag, column = bag[:, None, None], column[None, None, :]
    totals = tl.zeros((BAGS, SLOTS, COLUMNS), tl.float32)
    counts = tl.zeros((BAGS, SLOTS, 1), tl.int32)
    start = tl.zeros((), tl.int64)
    while start < slots:
        slot = start + tl.arange(0, SLOTS)[None, :, None]
        present = (bag < bags) & (slot < slots)
        row = bag * slots + slot
        slot_id = tl.load(ids + row, present, other=0)
        kept = present & (slot_id >= tl.full((), MIN_ID, slot_id.dtype))
        counts += kept.to(tl.int32)
        if table_rows is not None:
            row = slot_id.to(tl.int64)
            kept &= _in_table(row, table_rows)
        found = tl.load(source + row * WIDTH + column, kept & (column < WIDTH), other=0)
        totals += found.to(tl.float32)
        start += SLOTS
    pooled = tl.sum(totals, 1, keep_dims=True)
    if MEAN:
        pooled = tl.div_rn(pooled, tl.maximum(tl.sum(counts, 1, keep_dims=True), 1).to(tl.float32))
    tl.store(out + bag * WIDTH + column, pooled, (bag < bags) & (column < WIDTH))


@triton.jit
def _in_table(row: tl.tensor, table_rows: tl.tensor) -> tl.tensor:
    """A uint64 id from 2**63 up is negative as int64, and so is outside too."""
    return (row >= 0) & (row < table_rows)
