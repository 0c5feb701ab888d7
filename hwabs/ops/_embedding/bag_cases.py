"""Cases for pooling and embedding_pooling. The second also gets the first's, through a table."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from attrs import evolve
from numpy.random import Generator

from hwabs._schema import sizes
from hwabs._schema.case import Arrays, Case
from hwabs._schema.precision import Precision
from hwabs._schema.sizes import RowKind, lazy, standard, thorough
from hwabs.dtypes import INTEGERS
from hwabs.ops._embedding import lookup_cases as lookups
from hwabs.ops._embedding.lookup_cases import Dtype
from hwabs.protocols import Array, Target
from hwabs.text import size_text

SUM = {"mode": "sum"}

# Which slots of a bag count.
_MASKS: Sequence[RowKind] = (
    lambda rng, shape: (rng.random(shape) < 0.6) | (np.arange(shape[1]) == shape[1] - 1),
    lambda rng, shape: True,
    lambda rng, shape: False,
    lambda rng, shape: np.arange(shape[1]) == shape[1] - 1,
    lambda rng, shape: np.arange(shape[1]) <= rng.integers(0, shape[1], (shape[0], 1)),
)


def _bags(rng: Generator, dtype: Dtype, shape: Sequence[int], hard: bool = True) -> Arrays:
    """Hard bags may be empty, differ in magnitude, and hold NaN where they are padded."""
    *batch, slots, _ = shape
    kept = sizes.interleaved(rng, shape[:-1], _MASKS if hard else _MASKS[:2]).astype(bool)
    # Sums stay far inside float16's range, however long the bag.
    values = (rng.normal(size=shape) + 0.5) * min(1, 300 / max(slots, 1))
    if hard:
        values *= 2.0 ** rng.integers(-6, 5, (*batch, 1, 1))
        values[..., -1:, :] *= max(1, slots / 16)
        values[..., 0][~kept] = np.nan
    return values.astype(dtype), np.where(kept, rng.integers(1, 50, kept.shape), 0)


def _stalling(rng: Generator, dtype: Dtype, slots: int) -> Arrays:
    """One large value, and many that are each too small to move a 16-bit sum that holds it.

    In the third bag they sit at the powers of two, so that a tree meets them one by one too.
    """
    values = np.full((4, slots, 8), 0.9 * max(Precision.of(dtype).rounding, 2.0**-11))
    values[2, np.bitwise_count(np.arange(slots)) > 1] = 0
    values[0, 0] = values[1, -1] = values[2, 0] = 1
    values[3] = rng.uniform(0.5, 1, values[3].shape) / 64
    return (64 * values).astype(dtype), np.ones((4, slots), np.int64)


def _magnitudes(rng: Generator, dtype: Dtype) -> Arrays:
    """Small bags after large ones, which a sum that runs across bags cannot resolve."""
    large, small = (4000, 1e-3) if dtype == np.float16 else (1e30, 1e-30)
    scales = np.array([large, 1, small, 1000, 1e-2, Precision.of(dtype).smallest_normal])
    values = rng.uniform(0.1, 1, (6, 8, 16)) * scales[:, None, None]
    return values.astype(dtype), np.ones((6, 8), np.int64)


def _near_largest(rng: Generator, dtype: Dtype) -> Arrays:
    return rng.uniform(3e4, 6e4, (2, 8, 16)).astype(dtype), np.ones((2, 8), np.int64)


def _special(rng: Generator, dtype: Dtype, counted: bool) -> Arrays:
    values, ids = rng.normal(size=(6, 6, 16)), np.ones((6, 6), np.int64)
    values[0, 0], values[2, -1, ::2], values[4, 1, :8], values[4, 2, 4:] = (
        np.nan,
        np.inf,
        np.inf,
        -np.inf,
    )
    if not counted:
        ids[~np.isfinite(values).all(axis=-1)] = 0
    return values.astype(dtype), ids


def _random(rng: Generator, dtype: Dtype) -> Arrays:
    return _bags(rng, dtype, [sizes.random_size(rng, largest) for largest in (20, 60, 100)])


def _edge_bags(rng: Generator, id_type: str) -> Array:
    """Each edge id in a bag of its own, between an id that counts and padding."""
    edges = rng.permutation(lookups.edge_ids(id_type, 300))
    return np.stack([np.full_like(edges, 5), edges, np.zeros_like(edges), edges], axis=-1)


def _id_cases(with_ids: Callable[[Generator, Array], Arrays]) -> Iterator[Case]:
    def edges(rng: Generator, id_type: str) -> Arrays:
        return with_ids(rng, _edge_bags(rng, id_type))

    def near(rng: Generator, min_id: int) -> Arrays:
        ids = min_id + rng.integers(-2, 3, (8, 6))
        ids[::2, 3] = max(min_id, 7)  # a row of the table, to show how many negative ids counted
        return with_ids(rng, ids)

    def long_bags(rng: Generator) -> Arrays:
        return with_ids(rng, rng.integers(-2, 8, (3, 1100)))

    for id_type in INTEGERS:
        yield lookups.id_type_case(f"ids-{id_type}", id_type, lazy(edges, id_type))
        attrs = {"min_id": -2, **SUM}
        yield standard(f"ids-{id_type}-sum", lazy(edges, id_type), attrs, once=True)
    for min_id in (0, 5):
        yield standard(f"min-id-{min_id}-long", long_bags, {"min_id": min_id})
    yield Case("min-id-0", lazy(near, 0), {"min_id": 0}, ordinary=True)
    yield standard("min-id-0-sum", lazy(near, 0), {"min_id": 0, **SUM})
    for name, min_id in {"negative": -3, "5": 5, "2pow24": 2**24 + 1, "2pow53": 2**53 + 1}.items():
        yield standard(f"min-id-{name}", lazy(near, min_id), {"min_id": min_id})
    yield standard("min-id-past-uint8", lazy(edges, "uint8"), {"min_id": 258}, once=True)
    yield standard("min-id-below-uint64", lazy(edges, "uint64"), {"min_id": -1}, once=True)


def _shared_cases(target: Target, dtype: Dtype) -> Iterator[Case]:
    for shape in ((4, 8, 16), (7, 30, 32), (2, 3, 12, 64), (8, 16, 128)):
        yield Case(f"plain-{size_text(shape)}", lazy(_bags, dtype, shape, False), ordinary=True)
    yield Case("sum", lazy(_bags, dtype, (6, 12, 16)), SUM, ordinary=True)
    for slots, level in sizes.sizes([64], [1024, 4100], [32_768]):
        yield Case(f"stalling-{slots}", lazy(_stalling, dtype, slots), level=level)
    yield standard("stalling-sum", lazy(_stalling, dtype, 512), SUM)
    yield Case("magnitudes", lazy(_magnitudes, dtype))
    yield standard("sum-past-half", lazy(_near_largest, dtype), SUM)
    yield thorough("mean-of-sum-past-half", lazy(_near_largest, dtype))
    yield Case("nan-in-padding", lazy(_special, dtype, False))
    yield Case("nan-and-inf", lazy(_special, dtype, True))
    yield standard("nan-and-inf-sum", lazy(_special, dtype, True), SUM)
    yield from _shapes(target, dtype)
    yield from sizes.random_cases(lazy(_random, dtype))


def _in_each_mode(
    name: str, build: Callable[[Generator], Arrays], level: str = "standard"
) -> Iterator[Case]:
    yield Case(name, build, level=level)
    yield Case(f"{name}-sum", build, SUM, level=level)


def _shapes(target: Target, dtype: Dtype) -> Iterator[Case]:
    yield Case("empty", lazy(_bags, dtype, (0, 3, 16)))
    yield Case("slots-0", lazy(_bags, dtype, (2, 0, 16)))
    yield Case("one-bag", lazy(_bags, dtype, (8, 16)))
    yield standard("cube", lazy(_bags, dtype, (8, 8, 8)))
    yield standard("rank-5", lazy(_bags, dtype, (2, 1, 3, 4, 8)), SUM)
    yield standard("rank-6", lazy(_bags, dtype, (2, 3, 2, 1, 4, 8)))
    yield standard("many-bags", lazy(_bags, dtype, (sizes.MANY_ROWS, 2, 2)), once=True)
    for bags, width in sizes.ragged(target, lambda width: 3 * width):
        yield from _in_each_mode(f"ragged-{bags}x3x{width}", lazy(_bags, dtype, (bags, 3, width)))
    for bags, level in sizes.affordable(sizes.row_counts(target), lambda bags: 24 * bags):
        yield Case(f"bags-{bags}", lazy(_bags, dtype, (bags, 3, 8)), level=level)
    fits = target.ub_size // dtype.itemsize
    longest = sizes.sizes([], [300, 1025, 33_000], [70_000])
    for slots, level in sizes.merged([*sizes.lengths(target), *longest]):
        shape = (sizes.rows_within(8000, slots, 5), slots, 8 if slots < 2000 else 1)
        yield Case(
            f"slots-{slots}", lazy(_bags, dtype, shape), SUM if slots % 4 == 3 else {}, level=level
        )
    widest = sizes.sizes([fits + 1], [1025, fits // 4 + 1], [fits, 4099])
    for width, level in sizes.affordable(
        sizes.merged(sizes.lengths(target) + widest), lambda w: 2 * w
    ):
        shape = (sizes.rows_within(8000, width, 5), 5 if width < 5000 else 2, width)
        yield Case(f"width-{width}", lazy(_bags, dtype, shape), level=level)
    summed = sizes.sizes([], [1027, fits + 2, 2 * fits + 3])
    for width, level in sizes.affordable(summed, lambda width: 4 * width):
        yield Case(f"width-{width}-sum", lazy(_bags, dtype, (1, 2, width)), SUM, level=level)
    # A bag, and then a batch, too large for local memory.
    for slots, level in sizes.affordable(sizes.sizes([fits // 64 + 1]), lambda slots: 64 * slots):
        yield from _in_each_mode(f"bag-{slots}x64", lazy(_bags, dtype, (1, slots, 64)), level)
    for bags, level in sizes.sizes([], [210], [2050]):
        yield Case(f"batch-{bags}x20x32", lazy(_bags, dtype, (bags, 20, 32)), level=level)


def pooling_cases(target: Target, dtype: Dtype) -> Iterator[Case]:
    def with_ids(rng: Generator, ids: Array) -> Arrays:
        return rng.normal(size=(*ids.shape, 8)).astype(dtype), ids

    def mask(rng: Generator, shape: tuple[int, int], share: float) -> Arrays:
        return with_ids(rng, rng.random(shape) < share)

    yield from _shared_cases(target, dtype)
    yield from _id_cases(with_ids)
    yield Case("bool-mask", lazy(mask, (6, 8), 0.5))
    yield standard("bool-mask-long", lazy(mask, (2, 400), 0.9))
    yield standard("bool-mask-min-id-0", lazy(mask, (6, 8), 0.5), {"min_id": 0})
    yield standard("bool-mask-min-id-2", lazy(mask, (6, 8), 0.5), {"min_id": 2})


def _through_table(rng: Generator, pooling_inputs: Any) -> Arrays:
    """Each slot's values become a row of a table, whose padding row is NaN."""
    values, ids = pooling_inputs(rng)
    rows = rng.permutation(ids.size) + 1
    table = np.full((ids.size + 1, values.shape[-1]), np.nan, values.dtype)
    table[rows] = values.reshape(ids.size, values.shape[-1])
    return table, np.where(ids > 0, rows.reshape(ids.shape), 0)


