"""Table look-ups and the pooling of bags: sparse_embedding, pooling and embedding_pooling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hwabs._schema.base import BaseOp
from hwabs._schema.case import Case
from hwabs._schema.checks import check_dtype, check_ids, check_pooling, check_rank, check_shape
from hwabs._schema.precision import Precision
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError
from hwabs.protocols import Array, Target


def _look_up(table: Array, ids: Array) -> Array:
    rows = np.zeros((*ids.shape, table.shape[1]))
    in_table = (ids >= 0) & (ids < len(table))
    rows[in_table] = table[ids[in_table]]
    return rows


def _pool(values: Array, ids: Array, mode: str, min_id: int) -> Array:
    kept = (ids >= min_id)[..., None]
    total: Array = np.where(kept, values, 0.0).sum(axis=-2, dtype=np.float64)
    return total if mode == "sum" else total / np.maximum(kept.sum(axis=-2), 1)


def _pool_bound(
    expected: Array, precision: Precision, values: Array, ids: Array, mode: str, min_id: int
) -> Array:
    count = (ids >= min_id).sum(axis=-1)[..., None]
    magnitude = _pool(np.abs(values), ids, mode, min_id)
    # Three more steps divide, by a reciprocal or as a running mean.
    steps = count + 3 if mode == "mean" else np.maximum(count - 1, 0)
    error = (precision.steps(steps) + precision.extra) * magnitude + count * precision.underflow
    if mode == "mean":  # each term's share, and 1 / count, may be rounded as a subnormal
        error += count * (1 + magnitude) * precision.rounding * precision.smallest_normal
    return np.where(magnitude == 0, 0.0, precision.stored(expected, error))


def _check_table(table: ArraySpec, ids: ArraySpec) -> None:
    check_dtype("table", table)
    if table.ndim != 2:
        raise ArgumentError(f"table must have shape [V, D], got {table.shape}")
    check_ids(ids)


class SparseEmbedding(BaseOp):
    """The table's row for each id, or zeros for an id outside the table."""

    name = "sparse_embedding"
    covers_geometry = True

    def reference(self, table: Array, ids: Array) -> Array:
        return _look_up(table, ids)

    def outputs(self, table: ArraySpec, ids: ArraySpec) -> ArraySpec:
        _check_table(table, ids)
        return ArraySpec((*ids.shape, table.shape[1]), table.dtype)

    def bound(self, expected: Array, precision: Precision, table: Array, ids: Array) -> Array:
        return precision.flushed(np.abs(expected))

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._embedding import lookup_cases as lookups

        return lookups.cases(target, dtype)


class Pooling(BaseOp):
    """The mean or sum of each bag's slots whose id is min_id or more."""

    name = "pooling"
    per_row = ("ids",)
    covers_geometry = True

    def reference(self, values: Array, ids: Array, *, mode: str = "mean", min_id: int = 1) -> Array:
        return _pool(values, ids, mode, min_id)

    def outputs(
        self, values: ArraySpec, ids: ArraySpec, *, mode: str = "mean", min_id: int = 1
    ) -> ArraySpec:
        check_dtype("values", values)
        check_rank("values", values, 2, "[..., K, D]")
        check_ids(ids, mask_too=True)
        check_shape("ids", ids, values.shape[:-1], "one id for each slot of values")
        check_pooling(mode, min_id)
        return ArraySpec((*ids.shape[:-1], values.shape[-1]), values.dtype)

    def bound(
        self, expected: Array, precision: Precision, values: Array, ids: Array, **attrs: Any
    ) -> Array:
        return _pool_bound(expected, precision, values, ids, **attrs)

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._embedding import bag_cases as bags

        return bags.pooling_cases(target, dtype)


class EmbeddingPooling(BaseOp):
    """pooling of sparse_embedding, without the array between them."""

    name = "embedding_pooling"
    covers_geometry = True

    def reference(self, table: Array, ids: Array, *, mode: str = "mean", min_id: int = 1) -> Array:
        return _pool(_look_up(table, ids), ids, mode, min_id)

    def outputs(
        self, table: ArraySpec, ids: ArraySpec, *, mode: str = "mean", min_id: int = 1
    ) -> ArraySpec:
        _check_table(table, ids)
        check_rank("ids", ids, 1, "[..., K]")
        check_pooling(mode, min_id)
        return ArraySpec((*ids.shape[:-1], table.shape[1]), table.dtype)

    def bound(
        self, expected: Array, precision: Precision, table: Array, ids: Array, **attrs: Any
    ) -> Array:
        return _pool_bound(expected, precision, _look_up(table, ids), ids, **attrs)

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._embedding import bag_cases as bags

        return bags.embedding_pooling_cases(target, dtype)
