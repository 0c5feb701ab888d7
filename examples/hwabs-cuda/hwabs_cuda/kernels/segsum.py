"""segsum.

A program owns some columns of a band of rows and walks down it, adding x[i] to each column's sum
and storing the row. Sums are only ever added to, so nothing cancels and a -inf touches only the
segments that hold it. Threads exchange nothing in the loop, which leaves it bound by its stores.
"""

import math

import triton
import triton.language as tl
from triton.language.extra import libdevice

from hwabs import ArraySpec
from hwabs_cuda.devices import Launch
from hwabs_cuda.kernels.tiles import block, programs_wanted, rows_per_tile, span
from hwabs_cuda.targets import TritonTarget

# One warp to a program, and eight values to a thread: a 16-byte store of the 16-bit types.
_TILE_ELEMENTS = 256
# Programs this small must be many more to fill a multiprocessor.
_EXTRA_PROGRAMS = 16
# Finding a band's first sums costs about as much as a few rows.
_SHORTEST_BAND = 16


def segsum(target: TritonTarget, x: ArraySpec) -> Launch:
    sequences, length = math.prod(x.shape[:-1]), x.shape[-1]
    columns = block(length, _TILE_ELEMENTS)
    tile_sequences = rows_per_tile(target, sequences, columns, _TILE_ELEMENTS)
    strips = triton.cdiv(sequences, tile_sequences) * triton.cdiv(length, columns)
    bands_wanted = triton.cdiv(_EXTRA_PROGRAMS * programs_wanted(target), strips)
    band_rows = max(_SHORTEST_BAND, triton.cdiv(length, bands_wanted))
    return target.device.launcher(
        _segsum_bands,
        strips * triton.cdiv(length, band_rows),
        sequences=sequences,
        length=length,
        band_rows=band_rows,
        SEQUENCES=tile_sequences,
        COLUMNS=columns,
        num_warps=1,
    )


@triton.jit(do_not_specialize=["sequences", "band_rows"])
def _segsum_bands(
    x: tl.tensor,
    y: tl.tensor,
    sequences: tl.int64,
    length: tl.int32,
    band_rows: tl.int32,
    SEQUENCES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    across, down = tl.cdiv(length, COLUMNS), tl.cdiv(length, band_rows)
    left = tl.program_id(0) % across * COLUMNS
    top = tl.program_id(0) // across % down * band_rows
    sequence = span(tl.program_id(0) // across // down, SEQUENCES)[:, None]
    column = left + tl.arange(0, COLUMNS)[None, :]
    live = sequence < sequences

    sums = _sums_above(x + sequence * length, live, left, top, length, COLUMNS)
    starts = sequence * length
    # The loop moves only these two scalars, which spares every thread 64-bit arithmetic.
    step_at, row_at = x + top, y + top.to(tl.int64) * length
    row, bottom = top, tl.minimum(top + band_rows, length)
    while row < bottom:
        step = tl.load(step_at + starts, live, other=0).to(tl.float32)
        sums = tl.where(column < row, sums + step, sums)
        decay = _exp(tl.where(column <= row, sums, -float("inf")), y.dtype.element_ty)
        tl.store(row_at + (starts * length + column), decay, live & (column < length))
        step_at += 1
        row_at += length
        row += 1


@triton.jit
def _sums_above(
    steps: tl.tensor,
    live: tl.tensor,
    left: tl.tensor,
    top: tl.tensor,
    length: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """x[j+1] + ... + x[top-1] for each column j from `left`: the sums of the row above the band."""
    offset = tl.arange(0, COLUMNS)[None, :]
    own = _steps_before(steps, live, left + offset, top, length)
    beyond = tl.zeros_like(own)
    start = left + COLUMNS
    while start < top:
        beyond += _steps_before(steps, live, start + offset, top, length)
        start += COLUMNS
    # Shifted after the scan, not at the load: an unaligned load would give the sums a layout that
    # the stores cannot use, and every row would then pass through shared memory.
    following = tl.broadcast_to((offset + 1) % COLUMNS, own.shape)
    within = tl.gather(tl.cumsum(own, 1, reverse=True), following, 1)
    return tl.where(offset < COLUMNS - 1, within, 0) + tl.sum(beyond, 1, keep_dims=True)


@triton.jit
def _steps_before(
    steps: tl.tensor, live: tl.tensor, position: tl.tensor, top: tl.tensor, length: tl.tensor
) -> tl.tensor:
    loaded = tl.load(steps + position, live & (position < length), other=0)
    return tl.where(position < top, loaded.to(tl.float32), 0)


@triton.jit
def _exp(sums: tl.tensor, RESULT: tl.constexpr) -> tl.tensor:
    """The fast one can be out by dozens of float32 ulps, which 16-bit results cannot show."""
    return libdevice.exp(sums) if tl.float32 == RESULT else libdevice.fast_expf(sums)
