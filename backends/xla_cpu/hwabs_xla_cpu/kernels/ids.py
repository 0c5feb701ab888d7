"""From ids to rows, under a policy and without branches."""

import math
from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import Layout, Vector
from hwabs_xla_cpu.kernels.policies import BadId, Policy


class Table(NamedTuple):
    """The last two axes of a `Layout`, read once: a store to memory cannot change these."""

    data: Any
    rows: int
    width: int
    row_stride: int
    column_stride: int
    is_spread: bool  # a row's elements are not side by side


@simd.function
def table_of(source: Layout) -> Table:
    shape, strides = source.shape + (source.ndim - 2), source.strides + (source.ndim - 2)
    is_spread = strides[1] != simd.itemsize(source.data) and shape[1] > 1
    return Table(source.data, shape[0], shape[1], strides[0], strides[1], is_spread)


@simd.function
def resolve(ids: Vector, table: Table, policy: Policy) -> tuple[Vector, Vector, Vector]:
    """For each id: the offset in bytes of a row, a weight, and whether there is a row to read."""
    row = simd.convert(ids, "int64")
    if policy.wrap:
        row = simd.where(ids < 0, row + table.rows, row)
    # As unsigned numbers, negative ids are past the end too.
    good = simd.reinterpret(row, "uint64") < table.rows
    weight = simd.full(1, table.data)
    if policy.bad_id == BadId.ZERO:
        return row * table.row_stride, weight, good
    if policy.bad_id == BadId.CLAMP:
        row = simd.where(good, row, simd.where(ids < 0, 0, table.rows - 1))
    else:
        row = simd.where(good, row, 0)
        weight = simd.where(good, weight, math.nan if policy.bad_id == BadId.NAN else 0.0)
    return row * table.row_stride, weight, simd.full(True, good)


@simd.function
def weighs_bad_ids(policy: Policy) -> bool:
    return policy.bad_id == BadId.NAN or policy.bad_id == BadId.ROW_0_TIMES_ZERO
