"""What the op suite runs: a few fixed sizes, and sizes drawn from a seed for each kind of work."""

import itertools
import math
from typing import Any

import attrs
import numpy as np

from benchmarks.families import workload_of
from benchmarks.schemas import SCHEMAS, declaration_of
from benchmarks.workload import Array, Draws, Kind, Settings, Shape
from hwabs import ArraySpec
from hwabs._schema.sample_calls import random_arrays, specs_from_axes
from hwabs._schema.shapes import BATCH
from hwabs.dtypes import as_dtype
from hwabs.text import size_text

OPS = tuple(SCHEMAS)
DTYPES = ("float32", "float16", "bfloat16", "float64")
SIZES = {"small": 256 << 10, "medium": 16 << 20, "large": math.inf}  # the most bytes in each


@attrs.frozen
class Case:
    """One call. `shape` has a length for each of the `axes` of the op's workload."""

    op: str
    shape: Shape
    dtype: str = "float32"
    kind: str = "fixed"
    settings: Settings = attrs.Factory(dict)

    def __str__(self) -> str:
        return f"{self.call} {self.dtype} {self.kind}"

    @property
    def call(self) -> str:
        return f"{self.op} {size_text(self.shape or self._specs()[0].shape)}"

    @property
    def elements(self) -> int:
        """How many values the call works on: its steps of arithmetic, or its largest result."""
        declaration, defaults = declaration_of(self.op), SCHEMAS[self.op].defaults
        specs = self._specs()
        omitted = [None] * (len(declaration.arrays) - len(specs))
        results = SCHEMAS[self.op].check((*specs, *omitted), list(defaults.values())).outputs
        return max(declaration.work(declaration.match(specs, defaults)), *(r.size for r in results))

    @property
    def size(self) -> str:
        nbytes = self.elements * as_dtype(self.dtype).itemsize
        return next(name for name, most in SIZES.items() if nbytes <= most)

    def arrays(self) -> tuple[Array, ...]:
        schema, rng = SCHEMAS[self.op], np.random.default_rng(self.shape)
        arrays = dict(zip(schema.arrays, random_arrays(schema, self._specs(), {}), strict=False))
        arrays |= workload_of(self.op).special_values(self.op, arrays, rng, **self.settings)
        return tuple(arrays.values())

    def _specs(self) -> list[ArraySpec]:
        schema, declaration = SCHEMAS[self.op], declaration_of(self.op)
        sizes, dtype = self._sizes(), as_dtype(self.dtype)
        specs = specs_from_axes(schema, sizes, dtype, {})
        if workload_of(self.op).optional_arrays:
            lengths = declaration.match(specs, schema.defaults).lengths
            optional = schema.arrays[schema.required :]
            specs += [declaration.spec_of(n, lengths, dtype, schema.defaults) for n in optional]
        return specs

    def _sizes(self) -> dict[str, Any]:
        """The lengths that this case sets, by the op's names for its axes."""
        workload = workload_of(self.op)
        own_axes = set(declaration_of(self.op).axes(SCHEMAS[self.op].defaults))
        sizes: dict[str, Any] = dict(zip(workload.axes, self.shape, strict=True))
        if batch := tuple(sizes.pop(axis) for axis in workload.batch_axes if axis in sizes):
            sizes[BATCH] = batch
        return sizes | {axis: self.settings[axis] for axis in own_axes & set(self.settings)}


def fixed_cases(op: str) -> list[Case]:
    return [Case(op, shape, dtype) for shape, dtype in workload_of(op).fixed]


def draw_cases(op: str, seed: int, dtypes: tuple[str, ...] = DTYPES, draws: int = 1) -> list[Case]:
    """`draws` cases of each kind of work that `op` has. The dtypes take turns, so each is met."""
    workload, rng = workload_of(op), Draws(f"{op} {seed}")
    turns = itertools.cycle(Draws(f"{seed} {op}").sample(dtypes, len(dtypes)))
    cases = [_draw(op, kind, next(turns), rng) for _ in range(draws) for kind in workload.kinds]
    return [
        attrs.evolve(case, settings={**case.settings, **workload.draw_settings(rng, case.shape)})
        for case in cases
    ]


def _draw(op: str, kind: Kind, dtype: str, rng: Draws) -> Case:
    lengths = {axis: rng.between(*limits) for axis, limits in kind.ranges.items()}
    last = list(lengths)[-1]
    lengths[last] = math.ceil(lengths[last] / kind.multiple) * kind.multiple | kind.odd

    def with_free_axis(length: int) -> Case:
        shape = tuple(lengths.get(axis, length) for axis in workload_of(op).axes)
        return Case(op, shape, dtype, kind.name, kind.settings)

    return with_free_axis(max(1, rng.between(*kind.elements) // with_free_axis(1).elements))
