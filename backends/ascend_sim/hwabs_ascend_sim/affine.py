"""The integers of a program, which may depend on the core and on loop counters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

PerCore: TypeAlias = int | NDArray[Any]
"""One integer for all the cores, or an array with one for each."""


def per_core(values: Sequence[int]) -> PerCore:
    """A figure from the tiling. It stays a Python integer, so no size can wrap."""
    return values[0] if len(set(values)) == 1 else np.array(values, dtype=object)


def each_core(value: PerCore, cores: int) -> list[int]:
    return list(value.tolist()) if isinstance(value, np.ndarray) else [value] * cores


def on_core(value: PerCore, core: int) -> int:
    return int(value[core]) if isinstance(value, np.ndarray) else value


def largest(value: PerCore) -> int:
    return max(each_core(value, 1))


def at_most(value: PerCore, limit: int) -> PerCore:
    return per_core([min(each, limit) for each in each_core(value, 1)])


@attrs.frozen(eq=False)
class Affine:
    """`start`, plus each enclosing loop's counter times a step. Loops go by their depth."""

    start: PerCore
    steps: Mapping[int, int]

    __array_ufunc__ = None  # makes NumPy leave `array + affine` to this class

    def __add__(self, other: Index) -> Affine:
        if not isinstance(other, Affine):
            return Affine(self.start + other, self.steps)
        steps = {
            depth: step
            for depth in self.steps.keys() | other.steps.keys()
            if (step := self.steps.get(depth, 0) + other.steps.get(depth, 0))
        }
        return Affine(self.start + other.start, steps)

    def __mul__(self, factor: int) -> Affine:
        return Affine(self.start * factor, {d: step * factor for d, step in self.steps.items()})

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Index) -> Affine:
        return self + other * -1

    def __rsub__(self, other: PerCore) -> Affine:
        return self * -1 + other

    def __floordiv__(self, divisor: int) -> Affine:
        if any(step % divisor for step in self.steps.values()):
            raise ValueError(f"steps {self.steps} are not all multiples of {divisor}")
        return Affine(self.start // divisor, {d: step // divisor for d, step in self.steps.items()})


Index: TypeAlias = PerCore | Affine


def as_affine(index: Index) -> Affine:
    return index if isinstance(index, Affine) else Affine(index, {})
