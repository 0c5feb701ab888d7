"""What the op suite runs: a few fixed sizes, and sizes drawn from a seed for each kind of work."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from hwabs.dtypes import as_dtype
from hwabs.text import size_text

NORMS = ("layer_norm", "norm_ce", "normalize")
BAGS = ("pooling", "sparse_embedding", "embedding_pooling")
OPS = (*NORMS, "segsum", *BAGS)
DTYPES = ("float32", "float16", "bfloat16", "float64")
SIZES = {"small": 256 << 10, "medium": 16 << 20, "large": math.inf}  # the most bytes in each

# The range of each step of a segsum. Fast decays reach the subnormals within a few dozen steps.
_STEPS = {"slow": (-0.02, 0.0), "fast": (-6.0, -1.0), "mixed": (-0.1, 0.1)}

Array = NDArray[Any]


@attrs.frozen
class Case:
    """`shape` is rows x width, sequences x length, or bags x slots x width."""

    op: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    kind: str = "fixed"
    decay: Literal["slow", "fast", "mixed"] = "slow"
    table_rows: int = 100_000
    skewed_ids: bool = False
    scattered_padding: bool = False
    id_dtype: str = "int64"

    def __str__(self) -> str:
        return f"{self.call} {self.dtype} {self.kind}"

    @property
    def call(self) -> str:
        return f"{self.op} {size_text(self.shape)}"

    @property
    def size(self) -> str:
        elements = math.prod(self.shape) * (self.shape[-1] if self.op == "segsum" else 1)
        nbytes = elements * as_dtype(self.dtype).itemsize
        return next(name for name, most in SIZES.items() if nbytes <= most)

    def arrays(self) -> tuple[Array, ...]:
        rng = np.random.default_rng(self.shape)
        if self.op in NORMS:
            return self._norm_arrays(rng)
        if self.op == "segsum":
            return (rng.uniform(*_STEPS[self.decay], self.shape).astype(as_dtype(self.dtype)),)
        looked_up = self.shape if self.op == "pooling" else (self.table_rows, self.shape[-1])
        return self._floats(rng, looked_up), self._ids(rng)

    def _floats(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        values = rng.random(shape, np.float32)
        values -= 0.4
        return values.astype(as_dtype(self.dtype), copy=False)

    def _norm_arrays(self, rng: np.random.Generator) -> tuple[Array, ...]:
        x = self._floats(rng, self.shape)
        scale, bias = (self._floats(rng, self.shape[-1:]) for _ in range(2))
        if self.op != "normalize":
            return x, scale, bias
        wide = np.float64 if self.dtype == "float64" else np.float32
        mean, variance = rng.uniform(0.05, 0.15, (2, *self.shape[:-1])).astype(wide)
        return x, mean, variance, scale, bias

    def _ids(self, rng: np.random.Generator) -> Array:
        """About half are padding: 0 for the pooling ops, and -1, which gives zeros, otherwise."""
        bags, slots, _ = self.shape
        if self.skewed_ids:
            ranks = rng.zipf(1.2, (bags, slots)) % (self.table_rows - 1)
            ids = 1 + rng.permutation(self.table_rows - 1)[ranks]
        else:
            ids = rng.integers(1, self.table_rows, (bags, slots))
        if self.scattered_padding:
            filled = rng.random((bags, slots)) < 0.5
        else:
            filled = np.arange(slots) < rng.integers(0, slots + 1, (bags, 1))
        filled[0, 0] = True
        padding = -1 if self.op == "sparse_embedding" else 0
        return np.where(filled, ids, padding).astype(self.id_dtype)


FIXED = (
    Case("layer_norm", (1, 768)),
    Case("layer_norm", (128, 768)),
    Case("layer_norm", (4096, 768)),
    Case("layer_norm", (4096, 768), "float16"),
    Case("layer_norm", (8192, 4096)),
    Case("segsum", (24, 64)),
    Case("segsum", (48, 256)),
    Case("pooling", (128, 30, 16)),
    Case("pooling", (4096, 30, 16)),
    Case("pooling", (2048, 100, 64)),
    Case("sparse_embedding", (128, 30, 16)),
    Case("sparse_embedding", (4096, 30, 16)),
    Case("embedding_pooling", (128, 30, 16)),
    Case("embedding_pooling", (2048, 100, 64)),
)


@attrs.frozen
class _Kind:
    """Ranges to draw from: one for each axis after the first, which makes up the `elements`."""

    name: str
    axes: tuple[tuple[int, int], ...]
    elements: tuple[float, float]
    multiple: int = 1  # the last axis is rounded up to a multiple of this
    odd: bool = False
    settings: dict[str, Any] = attrs.Factory(dict)


_ONE = (1, 1)
_NORM_KINDS = (
    _Kind("one-row", ((64, 8192),), _ONE, multiple=8),
    _Kind("few-rows", ((256, 2048),), (8e3, 1e5), multiple=64),
    _Kind("batch", ((256, 8192),), (3e5, 6e6), multiple=64),
    _Kind("narrow", ((3, 32),), (3e4, 2e6)),
    _Kind("odd", ((65, 2000),), (3e4, 4e6), odd=True),
    _Kind("very-wide", ((50_000, 1_000_000),), (1e6, 6e6)),
    _Kind("huge", ((512, 8192),), (3e7, 5e7), multiple=128),
)
_SEGSUM_KINDS = (
    _Kind("one-row", ((16, 128),), _ONE, multiple=8),
    _Kind("short", ((3, 24),), (3e4, 1e6)),
    _Kind("slow-decay", ((64, 256),), (3e5, 6e6), multiple=32),
    _Kind("fast-decay", ((64, 256),), (3e5, 6e6), multiple=32, settings={"decay": "fast"}),
    _Kind("odd-mixed-signs", ((33, 400),), (1e5, 3e6), odd=True, settings={"decay": "mixed"}),
    _Kind("one-long", ((1500, 4096),), _ONE),
    _Kind("huge", ((128, 256),), (2.5e7, 4e7), multiple=128),
)
_BAG_KINDS = (
    _Kind("one-bag", ((8, 200), (16, 256)), _ONE, multiple=8),
    _Kind("short-bags", ((1, 4), (16, 128)), (5e4, 2e6), multiple=16),
    _Kind("long-bags", ((300, 3000), (16, 128)), (1e6, 8e6), multiple=16),
    _Kind("narrow", ((8, 64), (1, 7)), (3e4, 1e6)),
    _Kind("odd", ((8, 64), (9, 200)), (1e5, 4e6), odd=True),
    _Kind("very-wide", ((8, 64), (512, 4096)), (1e6, 8e6), multiple=64),
    _Kind("skewed", ((16, 100), (32, 128)), (5e5, 8e6), multiple=16, settings={"skewed_ids": True}),
    _Kind("huge", ((16, 100), (64, 256)), (3e7, 5e7), multiple=32),
)


def draw_cases(op: str, seed: int, dtypes: tuple[str, ...] = DTYPES, draws: int = 1) -> list[Case]:
    """`draws` cases of each kind of work that `op` has. The dtypes take turns, so each is met."""
    rng = random.Random(f"{op} {seed}")
    kinds = _NORM_KINDS if op in NORMS else _BAG_KINDS if op in BAGS else _SEGSUM_KINDS
    turns: Iterator[str] = itertools.cycle(
        random.Random(f"{seed} {op}").sample(dtypes, len(dtypes))
    )

    def between(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    cases = [_draw(op, kind, next(turns), between) for _ in range(draws) for kind in kinds]
    if op not in BAGS:
        return cases
    return [
        attrs.evolve(
            case,
            table_rows=max(1000, between(1e5, 3e7) // max(case.shape[-1], 16)),
            scattered_padding=rng.random() < 0.5,
            id_dtype=rng.choice(["int64", "int32"]),
        )
        for case in cases
    ]


def _draw(op: str, kind: _Kind, dtype: str, between: Callable[[float, float], int]) -> Case:
    axes = [between(*axis) for axis in kind.axes]
    axes[-1] = math.ceil(axes[-1] / kind.multiple) * kind.multiple | kind.odd
    per_item = math.prod(axes) * (axes[-1] if op == "segsum" else 1)
    items = max(1, between(*kind.elements) // per_item)
    return Case(op, (items, *axes), dtype, kind.name, **kind.settings)
