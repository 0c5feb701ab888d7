"""layer_norm, norm_ce and normalize."""

import math

import triton
import triton.language as tl

from hwabs import ArraySpec
from hwabs_cuda.devices import Launch
from hwabs_cuda.kernels.tiles import (
    TILE_ELEMENTS,
    block,
    rows_per_tile,
    span,
    tile,
    tile_count,
    warps,
)
from hwabs_cuda.targets import TritonTarget

# A row up to this wide stays in registers, so it is read once. The rest of a wider one, twice.
_WIDEST_CHUNK = 16384


def norm_ce(target: TritonTarget, x: ArraySpec, *_: ArraySpec, eps: float) -> Launch:
    rows, width = math.prod(x.shape[:-1]), x.shape[-1]
    columns = block(width, _WIDEST_CHUNK if width <= _WIDEST_CHUNK else _WIDEST_CHUNK // 2)
    tile_rows = rows_per_tile(target, rows, columns)
    return target.device.launcher(
        _norm_rows,
        triton.cdiv(rows, tile_rows),
        rows=rows,
        eps=float(eps),
        WIDTH=width,
        ROWS=tile_rows,
        COLUMNS=columns,
        num_warps=warps(tile_rows * columns),
    )


def layer_norm(target: TritonTarget, x: ArraySpec, *_: ArraySpec, eps: float) -> Launch:
    launch = norm_ce(target, x, eps=eps)
    return lambda *arrays: launch(*arrays, None, None)


def normalize(target: TritonTarget, x: ArraySpec, *_: ArraySpec, eps: float) -> Launch:
    rows, width = math.prod(x.shape[:-1]), x.shape[-1]
    columns = block(width, TILE_ELEMENTS // 4)
    tile_rows = rows_per_tile(target, rows, columns)
    return target.device.launcher(
        _normalize_tiles,
        tile_count(rows, width, tile_rows, columns),
        rows=rows,
        eps=float(eps),
        WIDTH=width,
        ROWS=tile_rows,
        COLUMNS=columns,
        num_warps=warps(tile_rows * columns),
    )


@triton.jit(do_not_specialize=["rows"])
def _norm_rows(
    x: tl.tensor,
    scale: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    means: tl.tensor,
    inv_stds: tl.tensor,
    rows: tl.int64,
    eps: tl.float32,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column = span(tl.program_id(0), ROWS), tl.arange(0, COLUMNS).to(tl.int64)
    live = row < rows
    head = _load(x, row, live, column, WIDTH)
    mean, squares = _moments(head, column < WIDTH, min(COLUMNS, WIDTH))
    for start in range(COLUMNS, WIDTH, COLUMNS):
        # Chan's merge of two groups' moments, which does not cancel as E[x²] - mean² does.
        count = tl.minimum(WIDTH - start, COLUMNS).to(tl.float32)
        chunk = _load(x, row, live, start + column, WIDTH)
        chunk_mean, chunk_squares = _moments(chunk, start + column < WIDTH, count)
        gap, weight = chunk_mean - mean, tl.div_rn(count, start + count)
        mean += gap * weight
        squares += chunk_squares + gap * weight * gap * start
    inv_std = _inv_std(tl.div_rn(squares, tl.cast(WIDTH, tl.float32)), eps)
    if means is not None:
        tl.store(means + row, mean, live)
        tl.store(inv_stds + row, inv_std, live)
    _store(y, head, mean, inv_std, scale, bias, row, live, column, WIDTH)
    for start in range(COLUMNS, WIDTH, COLUMNS):
        chunk = _load(x, row, live, start + column, WIDTH)
        _store(y, chunk, mean, inv_std, scale, bias, row, live, start + column, WIDTH)


@triton.jit(do_not_specialize=["rows"])
def _normalize_tiles(
    x: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    scale: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    inv_stds: tl.tensor,
    rows: tl.int64,
    eps: tl.float32,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column = tile(WIDTH, ROWS, COLUMNS)
    live = row < rows
    values = _load(x, row, live, column, WIDTH)
    mean = tl.load(means + row, live, other=0)
    inv_std = _inv_std(tl.load(variances + row, live, other=1), eps)
    _store(y, values, mean, inv_std, scale, bias, row, live, column, WIDTH)
    if tl.program_id(0) % tl.cdiv(WIDTH, COLUMNS) == 0:
        tl.store(inv_stds + row, inv_std, live)


@triton.jit
def _moments(values: tl.tensor, inside: tl.tensor, count: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Each row's mean, and the sum of its squared distances from it. Padding must be zero."""
    mean = tl.div_rn(tl.sum(values, 1), tl.cast(count, tl.float32))
    centred = tl.where(inside[None, :], values - mean[:, None], 0)
    return mean, tl.sum(centred * centred, 1)


@triton.jit
def _inv_std(variance: tl.tensor, eps: tl.tensor) -> tl.tensor:
    """Not `tl.rsqrt`, which takes a subnormal variance for zero. This runs once a row."""
    return tl.div_rn(1.0, tl.sqrt_rn(variance + eps))


@triton.jit
def _load(
    x: tl.tensor, row: tl.tensor, live: tl.tensor, column: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    inside = live[:, None] & (column < WIDTH)[None, :]
    return tl.load(x + row[:, None] * WIDTH + column[None, :], inside, other=0).to(tl.float32)


@triton.jit
def _store(
    y: tl.tensor,
    values: tl.tensor,
    mean: tl.tensor,
    inv_std: tl.tensor,
    scale: tl.tensor,
    bias: tl.tensor,
    row: tl.tensor,
    live: tl.tensor,
    column: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    across = column[None, :]
    gain = tl.load(scale + across, across < WIDTH).to(tl.float32)
    shift = tl.load(bias + across, across < WIDTH).to(tl.float32)
    result = (values - mean[:, None]) * inv_std[:, None] * gain + shift
    tl.store(y + row[:, None] * WIDTH + across, result, live[:, None] & (across < WIDTH))
