"""Copying rows of a table: the ids are resolved in bulk, so that rows can be fetched early."""

from hwabs import simd
from hwabs.simd import LANES, Layout, Pointer
from hwabs_xla_cpu.kernels.ids import resolve, weighs_bad_ids
from hwabs_xla_cpu.kernels.policies import LINE_BYTES, BadId, Policy

_BATCH = 512
_AHEAD = 16
_LISTED = _BATCH + _AHEAD


@simd.function
def look_up_rows(
    start: int,
    stop: int,
    table: Layout,
    ids: Pointer,
    out: Pointer,
    policy: Policy,
    piece: int,
    streaming: bool,
) -> None:
    """`out[i] = table[ids[i]]` for i in the range. `piece` is `piece_bytes` of a row, a constant.

    Rows keep their bits. `out` is contiguous and has the table's dtype.
    """
    rows, weights = simd.stack("int64", _LISTED), simd.stack(out, _LISTED)
    zeros = simd.stack("int32", LANES)
    simd.store(zeros, 0, 0)
    width, size = table.shape[1], simd.itemsize(out)
    for first in range(start, stop if width > 0 else start, _BATCH):
        for slot in range(0, min(stop - first, _LISTED), LANES):
            loaded = simd.load(ids, first + slot, stop - first - slot)
            offsets, weight, good = resolve(loaded, table, policy)
            addresses = offsets + simd.address(table.data)
            if policy.bad_id == BadId.ZERO:
                addresses = simd.where(good, addresses, simd.address(zeros))
            simd.store(rows, slot, addresses)
            if weighs_bad_ids(policy):
                simd.store(weights, slot, weight)

        count, target = min(stop - first, _BATCH), out + first * width
        if table.strides[1] != size and width > 1:
            _copy_rows(rows, count, zeros, target, width * size, size, table.strides[1], False)
        elif streaming and (simd.address(target) | width * size) % LINE_BYTES == 0:
            _copy_rows(rows, count, zeros, target, width * size, LINE_BYTES, LINE_BYTES, True)
        else:
            _copy_rows(rows, count, zeros, target, width * size, piece, piece, False)
        if weighs_bad_ids(policy):
            _weigh_rows(weights, count, target, width)


@simd.function
def _copy_rows(
    rows: Pointer,
    count: int,
    zeros: Pointer,
    out: Pointer,
    row_bytes: int,
    piece: int,
    step: int,
    streaming: bool,
) -> None:
    """Copy pieces that lie `step` bytes apart. The last of a row may overlap the one before."""
    pieces = (row_bytes + piece - 1) // piece
    last = row_bytes - piece
    last_source = last if step == piece else (pieces - 1) * step
    for entry in range(count):
        row, later = rows[entry], rows[entry + _AHEAD]
        target = simd.address(out) + entry * row_bytes
        # A bad id reads the same zeros again and again.
        moves = -int(row != simd.address(zeros))
        for index in range(pieces - 1):
            simd.prefetch(simd.pointer(later, "uint8"), index * step)
            _move(target + index * piece, row + (index * step & moves), piece, streaming)
        simd.prefetch(simd.pointer(later, "uint8"), last_source)
        _move(target + last, row + (last_source & moves), piece, streaming)


@simd.function
def _move(target_at: int, source_at: int, size: int, streaming: bool) -> None:
    target, source = simd.pointer(target_at, "int32"), simd.pointer(source_at, "int32")
    if streaming:
        simd.stream(target, 0, simd.load(source, 0))
    else:
        simd.copy(target, source, size)


@simd.function
def _weigh_rows(weights: Pointer, count: int, out: Pointer, width: int) -> None:
    for entry in range(count):
        row, weight = out + entry * width, weights[entry]
        for column in range(0, width if weight != 1 else 0, LANES):
            simd.store(row, column, simd.load(row, column, width - column) * weight, width - column)
