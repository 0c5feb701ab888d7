"""Copying rows of a table: the ids are resolved in bulk, so that rows can be fetched early."""

from hwabs import simd
from hwabs.simd import LANES, Layout, Pointer
from hwabs_xla_cpu.kernels.ids import Table, resolve, table_of, weighs_bad_ids
from hwabs_xla_cpu.kernels.policies import LINE_BYTES, LONG_COPY, Policy

_BATCH = 1024
_AHEAD = 32
_AHEAD_BYTES = 4096
_TINY_BYTES = 8  # the processor has enough copies of such rows under way without being told
_LISTED = _BATCH + _AHEAD


@simd.function
def look_up_rows(
    start: int,
    stop: int,
    source: Layout,
    ids: Pointer,
    out: Pointer,
    policy: Policy,
    piece: int,
    streaming: bool,
) -> None:
    """`out[i] = table[ids[i]]` for i in the range. `piece` is `piece_bytes` of a row, a constant.

    Rows keep their bits. `out` is contiguous and has the table's dtype.
    """
    table = table_of(source)
    rows, weights = simd.stack("int64", _LISTED), simd.stack(out, _LISTED)
    blank = simd.stack("uint8", LONG_COPY)
    for at in range(0, LONG_COPY, LANES):
        simd.store(blank, at, 0)
    zeros, row_bytes = simd.address(blank), table.width * simd.itemsize(out)
    for first in range(start, stop if row_bytes > 0 else start, _BATCH):
        for slot in range(0, min(stop - first, _LISTED), LANES):
            loaded = simd.load(ids, first + slot, stop - first - slot)
            offsets, weight, has_row = resolve(loaded, table, policy)
            simd.store(rows, slot, simd.where(has_row, offsets + simd.address(table.data), zeros))
            if weighs_bad_ids(policy):
                simd.store(weights, slot, weight)

        count, target = min(stop - first, _BATCH), out + first * table.width
        at = simd.address(target)
        if table.is_spread:
            _copy_spread_rows(rows, count, zeros, at, table)
        elif piece < LONG_COPY:
            _copy_short_rows(rows, count, at, row_bytes, piece)
        else:
            whole_lines = (at | row_bytes) % LINE_BYTES == 0
            _copy_long_rows(rows, count, zeros, at, row_bytes, streaming and whole_lines)
        if weighs_bad_ids(policy):
            _weigh_rows(weights, count, target, table.width)


@simd.function
def _copy_short_rows(rows: Pointer, count: int, out: int, row_bytes: int, piece: int) -> None:
    """A row is one piece, or two that overlap."""
    rest = row_bytes - piece
    for entry in range(count):
        row, later, target = rows[entry], rows[entry + _AHEAD], out + entry * row_bytes
        if piece > _TINY_BYTES:
            simd.prefetch(_bytes(later), 0)
        if piece >= LINE_BYTES // 2:
            simd.prefetch(_bytes(later), row_bytes - 1)
        simd.copy(_bytes(target), _bytes(row), piece)
        if rest > 0:
            simd.copy(_bytes(target + rest), _bytes(row + rest), piece)


@simd.function
def _copy_long_rows(
    rows: Pointer, count: int, zeros: int, out: int, row_bytes: int, streaming: bool
) -> None:
    """A cache line at a time. The last of a row may overlap the one before."""
    ahead, last = min(_AHEAD_BYTES // row_bytes + 1, _AHEAD), row_bytes - LINE_BYTES
    for entry in range(count):
        row, later, target = rows[entry], rows[entry + ahead], out + entry * row_bytes
        # A bad id reads the same zeros again and again.
        step = LINE_BYTES * (row != zeros)
        later_step = LINE_BYTES * (later != zeros)
        end = row + last * (row != zeros)
        for line in range(target, target + last, LINE_BYTES):
            simd.prefetch(_bytes(later), 0)
            _copy_line(line, row, streaming)
            row, later = row + step, later + later_step
        simd.prefetch(_bytes(later), 0)
        simd.prefetch(_bytes(later), LINE_BYTES - 1)
        _copy_line(target + last, end, streaming)


@simd.function
def _copy_line(target: int, source: int, streaming: bool) -> None:
    line = simd.load(simd.pointer(source, "int32"), 0)
    if streaming:
        simd.stream(simd.pointer(target, "int32"), 0, line)
    else:
        simd.store(simd.pointer(target, "int32"), 0, line)


@simd.function
def _copy_spread_rows(rows: Pointer, count: int, zeros: int, out: int, table: Table) -> None:
    size = simd.itemsize(table.data)
    for entry in range(count):
        row, target = rows[entry], out + entry * table.width * size
        step = table.column_stride * (row != zeros)
        for column in range(table.width):
            simd.copy(_bytes(target + column * size), _bytes(row + column * step), size)


@simd.function
def _bytes(address: int) -> Pointer:
    return simd.pointer(address, "uint8")


@simd.function
def _weigh_rows(weights: Pointer, count: int, out: Pointer, width: int) -> None:
    for entry in range(count):
        row, weight = out + entry * width, weights[entry]
        for column in range(0, width if weight != 1 else 0, LANES):
            simd.store(row, column, simd.load(row, column, width - column) * weight, width - column)
