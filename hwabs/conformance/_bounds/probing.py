"""Estimating the error of a reference that cannot be traced, by running it on other inputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from hwabs._schema.inputs import Arrays
from hwabs._schema.reference import as_tuple, widened
from hwabs.conformance._bounds.arithmetic import Arithmetic
from hwabs.conformance._bounds.bounded import magnitude
from hwabs.dtypes import is_inexact
from hwabs.protocols import Array

_STEPS = 16  # of arithmetic, besides those of sums
_HALF_ROUNDINGS = 2
_FLOAT32_UNIT, _FLOAT64_UNIT = 2.0**-24, 2.0**-53
_LARGEST_NUDGE = 2.0**-7  # past which a result no longer moves in proportion


class Probe:
    def __init__(
        self, op: Any, attributes: Mapping[str, Any], arrays: Arrays, values: Sequence[Array]
    ) -> None:
        self.reference, self.arrays = partial(op.reference, **attributes), arrays
        self.has_integer_results = not all(is_inexact(value.dtype) for value in values)
        self.values = [value if value.dtype.kind == "c" else value * 1.0 for value in values]
        given = {at: array for at, array in enumerate(arrays) if array is not None and array.size}
        self.floats = {at: array for at, array in given.items() if is_inexact(array.dtype)}
        self.integers = [array for array in given.values() if array.dtype.kind in "iu"]
        self.rng = np.random.default_rng(0)
        self._scale = math.prod(max(magnitude(a).max(), 1) for a in self.floats.values())

    def errors(self, by: Arithmetic) -> list[Array]:
        if by.half:
            nudge = _HALF_ROUNDINGS * by.half.rounding
            moves = self._largest(self._nudges(nudge))
            return [
                self._pooled(move, terms) + 2 * by.rounded(magnitude(value))
                for move, value, terms in zip(moves, self.values, self.terms, strict=True)
            ]
        unit = max(by.unit, 2.0**-23) if by.unit < 2.0**-24 and self._is_coarse() else by.unit
        relaxed = by.operands * math.sqrt(max(self.terms)) + min(by.partials * max(self.terms), 2)
        relative = [unit * (terms + _STEPS) * self._offsets() + relaxed for terms in self.terms]
        if self._scale * max(self.terms) > by.largest:
            return [np.full(value.shape, np.inf) for value in self.values]
        nudge = min(max(relative), _LARGEST_NUDGE)
        found = zip(self._largest(self._nudges(nudge)), self._floors(unit), strict=True)
        return [
            # A jump is not scaled down, since a kernel that crosses it gets all of it.
            self._pooled(move, terms) * max(share / nudge, 1) + share * magnitude(value) + floor
            for (move, floor), value, share, terms in zip(
                found, self.values, relative, self.terms, strict=True
            )
        ]

    @cached_property
    def terms(self) -> list[float]:
        """For each result, about how many input elements go into one of its elements.

        That follows from how many of its elements a NaN in one input element reaches.
        """
        counts = [1.0] * len(self.values)
        for position, array in self.floats.items():
            reached = [0.0] * len(counts)
            for index in {0, array.size // 2}:
                poisoned = array.copy()
                poisoned.flat[index] = np.nan
                results = self._with({position: poisoned})
                for at, value in enumerate(self.values):
                    changed = np.count_nonzero(results[at] != value) if results else value.size
                    reached[at] = max(reached[at], changed / max(value.size, 1))
            counts = [max(n, share * array.size) for n, share in zip(counts, reached, strict=True)]
        counts = [n + 2 * self._positions(at) if n < _STEPS else n for at, n in enumerate(counts)]
        # Indices can bring any number of terms together, unless each has a result of its own.
        return [
            max([n, *(ids.size for ids in self.integers if ids.shape != value.shape[: ids.ndim])])
            for n, value in zip(counts, self.values, strict=True)
        ]

    def _offsets(self) -> float:
        """More than 1 if two arrays lie far from zero, as their cancellations then multiply.

        No change of the inputs shows that: it is a kernel's rounded mean that breaks the balance.
        """
        arrays = [array for array in self.floats.values() if array.size > 1]
        *_, second, _ = sorted([0, 0, *(np.nan_to_num(abs(a.mean()) / a.std()) for a in arrays)])
        return max(float(second) / _STEPS, 1.0) if second < 2.0**30 else 1.0

    def _nudges(self, nudge: float) -> Iterator[dict[int, Array]]:
        """Each array scaled as a whole; all of them in halves; and all of them at random."""
        for position, array in self.floats.items():
            yield {position: array * (1 + nudge)}
        yield {at: a * (1 + nudge * _halves(a.shape)) for at, a in self.floats.items()}
        # Computed values may tie where the inputs are only small, as a softmax's do.
        least = float(self.has_integer_results)
        for _ in range(3):
            noise = {at: nudge * self._noise(a) * (abs(a) + least) for at, a in self.floats.items()}
            for sign in (1, -1):  # of two tied values, each comes out ahead once
                yield {at: array + sign * noise[at] for at, array in self.floats.items()}

    def _floors(self, unit: float) -> Iterator[Array]:
        """The error of a cancellation inside the reference, which no input's change reveals."""
        noise = {at: 2.0**-34 * self._noise(a) for at, a in self.floats.items()}
        above, below = (
            self._with({at: a * (1 + sign * noise[at]) for at, a in self.floats.items()})
            or self.values
            for sign in (1, -1)
        )
        negated = {at: -array for at, array in self.floats.items()}
        mirrored = self._largest(iter([negated, dict(list(negated.items())[:1])]))
        narrow = self._largest(iter([{at: _in_float32(a) for at, a in self.floats.items()}]))
        for at, (value, terms) in enumerate(zip(self.values, self.terms, strict=True)):
            # Where a function is flat, as gelu is far below 0, it is often taken from a sum with 1.
            flat = _STEPS * np.minimum(mirrored[at], self._scale)
            # The second difference over so short a step is the reference's own rounding.
            own = magnitude(above[at] + below[at] - 2 * value) / _FLOAT64_UNIT
            own = np.maximum(own, narrow[at] / _FLOAT32_UNIT)
            # A result that is 0 whatever the inputs may still be a difference of large terms.
            is_void = magnitude(value) + magnitude(above[at] - value) * 2**10 < 2**-36 * self._scale
            yield unit * (flat + 4 * self._pooled(own, terms) + is_void * 2**10 * self._scale)

    def _positions(self, at: int) -> int:
        """The length of an axis whose positions a result seems to depend on, or else 0.

        A kernel works out functions of a position, such as a rotary angle, with a growing error.
        """
        value = self.values[at]
        length = max(value.shape, default=0)
        if length <= _STEPS:
            return 0
        axis = value.shape.index(length) - value.ndim
        along = {
            n: a
            for n, a in self.floats.items()
            if a.shape[axis:][:1] == (length,) and a.ndim >= -axis
        }
        flipped = self._with({n: np.flip(array, axis) for n, array in along.items()})
        is_alike = flipped and np.allclose(np.flip(flipped[at], axis), value, equal_nan=True)
        return 0 if is_alike else length

    def _pooled(self, moves: Array, terms: float) -> Array:
        """A few random tries can all fall short at one element, so its row's mean is the least."""
        if terms <= 1 or not moves.size:
            return 2 * moves
        rows = moves if moves.ndim and moves.shape[-1] > 3 else moves.reshape(1, -1)
        pooled: Array = 2 * np.maximum(rows, rows.mean(-1, keepdims=True)).reshape(moves.shape)
        return pooled

    def _is_coarse(self) -> bool:
        """Whether the reference rounds an input to float32, and so errs as float32 does."""

        def responds(position: int, nudge: float) -> bool:
            array = self.floats[position]
            changed = {position: array * (1 + nudge * self._noise(array))}
            return any(move.any() for move in self._largest(iter([changed])))

        return any(not responds(at, 2.0**-44) and responds(at, 2.0**-20) for at in self.floats)

    def _largest(self, changes: Iterator[dict[int, Array]]) -> list[Array]:
        """How far each result moves, at most."""
        moves = [np.zeros(value.shape) for value in self.values]
        for results in filter(None, map(self._with, changes)):
            for move, result, value in zip(moves, results, self.values, strict=True):
                np.maximum(move, magnitude(np.asarray(result - value)), out=move)
        return moves

    def _with(self, changed: dict[int, Array]) -> Sequence[Array] | None:
        """The results with some arrays replaced, or None if the reference refuses those."""
        with suppress(Exception):
            arrays = (changed.get(at, array) for at, array in enumerate(self.arrays))
            given = (None if array is None else np.array(array) for array in arrays)
            results = [widened(np.asarray(result)) for result in as_tuple(self.reference(*given))]
            if [result.shape for result in results] == [value.shape for value in self.values]:
                return [r if r.dtype.kind == "c" else r * 1.0 for r in results]
        return None

    def _noise(self, array: Array) -> Any:
        noise = self.rng.standard_normal(array.shape, np.float32).astype(float)
        return noise + 1j * self.rng.normal(size=array.shape) if array.dtype.kind == "c" else noise


def _in_float32(array: Array) -> Array:
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def _halves(shape: tuple[int, ...]) -> Any:
    """1 on the first half of the longest axis and 0 on the rest, to show a large partial sum."""
    if not shape:
        return 0.0
    longest = int(np.argmax(shape))
    return np.indices(shape, sparse=True)[longest] < shape[longest] // 2
