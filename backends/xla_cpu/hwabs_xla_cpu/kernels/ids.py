"""From ids to rows, under a policy and without branches."""

import math
from typing import Any

from hwabs import simd
from hwabs.simd import Layout, Vector
from hwabs_xla_cpu.kernels.policies import BadId, Policy


@simd.function
def resolve(ids: Vector, table: Layout, policy: Policy) -> tuple[Vector, Vector, Vector]:
    """For each id: the offset in bytes of a row of the table, a weight, and whether it was good.

    The offset is that of a real row whatever the id, unless the table has none.
    """
    rows = table.shape[table.ndim - 2]
    wide = simd.convert(ids, "int64")
    if policy.wrap:
        wide = simd.where(ids < 0, wide + rows, wide)
    # As unsigned numbers, negative ids are past the end too.
    good = simd.reinterpret(wide, "uint64") < rows
    row = simd.where(good, wide, 0)
    weight = simd.full(1, table.data)
    if policy.bad_id == BadId.CLAMP:
        row = simd.where(good | (ids < 0), row, rows - 1)
    else:
        weight = simd.where(good, weight, math.nan if policy.bad_id == BadId.NAN else 0.0)
    return row * table.strides[table.ndim - 2], weight, good


@simd.function
def weighs_bad_ids(policy: Policy) -> bool:
    return policy.bad_id == BadId.NAN or policy.bad_id == BadId.ROW_0_TIMES_ZERO


@simd.function
def column_of(row: int, column: int, table: Layout) -> Any:
    """One element of the row at an address, whatever the stride between columns."""
    return simd.pointer(row + column * table.strides[table.ndim - 1], table.data)[0]
