"""The vendor's tiling of segsum on the 910B."""

import math
from typing import Any

import attrs

from hwabs import ArraySpec, Target
from hwabs_ascend_sim.sizes import ceil_div, row_pitch

STRIPES = 1000  # a row is longer than the buffers, and goes by column stripes
SIDE_BY_SIDE = 1001  # the buffers hold a row of each of several batches

WORKSPACE_BYTES = 32 << 20  # the vendor reserves it in main memory, and its kernel never uses it
_RESERVED_UB_BYTES = 320
# 16-bit input takes as much for each column as float32 does, because it needs a staging buffer.
_COLUMN_BYTES = 16
_COLUMN_MULTIPLE = 8
MIN_UB_BYTES = _RESERVED_UB_BYTES + _COLUMN_MULTIPLE * _COLUMN_BYTES
_DATA_TYPES = {"float16": 1, "float32": 2, "bfloat16": 3}


@attrs.frozen(kw_only=True)
class SegsumTiling:
    """The record that the host hands to the kernel, under the vendor's names.

    Attributes:
        tiling_key: STRIPES or SIDE_BY_SIDE.
        tail_dim_size: The length of a sequence.
        slide_size: The elements of each buffer.
        batch_start, batch_end: Each working core's range of batches.
    """

    tiling_key: int
    data_type: int
    batches: int
    tail_dim_size: int
    slide_size: int
    batch_start: list[int]
    batch_end: list[int]

    @property
    def cores(self) -> int:
        return len(self.batch_start)

    def to_dict(self) -> dict[str, Any]:
        launch = {"need_core_num": self.cores, "block_dim": self.cores}
        return attrs.asdict(self, recurse=False) | launch | {"workspace_bytes": WORKSPACE_BYTES}


def vendor_tiling(target: Target, x: ArraySpec) -> SegsumTiling:
    """The vendor's decisions, in integers that do not wrap and for any number of cores."""
    batches, length = math.prod(x.shape[:-1]), x.shape[-1]
    share = ceil_div(batches, target.tiles)
    starts = list(range(0, batches, share or 1))
    usable = max(target.ub_size, MIN_UB_BYTES) - _RESERVED_UB_BYTES
    most_columns = usable // (_COLUMN_MULTIPLE * _COLUMN_BYTES) * _COLUMN_MULTIPLE
    return SegsumTiling(
        tiling_key=SIDE_BY_SIDE if length <= most_columns else STRIPES,
        data_type=_DATA_TYPES[x.dtype.name],
        batches=batches,
        tail_dim_size=length,
        slide_size=min(share * row_pitch(length, x.dtype.itemsize), most_columns),
        batch_start=starts,
        batch_end=[min(start + share, batches) for start in starts],
    )
