"""For each op and call signature, which compiled kernel runs and on what range.

Nothing here imports Numba. Only dtypes and a row's size class are compiled in, so a new shape
rarely means a new compilation.
"""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any, TypeAlias

from hwabs import ArraySpec, Target, simd
from hwabs_xla_cpu.kernels import policies
from hwabs_xla_cpu.kernels.policies import Finish, Policy

Launch: TypeAlias = Callable[..., None]

_KERNELS = "hwabs_xla_cpu.kernels"
_fixed, _strided = cache(simd.Fixed), cache(simd.Strided)


def layer_norm(target: Target, x: ArraySpec, *weights: ArraySpec, eps: float) -> Launch:
    return _norm(target, "layer_norm_rows", x, eps, *weights, x)


def norm_ce(target: Target, x: ArraySpec, *weights: ArraySpec, eps: float) -> Launch:
    return _norm(target, "norm_ce_rows", x, eps, *weights, x, x, x)


def normalize(
    target: Target, x: ArraySpec, mean: ArraySpec, *others: ArraySpec, eps: float
) -> Launch:
    return _norm(target, "normalize_rows", x, eps, mean, *others, x, mean)


def _norm(target: Target, name: str, x: ArraySpec, eps: float, *others: ArraySpec) -> Launch:
    width = x.shape[-1]
    size_class = _fixed(policies.row_class(width))
    dtypes = [spec.dtype for spec in others]
    run = simd.native(f"{_KERNELS}.norms:{name}", size_class, int, int, float, x.dtype, *dtypes)
    row_bytes = 2 * max(width, simd.LANES) * _working_bytes(x)
    streaming = policies.streams(x.nbytes)
    return _bind(target, run, x.size // width, row_bytes, streaming, width, float(eps))


def segsum(target: Target, x: ArraySpec) -> Launch:
    length = x.shape[-1]
    run = simd.native(f"{_KERNELS}.segsum:segsum_bands", int, int, x.dtype, x.dtype)
    bands = x.size // length * -(-length // simd.LANES)
    # A band's exponentials cost about as much as writing 64 more columns.
    band_bytes = min(length, simd.LANES) * (length + 64) * _working_bytes(x)
    return _bind(target, run, bands, band_bytes, policies.streams(x.nbytes * length), length)


def sparse_embedding(target: Target, table: ArraySpec, ids: ArraySpec) -> Launch:
    row_bytes = table.shape[1] * table.dtype.itemsize
    run = simd.native(
        f"{_KERNELS}.embeddings:sparse_embedding_rows",
        _fixed(policies.piece_bytes(row_bytes)),
        int,
        _strided(table.dtype),
        ids.dtype,
        table.dtype,
    )
    streaming = policies.streams(ids.size * row_bytes)
    return _bind(target, run, ids.size, policies.look_up_bytes(row_bytes), streaming)


def pooling(target: Target, values: ArraySpec, ids: ArraySpec, *, mode: str, min_id: int) -> Launch:
    return _pool(target, values, ids, _POLICIES[mode, True], min_id)


def embedding_pooling(
    target: Target, table: ArraySpec, ids: ArraySpec, *, mode: str, min_id: int
) -> Launch:
    return _pool(target, table, ids, _POLICIES[mode, False], min_id)


_POLICIES = {
    (mode, dense): simd.Fixed(Policy(dense=dense, finish=finish))
    for mode, finish in (("sum", Finish.SUM), ("mean", Finish.MEAN))
    for dense in (False, True)
}


def _pool(
    target: Target, source: ArraySpec, ids: ArraySpec, policy: simd.Fixed, min_id: int
) -> Launch:
    width, slots = source.shape[-1], ids.shape[-1]
    run = simd.native(
        f"{_KERNELS}.embeddings:pooling_bags",
        *(policy, _fixed(policies.block_vectors(width)), int, int, int),
        *(_strided(source.dtype), ids.dtype, source.dtype),
    )
    bag_bytes = policies.bag_bytes(slots, width * _working_bytes(source))
    low, high = policies.kept_range(ids.dtype, int(min_id), None)
    return _bind(target, run, prod(ids.shape[:-1]), bag_bytes, slots, low, high)


def _working_bytes(spec: ArraySpec) -> int:
    """A 16-bit element costs as much as the float32 that it is widened to."""
    return max(spec.dtype.itemsize, 4)


def _bind(target: Target, run: simd.Native, items: int, item_bytes: int, *scalars: Any) -> Launch:
    # A variant with another number of tiles uses at most that many threads.
    base = getattr(target, "base", None)
    limit = target.tiles if base is not None and target.tiles != base.tiles else 0
    return run.bind(items, item_bytes, *scalars, max_threads=limit)