def embedding_pooling_cases(target: Target, dtype: Dtype) -> Iterator[Case]:
    def with_ids(rng: Generator, ids: Array) -> Arrays:
        return rng.normal(size=(300, 16)).astype(dtype), ids

    def long_table(rng: Generator, id_type: str) -> Arrays:
        ids = lookups.edge_ids(id_type, 70_000)[:, None]
        return rng.normal(size=(70_000, 2)).astype(dtype), ids

    def stray(rng: Generator, rows: int, shape: tuple[int, int]) -> Arrays:
        """Repeated ids, and ids outside a table whose first and last rows must not leak."""
        table = rng.normal(size=(rows, 16))
        table[:1], table[-1:, 0] = np.nan, np.inf
        ids = rng.integers(-3, rows + 4, shape)
        return table.astype(dtype), np.where(ids == rows - 1, rows, ids)

    for case in _shared_cases(target, dtype):
        yield evolve(case, arrays=lazy(_through_table, case.arrays))
    yield from _id_cases(with_ids)
    yield Case("past-the-table", lazy(stray, 8, (12, 6)))
    yield standard("past-the-table-long", lazy(stray, 40, (5, 300)), SUM)
    for id_type in lookups.LONG_TABLE_IDS:
        name, build = f"ids-{id_type}-table-70000", lazy(long_table, id_type)
        yield standard(name, build, {"min_id": -2}, once=id_type != "int32")
    yield thorough("table-0", lazy(stray, 0, (3, 4)))
    yield lookups.tall_table_case(dtype)
