"""Cases for sparse_embedding, and the tables and ids that embedding_pooling shares with it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from hwabs._schema import sizes
from hwabs._schema.case import Arrays, Case
from hwabs._schema.sizes import lazy, standard, thorough
from hwabs.dtypes import INTEGERS, finfo
from hwabs.protocols import Array, Target
from hwabs.text import size_text

Dtype = np.dtype[Any]

# A 16-bit id read with the wrong sign shows only in a table that has a row for either reading.
LONG_TABLE_IDS = ("int16", "uint16", "int32")


def edge_ids(id_type: str, rows: int) -> Array:
    """Ids at the ends of the table and of the type, and ids that a narrower type would wrap."""
    limits = np.iinfo(id_type)
    near = [0, 1, 2, 100, 127, 128, 255, 257, 2049, 32769, 65537, *sizes.around(rows)]
    wrapping = [sign * 2**bits + 3 for bits in (8, 16, 31, 32, 53, 62, 63) for sign in (1, -1)]
    ids = [*near, -1, -2, -rows, *wrapping, limits.min, limits.max - 1, limits.max]
    return np.array([i for i in ids if limits.min <= i <= limits.max], id_type)


def _tall_table(rng: Generator, dtype: Dtype) -> Arrays:
    """Rows past 2**24, where float32 can no longer tell neighbouring ids apart."""
    table = np.zeros((2**24 + 4, 1), dtype)
    table[-8:, 0] = rng.permutation(8) + 1
    return table, np.arange(len(table) - 6, len(table) + 2).reshape(4, 2)


def tall_table_case(dtype: Dtype) -> Case:
    return standard("table-past-2pow24", lazy(_tall_table, dtype), once=True)


def id_type_case(name: str, id_type: str, build: Callable[[Generator], Arrays]) -> Case:
    """A compiled kernel may be built anew for each pair of types, so rare ones run once."""
    level = "quick" if id_type in ("int32", "int64", "uint64") else "standard"
    return Case(name, build, level=level, once=id_type not in ("int32", "int64"))


def _lookup(
    rng: Generator,
    dtype: Dtype,
    shape: Sequence[int],
    width: int,
    rows: int = 50,
    stray: bool = True,
) -> Arrays:
    ids = rng.integers(-2, rows + 2, shape) if stray else rng.integers(0, rows, shape)
    ids.reshape(-1)[-1:] = rows - 1
    return rng.normal(size=(rows, width)).astype(dtype), ids


def _typed(rng: Generator, dtype: Dtype, id_type: str, rows: int, width: int) -> Arrays:
    return rng.normal(size=(rows, width)).astype(dtype), rng.permutation(edge_ids(id_type, rows))


def _special(rng: Generator, dtype: Dtype, ids: Sequence[int]) -> Arrays:
    """Rows 0, 3 and 7 hold NaN and infinities, and rows 4 and 5 the ends of the dtype's range."""
    table, limits = rng.normal(size=(8, 16)).astype(dtype), finfo(dtype)
    table[0], table[3, ::2], table[7] = np.nan, np.inf, -np.inf
    table[4, :2], table[5, :2] = [limits.max, limits.min], [limits.smallest_normal, -0.0]
    return table, np.array(ids)


def _random(rng: Generator, dtype: Dtype) -> Arrays:
    shape = (sizes.random_size(rng, 20), sizes.random_size(rng, 20))
    return _lookup(rng, dtype, shape, sizes.random_size(rng, 200), sizes.random_size(rng, 300))


def cases(target: Target, dtype: Dtype) -> Iterator[Case]:
    for *shape, width in ((8, 16), (4, 6, 32), (3, 10, 64), (16, 128)):
        plain = lazy(_lookup, dtype, shape, width, stray=False)
        yield Case(f"plain-{size_text((*shape, width))}", plain, ordinary=True)
    for id_type in INTEGERS:
        for name, rows, width in ((f"ids-{id_type}", 300, 16), (f"ids-{id_type}-table-5", 5, 8)):
            yield id_type_case(name, id_type, lazy(_typed, dtype, id_type, rows, width))
    for id_type in LONG_TABLE_IDS:
        long_table = lazy(_typed, dtype, id_type, 70_000, 2)
        yield standard(f"ids-{id_type}-table-70000", long_table, once=id_type != "int32")
    yield tall_table_case(dtype)
    yield Case("nan-not-selected", lazy(_special, dtype, [1, 2, -1, 6, 8, 99, 1, -8]))
    yield Case("special-values", lazy(_special, dtype, [0, 1, 3, 4, 5, 7, 7, 2]))
    yield standard("all-outside", lazy(_special, dtype, [-1, 8, 9, -9]))
    yield from _shapes(target, dtype)
    yield from sizes.random_cases(lazy(_random, dtype))


def _shapes(target: Target, dtype: Dtype) -> Iterator[Case]:
    yield Case("empty", lazy(_lookup, dtype, (0, 3), 16))
    yield standard("rank-0", lazy(_lookup, dtype, (), 16))
    yield standard("rank-3", lazy(_lookup, dtype, (2, 3, 4), 16))
    yield standard("rank-4", lazy(_lookup, dtype, (2, 3, 2, 4), 16))
    yield standard("rank-5", lazy(_lookup, dtype, (2, 3, 2, 1, 4), 16))
    yield standard("many-ids", lazy(_lookup, dtype, (sizes.MANY_ROWS,), 2), once=True)
    for count, width in sizes.ragged(target, lambda width: width):
        yield standard(f"ragged-{count}x{width}", lazy(_lookup, dtype, (count,), width))
    yield standard("table-1", lazy(_lookup, dtype, (12,), 16, rows=1))
    yield thorough("table-0", lazy(_lookup, dtype, (4,), 16, rows=0))
    for count, level in sizes.affordable(sizes.row_counts(target), lambda count: 8 * count):
        yield Case(f"count-{count}", lazy(_lookup, dtype, (count,), 8), level=level)
    memory = sizes.capacities(target, dtype)
    widths = sizes.merged([*sizes.lengths(target), *sizes.sizes([], [1025, 4099]), *memory])
    for width, level in sizes.affordable(widths, lambda width: 2 * width):
        count = sizes.rows_within(20_000, width, 9)
        lookup = lazy(_lookup, dtype, (count,), width, rows=count + 1)
        yield Case(f"width-{width}", lookup, level=level)
    # A table, and then a result, too large for local memory.
    large = sizes.sizes([], [target.ub_size // dtype.itemsize // 64 + 2, 2100], [40_000])
    for rows, level in sizes.affordable(large, lambda rows: 64 * rows):
        yield Case(f"batch-{rows}x64", lazy(_lookup, dtype, (rows,), 64, rows=rows), level=level)
