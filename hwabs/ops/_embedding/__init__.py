"""Table look-ups and the pooling of bags: sparse_embedding, pooling and embedding_pooling."""

from collections.abc import Iterator
from typing import Any, Literal, get_args

import numpy as np

from hwabs._dispatch.current_target import TargetLike
from hwabs._dispatch.dispatcher import call
from hwabs._schema.arrays import Integers
from hwabs._schema.base import BaseOp
from hwabs._schema.case import Case
from hwabs._schema.precision import Precision
from hwabs._specs import ArraySpec
from hwabs.ops._checks import check_choice, check_int64
from hwabs.protocols import Array, ArrayLike, Target

Mode = Literal["mean", "sum"]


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


class _Pooling(BaseOp):
    covers_geometry = True

    def check(self, *specs: ArraySpec, mode: object, min_id: object) -> None:
        check_choice("mode", mode, get_args(Mode))
        check_int64("min_id", min_id)


class SparseEmbedding(BaseOp):
    """The table's row for each id, or zeros for an id outside the table."""

    name = "sparse_embedding"
    arrays = {"table": "[V, D]", "ids": Integers("[...]", indexes="V")}
    results = "[..., D]"
    usual_sizes = {"V": 100_000, "D": 64, "...": (1024, 30)}
    covers_geometry = True

    def reference(self, table: Array, ids: Array) -> Array:
        return _look_up(table, ids)

    def bound(self, expected: Array, precision: Precision, table: Array, ids: Array) -> Array:
        return precision.flushed(np.abs(expected))

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._embedding import lookup_cases

        return lookup_cases.cases(target, dtype)


class Pooling(_Pooling):
    """The mean or sum of each bag's slots whose id is min_id or more."""

    name = "pooling"
    arrays = {"values": "[..., K, D]", "ids": Integers("[..., K]", padding=0, or_bool=True)}
    results = "[..., D]"
    usual_sizes = {"...": 1024, "K": 30, "D": 64}

    def reference(self, values: Array, ids: Array, *, mode: str = "mean", min_id: int = 1) -> Array:
        return _pool(values, ids, mode, min_id)

    def bound(
        self, expected: Array, precision: Precision, values: Array, ids: Array, **attrs: Any
    ) -> Array:
        return _pool_bound(expected, precision, values, ids, **attrs)

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._embedding import bag_cases

        return bag_cases.pooling_cases(target, dtype)


class EmbeddingPooling(_Pooling):
    """pooling of sparse_embedding, without the array between them."""

    name = "embedding_pooling"
    arrays = {"table": "[V, D]", "ids": Integers("[..., K]", indexes="V", padding=0)}
    results = "[..., D]"
    usual_sizes = {"V": 100_000, "D": 64, "...": 1024, "K": 30}

    def reference(self, table: Array, ids: Array, *, mode: str = "mean", min_id: int = 1) -> Array:
        return _pool(_look_up(table, ids), ids, mode, min_id)

    def bound(
        self, expected: Array, precision: Precision, table: Array, ids: Array, **attrs: Any
    ) -> Array:
        return _pool_bound(expected, precision, _look_up(table, ids), ids, **attrs)

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._embedding import bag_cases

        return bag_cases.embedding_pooling_cases(target, dtype)


def sparse_embedding(
    table: ArrayLike,
    ids: ArrayLike,
    *,
    target: TargetLike | None = None,
    out: ArrayLike | None = None,
) -> ArrayLike:
    """Negative ids and ids past the table give zeros, not an error; id 0 is an ordinary row.

    For a table of shape `[V, D]`, the result has shape `[*ids.shape, D]`.
    """
    return call("hwabs.sparse_embedding", (table, ids), (), target, out)


def pooling(
    values: ArrayLike,
    ids: ArrayLike,
    *,
    mode: Mode = "mean",
    min_id: int = 1,
    target: TargetLike | None = None,
    out: ArrayLike | None = None,
) -> ArrayLike:
    """Id 0 is padding unless `min_id=0`, and a bag of nothing but padding gives zeros.

    The mean or sum over the slots with `id >= min_id`, for values `[..., K, D]` and ids
    `[..., K]`. Other slots have no effect, even as NaN. An attention mask serves as ids.
    """
    return call("hwabs.pooling", (values, ids), (mode, min_id), target, out)


def embedding_pooling(
    table: ArrayLike,
    ids: ArrayLike,
    *,
    mode: Mode = "mean",
    min_id: int = 1,
    target: TargetLike | None = None,
    out: ArrayLike | None = None,
) -> ArrayLike:
    """Id 0 is padding unless `min_id=0`; an id past the table counts, and adds zeros.

    `pooling(sparse_embedding(table, ids), ids)` without the array between them, for a table
    `[V, D]` and ids `[..., K]`.
    """
    return call("hwabs.embedding_pooling", (table, ids), (mode, min_id), target, out)
