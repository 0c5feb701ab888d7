"""Cases for layer_norm, norm_ce and normalize."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen
from numpy.random import Generator

from hwabs._schema import sizes
from hwabs._schema.case import Arrays, Case
from hwabs._schema.precision import Precision
from hwabs._schema.sizes import RowKind, lazy, standard, thorough
from hwabs.dtypes import wide_dtype
from hwabs.protocols import Array, Target
from hwabs.text import size_text

Shape = tuple[int, int]


def _normal(rng: Generator, shape: Shape, spread: float = 1.0) -> Array:
    """Each row has a mean and a spread of its own, so that a neighbour's statistics show."""
    column = (shape[0], 1)
    return spread * (rng.normal(size=shape) * rng.uniform(0.5, 2, column) + rng.normal(size=column))


def _ramp(rng: Generator, shape: Shape) -> Array:
    """Pieces of the row differ in their means, and the last value weighs as much as the rest."""
    rows = np.linspace(-1, 5, shape[1]) + rng.normal(size=shape) / 3
    rows[:, -1] += 2 * np.sqrt(shape[1])
    return rows


def _outlier(rng: Generator, shape: Shape) -> Array:
    rows = rng.normal(size=shape) / 8
    rows[np.arange(shape[0]), rng.integers(shape[1] // 2, shape[1], shape[0])] = -100
    return rows


def _constant(rng: Generator, shape: Shape) -> Array:
    return np.resize([0.0, 1234.0, -11 + 2e-6, 0.1], (shape[0], 1))


def _spread(spread: float) -> RowKind:
    return partial(_normal, spread=spread)


def _special(rng: Generator, shape: Shape) -> Array:
    """NaN and infinities at either end of a row, between rows that they must not reach."""
    rows = _normal(rng, shape)
    rows[1, 0], rows[3, -1], rows[5, 0], rows[7, -1] = np.nan, np.nan, np.inf, -np.inf
    rows[9, 1:3] = np.inf, -np.inf
    return rows


def _nan_inside(rng: Generator, shape: Shape) -> Array:
    rows = _normal(rng, shape)
    rows[:, shape[1] // 2] = np.nan
    return rows


@frozen
class _Inputs:
    dtype: np.dtype[Any]
    statistics: bool

    def shift_limit(self, width: int) -> float:
        """The ratio of mean to spread at which a serial sum may be off by a whole spread."""
        return 1 / (Precision.of(self.dtype).unit * (width / 2 + 6))

    def shifted(self, rng: Generator, shape: Shape, share: float = 0.02) -> Array:
        """A mean so far from zero that unstable formulas fail while stable ones hold."""
        shift = min(share * self.shift_limit(shape[1]), 0.25 / Precision.of(self.dtype).rounding)
        signs = rng.choice([-1, 1], (shape[0], 1))
        return rng.normal(shift * signs * rng.uniform(0.7, 1, signs.shape), size=shape)

    def nearly_constant(self, rng: Generator, shape: Shape) -> Array:
        """A few values one step above the rest: as shifted as a 16-bit row can be."""
        ratio = 0.2 * self.shift_limit(shape[1])
        steps = min(1 / Precision.of(self.dtype).rounding, ratio / 2)
        raised = rng.random(shape) < (steps / ratio) ** 2
        raised[:, 0], raised[:, -1] = False, True
        return np.floor(steps * rng.uniform(0.7, 0.99, (shape[0], 1))) + raised

    def rows(
        self,
        rng: Generator,
        shape: Sequence[int],
        *kinds: RowKind,
        weights: tuple[Any, Any] | None = None,
    ) -> Arrays:
        """Rows of the given kinds, or of every kind. `weights` are two dtypes, None to omit."""
        kinds = kinds or (
            *(_ramp, self.shifted, self.nearly_constant, _spread(3e-3)),
            *(_spread(400), _normal, _outlier, _constant),
        )
        x = sizes.interleaved(rng, shape, kinds).astype(self.dtype)
        scale = rng.uniform(0.5, 2, shape[-1]) * rng.choice([-1, 1, 1], shape[-1])
        bias = rng.normal(size=shape[-1]) / 2
        typed = zip((scale, bias), weights or (self.dtype, self.dtype), strict=True)
        return (x, *self._statistics(rng, x), *(t if t is None else w.astype(t) for w, t in typed))

    def _statistics(self, rng: Generator, x: Array) -> Arrays:
        """Near the rows' own, but not so near that a kernel could work them out for itself."""
        if not self.statistics:
            return ()
        finite = np.nan_to_num(x.astype(np.float64), posinf=0, neginf=0)
        mean = finite.mean(axis=-1) + finite.std(axis=-1) * rng.normal(size=x.shape[:-1]) / 3
        variance = finite.var(axis=-1) * rng.uniform(0.5, 2, x.shape[:-1])
        return [np.asarray(value, wide_dtype(self.dtype)) for value in (mean, variance)]

    def literal(self, rng: Generator, row: Sequence[float]) -> Arrays:
        return self.rows(rng, (1, len(row)), lambda rng, shape: row, weights=(None, None))

    def random(self, rng: Generator) -> Arrays:
        width = sizes.random_size(rng, 3000)
        return self.rows(rng, (sizes.random_size(rng, 24_000 // (width + 100)), width))

    def special_weights(self, rng: Generator) -> Arrays:
        *others, scale, bias = self.rows(rng, (4, 32), _normal)
        assert scale is not None
        assert bias is not None
        scale[:5], bias[3:9] = [0, 1000, 1e-3, 1e-3, np.nan], [0, 1, np.inf, -np.inf, np.nan, 3e4]
        return (*others, scale, bias)

    def nearly_default_weights(self, rng: Generator) -> Arrays:
        """Ones and zeros but for one column each, which a glance at the weights would miss."""
        *others, _, _ = self.rows(rng, (4, 96), _normal)
        scale, bias = np.ones(96, self.dtype), np.zeros(96, self.dtype)
        scale[rng.integers(65, 95)], bias[rng.integers(65, 95)] = 2, 1
        return (*others, scale, bias)

    def special_statistics(self, rng: Generator) -> Arrays:
        x, mean, variance, *weights = self.rows(rng, (10, 32), _normal)
        assert mean is not None
        assert variance is not None
        mean[:2], variance[2:9] = [np.nan, np.inf], [-1, 0, np.nan, np.inf, 1, 1e6, 1e-9]
        return (x, mean, variance, *weights)


def cases(target: Target, dtype: np.dtype[Any], *, statistics: bool) -> Iterator[Case]:
    make = _Inputs(dtype, statistics)
    for shape in ((4, 32), (7, 64), (2, 3, 128), (8, 768)):
        yield Case(f"plain-{size_text(shape)}", lazy(make.rows, shape, _normal), ordinary=True)
    yield from _arguments(make)
    yield from _values(make)
    yield from _shapes(make, target)
    yield from _long_rows(make, target)
    yield from sizes.random_cases(make.random)


def _arguments(make: _Inputs) -> Iterator[Case]:
    dtype, wide = make.dtype, np.dtype(np.float32)
    weights = {"no-weights": (None, None), "no-bias": (dtype, None), "no-scale": (None, dtype)}
    if dtype != wide:
        weights["float32-weights"] = (wide, wide)
        weights |= {"float32-scale": (wide, None), "float32-bias": (dtype, wide)}
    for name, dtypes in weights.items():
        level = "quick" if name.endswith("weights") else "standard"
        yield Case(name, lazy(make.rows, (8, 48), weights=dtypes), level=level)
    for eps in (0.0, 1e-12, 1e-7, 1e-3, 0.3):
        # With eps 0 a row of one repeated value is 0 / 0, so here rows have a spread.
        spreads = [_spread(factor * max(eps, 1e-11) ** 0.5) for factor in (0.3, 1, 10)]
        rows = lazy(make.rows, (8, 32), *spreads, _normal)
        level = "quick" if eps in (0, 1e-3) else "standard"
        yield Case(f"eps-{eps:g}", rows, {"eps": eps}, level=level, ordinary=eps == 1e-3)
    zeros = lazy(make.rows, (4, 16), lambda rng, shape: 0.0, _normal)
    yield Case("zeros-eps-1e-12", zeros, {"eps": 1e-12})
    yield thorough("zeros-eps-0", zeros, {"eps": 0.0})


def _values(make: _Inputs) -> Iterator[Case]:
    half = make.dtype == np.float16
    shifted = [partial(make.shifted, share=share) for share in (0.25, 0.02, 0.001)]
    for width in (4, 16, 64, 256, 768, 1056, 2080):
        rows = lazy(make.rows, (12, width), *shifted, make.nearly_constant)
        yield Case(f"shifted-{width}", rows, level="quick" if width == 16 else "standard")
    yield Case("huge", lazy(make.rows, (6, 32), _spread(4000 if half else 1e16), _spread(500)))
    smallest = Precision.of(make.dtype).smallest_normal
    tiny = [_spread(smallest / 8), _spread(smallest * 8), _spread(smallest**0.5)]
    yield standard("tiny", lazy(make.rows, (6, 32), *tiny, weights=(None, None)))
    faint = lazy(make.rows, (6, 32), _spread(1e-4 if half else 1e-15))
    yield standard("tiny-eps-0", faint, {"eps": 0.0})
    yield standard("constant", lazy(make.rows, (4, 256), _constant))
    yield Case("nan-and-inf-37", lazy(make.rows, (11, 37), _special))
    yield standard("nan-and-inf-256", lazy(make.rows, (11, 256), _special))
    yield standard("special-weights", make.special_weights)
    yield standard("nearly-default-weights", make.nearly_default_weights)
    if make.statistics:
        yield Case("special-statistics", make.special_statistics)
    literals = {
        "2000-to-2003": [2000, 2001, 2002, 2003],
        "40000-to-40003": [40000, 40001, 40002, 40003],
        "squares-past-half": [300, -300] * 64,
        "differences-past-half": [60000, 60000, 60000, -60000],
    }
    for name, row in literals.items():
        yield standard(name, lazy(make.literal, row))


def _shapes(make: _Inputs, target: Target) -> Iterator[Case]:
    yield Case("empty", lazy(make.rows, (0, 32)))
    yield Case("rank-1", lazy(make.rows, (32,)))
    yield standard("rank-4", lazy(make.rows, (2, 1, 5, 16)))
    yield standard("rank-5", lazy(make.rows, (2, 3, 2, 1, 16)))
    yield standard("many-rows", lazy(make.rows, (sizes.MANY_ROWS, 4)), once=True)
    for ragged in sizes.ragged(target, lambda width: 2 * width):
        yield standard(f"ragged-{size_text(ragged)}", lazy(make.rows, ragged))
    yield standard("square", lazy(make.rows, (16, 16)))
    for rows, level in sizes.affordable(sizes.row_counts(target), lambda rows: 8 * rows):
        yield Case(f"rows-{rows}", lazy(make.rows, (rows, 8 if rows > 64 else 40)), level=level)
    long = sizes.sizes([1025], [513, 1024, 2049, 4096, 4099, 8195], [16385, 32771, 65539])
    widths = [*sizes.lengths(target), *long, *sizes.capacities(target, make.dtype)]
    for width, level in sizes.affordable(sizes.merged(widths), lambda width: width):
        shape = (sizes.rows_within(max(20_000, min(3 * width, 120_000)), width, 9), width)
        yield Case(f"width-{width}", lazy(make.rows, shape), level=level)
    # Rows that fit in local memory one by one but not together, nor in one tile's share; and
    # rows too long for it, with more than one on a tile.
    fits, tiles = target.ub_size // make.dtype.itemsize, target.tiles
    some = fits // 264 + 2
    batches = {
        264: sizes.sizes([], [some, tiles * some + 1, 300], [4096]),
        fits + 5: sizes.sizes([], [tiles + 1]),
    }
    for width, counts in batches.items():
        for rows, level in sizes.affordable(counts, partial(operator.mul, 4 * width)):
            yield Case(f"batch-{rows}x{width}", lazy(make.rows, (rows, width)), level=level)


def _long_rows(make: _Inputs, target: Target) -> Iterator[Case]:
    """Long rows often have code of their own, which must heed the same arguments and values."""
    widths = sizes.sizes([], [4104, target.ub_size // make.dtype.itemsize + 8])
    wide = np.promote_types(make.dtype, np.float32)
    for width, level in sizes.affordable(widths, lambda width: 6 * width):
        rows = lazy(make.rows, (2, width), _spread(0.1), _nan_inside, weights=(wide, wide))
        yield Case(f"long-{width}-eps-0.3", rows, {"eps": 0.3}, level=level)
