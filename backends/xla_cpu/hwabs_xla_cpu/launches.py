"""For each op and call signature, which compiled kernel runs and on what range.

Nothing here imports Numba. Only dtypes and a row's size class are compiled in (and the width
of many narrow rows), so a new shape rarely means a new compilation.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from math import prod
from typing import Any, TypeAlias

from hwabs import ArraySpec, Target, simd
from hwabs_xla_cpu.kernels import policies

Launch: TypeAlias = Callable[..., None]

_LAYER_NORM = "hwabs_xla_cpu.kernels.norms:layer_norm_groups"
_LAYER_NORM_ROWS = "hwabs_xla_cpu.kernels.norms:layer_norm_rows"
_NORMALIZE = "hwabs_xla_cpu.kernels.norms:normalize_groups"
_NARROW = {
    _LAYER_NORM: "hwabs_xla_cpu.kernels.narrow_norms:layer_norm_narrow",
    _NORMALIZE: "hwabs_xla_cpu.kernels.narrow_norms:normalize_narrow",
}
_SEGSUM = "hwabs_xla_cpu.kernels.segsum:segsum_bands"
_LOOK_UP = "hwabs_xla_cpu.kernels.embeddings:sparse_embedding_rows"
_ONE_SLOT = "hwabs_xla_cpu.kernels.embeddings:one_slot_bags"
_POOL = "hwabs_xla_cpu.kernels.embeddings:pooling_bags"

_fixed, _strided = lru_cache(None, typed=True)(simd.Fixed), cache(simd.Strided)


def layer_norm(target: Target, x: ArraySpec, *weights: ArraySpec, eps: float) -> Launch:
    return _norm(target, _LAYER_NORM, x, eps, (*weights, x))


def norm_ce(target: Target, x: ArraySpec, *weights: ArraySpec, eps: float) -> Launch:
    return _norm(target, _LAYER_NORM, x, eps, (*weights, x, x, x))


def normalize(
    target: Target, x: ArraySpec, mean: ArraySpec, *others: ArraySpec, eps: float
) -> Launch:
    return _norm(target, _NORMALIZE, x, eps, (mean, *others, x, mean))


def _norm(
    target: Target, kernel: str, x: ArraySpec, eps: float, others: tuple[ArraySpec, ...]
) -> Launch:
    width, rows, size = x.shape[-1], prod(x.shape[:-1]), _working_bytes(x)
    dtypes = [x.dtype, *[spec.dtype for spec in others]]
    streaming = policies.streams(2 * x.nbytes)
    if policies.is_narrow(rows, width):
        run = simd.native(_NARROW[kernel], _fixed(tuple(range(width))), int, float, *dtypes)
        item_bytes = 2 * simd.LANES * (width + policies.STATISTICS_COST) * size
        return _bind(target, run, -(-rows // simd.LANES), item_bytes, rows, float(eps))
    if kernel == _LAYER_NORM and policies.goes_by_rows(width, x.dtype.itemsize):
        run = simd.native(_LAYER_NORM_ROWS, _fixed(streaming), int, float, *dtypes)
        return _bind(target, run, rows, 2 * width * size, width, float(eps))

    vectors = min(width // simd.LANES, policies.LONG_ROW)
    form = _row_form(vectors, width * x.dtype.itemsize < policies.HUGE_ROW_BYTES, streaming)
    run = simd.native(kernel, form, int, int, int, float, *dtypes)
    if kernel == _NORMALIZE:
        group, parts = simd.LANES, -(-width // policies.PART_WIDTH)
    else:
        group, parts = policies.group_rows(rows, width, x.dtype.itemsize, target.tiles), 1
    item_bytes = 2 * min(group, rows) * max(width // parts, simd.LANES) * size
    return _bind(target, run, -(-rows // group) * parts, item_bytes, group, rows, width, float(eps))


@cache
def _row_form(vectors: int, copies_weights: bool, streaming: bool) -> simd.Fixed:
    return simd.Fixed(policies.RowForm(vectors, copies_weights, streaming))


def segsum(target: Target, x: ArraySpec) -> Launch:
    length = x.shape[-1]
    streaming = _fixed(policies.streams(x.nbytes * length))
    run = simd.native(_SEGSUM, streaming, int, x.dtype, x.dtype)
    bands = x.size // length * -(-length // simd.LANES)
    # A band's exponentials cost about as much as writing 64 more columns.
    band_bytes = min(length, simd.LANES) * (length + 64) * _working_bytes(x)
    return _bind(target, run, bands, band_bytes, length)


def sparse_embedding(target: Target, table: ArraySpec, ids: ArraySpec) -> Launch:
    form, item_bytes = _copying(table, ids)
    run = simd.native(_LOOK_UP, *form, _strided(table.dtype), ids.dtype, table.dtype)
    return _bind(target, run, ids.size, item_bytes)


def _copying(table: ArraySpec, ids: ArraySpec) -> tuple[tuple[simd.Fixed, simd.Fixed], int]:
    """A look-up's constants, and the cost of one id."""
    row_bytes = table.shape[-1] * table.dtype.itemsize
    piece, streaming = policies.piece_bytes(row_bytes), policies.streams(ids.size * row_bytes)
    return (_fixed(piece), _fixed(streaming)), policies.look_up_bytes(row_bytes)


def pooling(target: Target, values: ArraySpec, ids: ArraySpec, *, mode: str, min_id: int) -> Launch:
    return _pool(target, values, ids, mode, min_id, dense=True)


def embedding_pooling(
    target: Target, table: ArraySpec, ids: ArraySpec, *, mode: str, min_id: int
) -> Launch:
    return _pool(target, table, ids, mode, min_id, dense=False)


def _pool(
    target: Target, source: ArraySpec, ids: ArraySpec, mode: str, min_id: int, *, dense: bool
) -> Launch:
    bags, slots, width = prod(ids.shape[:-1]), ids.shape[-1], source.shape[-1]
    arrays = _strided(source.dtype), ids.dtype, source.dtype
    kept = policies.kept_range(ids.dtype, int(min_id), None)
    if slots == 1 and source.ndim <= 3:
        form, item_bytes = _copying(source, ids)
        run = simd.native(_ONE_SLOT, _fixed(dense), *form, int, int, *arrays)
        return _bind(target, run, bags, item_bytes, *kept)

    vectors = policies.block_vectors(width)
    run = simd.native(_POOL, _fixed(dense), _fixed(vectors), *[int] * 6, *arrays)
    # Threads share out whole bags if there are enough, and otherwise their columns too.
    columns = width
    if bags < 4 * target.tiles:
        block = max(vectors, 1) * simd.LANES
        columns = min(block * max(width // block // target.tiles, 1), width)
    items = bags * -(-width // columns)
    item_bytes = policies.bag_bytes(slots, columns * _working_bytes(source))
    return _bind(target, run, items, item_bytes, mode == "mean", bags, columns, slots, *kept)


def _working_bytes(spec: ArraySpec) -> int:
    """A 16-bit element costs as much as the float32 that it is widened to."""
    return max(spec.dtype.itemsize, 4)


def _bind(target: Target, run: simd.Native, items: int, item_bytes: int, *scalars: Any) -> Launch:
    # A variant with another number of tiles uses at most that many threads.
    base = getattr(target, "base", None)
    limit = target.tiles if base is not None and target.tiles != base.tiles else 0
    return run.bind(items, item_bytes, *scalars, max_threads=limit)
