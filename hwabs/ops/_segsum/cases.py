"""Cases for segsum."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import frozen
from numpy.random import Generator

from hwabs._schema import sizes
from hwabs._schema.case import Arrays, Case
from hwabs._schema.precision import Precision
from hwabs._schema.sizes import RowKind, lazy, standard, thorough
from hwabs.protocols import Array, Target
from hwabs.text import size_text

Shape = tuple[int, int]


def _decay(rng: Generator, shape: Shape) -> Array:
    return -rng.exponential(0.3, shape)


def _gentle(rng: Generator, shape: Shape) -> Array:
    """Small steps and a few large ones, so that the longest segments are still far from zero."""
    large = rng.random(shape) < 6 / shape[1]
    return np.where(large, rng.normal(size=shape), -rng.exponential(1 / shape[1], shape))


def _mixed_signs(rng: Generator, shape: Shape) -> Array:
    return rng.normal(size=shape) / 2


def _cliff(depth: float) -> RowKind:
    """One deep step, which a prefix sum carries into every later segment."""

    def rows(rng: Generator, shape: Shape) -> Array:
        x = -rng.uniform(0, 2 / shape[1], shape)
        x[:, min(1, shape[1] - 1)] = -depth
        return x

    return rows


def _steady(rng: Generator, shape: Shape) -> Array:
    """One tiny step throughout: a running product rounds the same way each time."""
    return -rng.uniform(1e-6, 1e-4, (shape[0], 1))


def _dip(rng: Generator, shape: Shape) -> Array:
    """Down past the smallest float32 and up again."""
    x = _gentle(rng, shape)
    x[:, shape[1] // 4 :][:, :2], x[:, shape[1] // 2 :][:, :2] = -60, 60
    return x


def _special(rng: Generator, shape: Shape) -> Array:
    """x[0] belongs to no segment, and -inf starts a new sequence."""
    x, middle = _gentle(rng, shape), shape[1] // 2
    x[0, 0], x[1, 0], x[2, middle], x[3, middle], x[4, -1] = np.nan, np.inf, -np.inf, np.nan, np.inf
    x[6, [2, middle]] = np.inf, -np.inf
    return x


@frozen
class _Inputs:
    dtype: np.dtype[Any]

    @property
    def deepest(self) -> float:
        """Enough to swamp a float32 sum, where the dtype holds it, but not a float64 one."""
        return 60_000 if self.dtype == np.float16 else 1e7

    def stalling(self, rng: Generator, shape: Shape) -> Array:
        """Steps too small to move a 16-bit sum that has met the large one, from either end."""
        x = np.full(shape, -0.9 * max(Precision.of(self.dtype).rounding, 2.0**-11))
        x[0::2, min(1, shape[1] - 1)], x[1::2, -1] = -1, -1
        return x

    def rows(self, rng: Generator, shape: Sequence[int], *kinds: RowKind) -> Arrays:
        kinds = kinds or (_gentle, _cliff(self.deepest), self.stalling, _mixed_signs, _decay)
        return (sizes.interleaved(rng, shape, kinds).astype(self.dtype),)

    def random(self, rng: Generator) -> Arrays:
        length = sizes.random_size(rng, 150)
        return self.rows(rng, (sizes.random_size(rng, 30_000 // (length + 10) ** 2), length))


def cases(target: Target, dtype: np.dtype[Any]) -> Iterator[Case]:
    make = _Inputs(dtype)
    for shape in ((2, 3, 8), (1, 2, 16), (2, 1, 32), (2, 2, 64)):
        yield Case(f"plain-{size_text(shape)}", lazy(make.rows, shape, _decay), ordinary=True)
    yield from _values(make)
    yield from _shapes(make, target)
    yield from sizes.random_cases(make.random)


def _values(make: _Inputs) -> Iterator[Case]:
    cliffs = [_cliff(depth) for depth in (100, 3000, make.deepest)]
    yield Case("cliff", lazy(make.rows, (1, 3, 32), *cliffs))
    if make.dtype != np.float16:
        yield thorough("cliff-1e30", lazy(make.rows, (1, 2, 16), _cliff(1e30)))
    yield Case("stalling", lazy(make.rows, (1, 2, 64), make.stalling))
    yield standard("steady", lazy(make.rows, (1, 4, 128), _steady))
    yield standard("dip", lazy(make.rows, (1, 2, 48), _dip))
    for name, step in {"zeros": 0, "steep": -100, "underflow": -2.9, "overflow": 2.9}.items():
        yield standard(name, lazy(make.rows, (1, 1, 64), lambda rng, shape, step=step: step))
    yield Case("nan-and-inf-16", lazy(make.rows, (2, 4, 16), _special))
    yield standard("nan-and-inf-70", lazy(make.rows, (2, 4, 70), _special))


def _shapes(make: _Inputs, target: Target) -> Iterator[Case]:
    yield Case("empty", lazy(make.rows, (0, 3, 8)))
    yield standard("length-0", lazy(make.rows, (2, 0)))
    yield Case("rank-1", lazy(make.rows, (16,)))
    yield standard("rank-2", lazy(make.rows, (8, 8)))
    yield standard("rank-4", lazy(make.rows, (2, 1, 3, 8)))
    yield standard("rank-5", lazy(make.rows, (2, 3, 2, 1, 8)))
    yield standard("many-rows", lazy(make.rows, (1, sizes.MANY_ROWS, 2)), once=True)
    for ragged in sizes.ragged(target, lambda length: 2 * length**2):
        yield standard(f"ragged-{size_text(ragged)}", lazy(make.rows, (1, *ragged)))
    for rows, level in sizes.affordable(sizes.row_counts(target), lambda rows: 64 * rows):
        yield Case(f"rows-{rows}", lazy(make.rows, (1, rows, 4 if rows > 64 else 8)), level=level)
    # Local memory may be too small for a whole result, or even for one of its rows.
    memory = sizes.capacities(target, make.dtype)
    squares = [sizes.Size(math.isqrt(count - 1) + 1, level) for count, level in memory]
    row = sizes.sizes([], [target.ub_size // make.dtype.itemsize + 1])
    lengths = sizes.merged([*sizes.lengths(target), *squares, *row])
    for length, level in sizes.affordable(lengths, lambda length: length**2):
        shape = (
            1,
            sizes.rows_within(max(50_000, min(2 * length**2, 140_000)), length**2, 5),
            length,
        )
        yield Case(f"length-{length}", lazy(make.rows, shape), level=level)
    yield standard("past-1024", lazy(make.rows, (1, 1, 1032)), once=True)
    fits = target.ub_size // make.dtype.itemsize // 24**2 + 2
    batches = sizes.sizes([], [fits, 150], [target.tiles * fits + 1])
    for rows, level in sizes.affordable(batches, lambda rows: 2 * rows * 24**2):
        yield Case(f"batch-{rows}x24", lazy(make.rows, (1, rows, 24)), level=level)
