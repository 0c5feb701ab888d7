"""Cases that reach past 32-bit offsets and 2^23 rows, and yet cost little memory or time.

Each is a small case blown up in a way that leaves its results known: its rows are repeated, or
moved far apart in memory that is never touched. So the reference runs only on the small case.
"""

import math
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from attrs import evolve, frozen
from numpy.random import default_rng

from hwabs._kernels import Kernel
from hwabs._schema.axes import Axis
from hwabs._schema.inference import axes_of
from hwabs._schema.inputs import Arrays, Inputs, is_valid, reference_arguments
from hwabs._schema.reference import run_reference
from hwabs._schema.schema import Schema, specs_of
from hwabs.errors import ArgumentError
from hwabs.protocols import Array

_PAST_SIGNED, _PAST_UNSIGNED = 2**31 + 2**16, 2**32 + 2**16  # elements
_MANY_ROWS = 2**23 + 2**10 + 3
_PERIOD = 61  # a prime, so that a row that is off by a power of two has other values
_MOST_WRITTEN = 2**25 + 2**16  # elements of one array
_LONG_ROW = 2**14
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # MAP_NORESERVE, which Python 3.11 lacks


@frozen(eq=False)
class LargeCase:
    """`arrays(share)` gives the large inputs, or a share of their rows for a trial run.

    With them come, for each row of the results, the row of the small case's that it must equal;
    or None if the results are the small case's own.
    """

    small: Inputs
    arrays: Callable[[float], tuple[Arrays, Array | None]]


def large_cases(
    schema: Schema, example: Inputs, kernels: Sequence[Kernel], seed: int
) -> dict[str, LargeCase]:
    example = evolve(example, fresh=None)
    found: dict[str, LargeCase] = {}
    with suppress(ArgumentError):  # the op refuses a size on the way, so those so far must do
        found.update(_Enlarger(schema, example, seed).cases(kernels))
    return found


def untouched(shape: Sequence[int], dtype: np.dtype[np.generic]) -> Array:
    """Zeros that take address space, and no memory until they are written."""
    flags = mmap.MAP_PRIVATE | _NO_RESERVE
    try:
        memory = mmap.mmap(-1, max(math.prod(shape) * dtype.itemsize, 1), flags=flags)
    except OSError as error:
        raise MemoryError from error
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # a reader then takes one fault for each 2 MiB
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, memory)


class _Enlarger:
    def __init__(self, schema: Schema, example: Inputs, seed: int) -> None:
        self.schema, self.example, self.rng = schema, example, default_rng(seed)
        self.axes = [axis for axis in axes_of(schema, example) if axis.length(example) > 0]

    def cases(self, kernels: Sequence[Kernel]) -> Iterator[tuple[str, LargeCase]]:
        for axis in self.axes:
            if self._can_spread(axis):
                yield "indices-past-2pow32", LargeCase(self.example, partial(self._spread, axis))
                break
        names = self.schema.arrays
        strided = [
            at for at, name in enumerate(names) if any(k.takes_strided(name) for k in kernels)
        ]
        if strided:
            yield "strides-past-2pow32", LargeCase(self.example, partial(self._strided, strided))
        if batch := next(filter(self._is_batch, self.axes), None):
            if small := self._narrow(batch):
                yield "rows-past-2pow23", LargeCase(small, partial(_repeated, small, batch))
            if small := self._long_rows(batch):
                yield "elements-past-2pow31", LargeCase(small, partial(_padded, small, batch))

    def _result_shapes(self, inputs: Inputs, axis: Axis, length: int) -> list[tuple[int, ...]]:
        specs = axis.specs(specs_of(inputs.arrays), length)
        return [spec.shape for spec in inputs.call(self.schema, specs).outputs]

    def _is_in_results(self, axis: Axis) -> bool:
        now = axis.length(self.example)
        return self._result_shapes(self.example, axis, now) != self._result_shapes(
            self.example, axis, now + 1
        )

    def _results(self, inputs: Inputs) -> tuple[Array, ...]:
        call = inputs.call(self.schema)
        arrays = reference_arguments(call, inputs.arrays)
        return run_reference(self.schema.op, *arrays, **call.attributes)

    def _gives(self, inputs: Inputs, expected: Sequence[Array]) -> bool:
        return is_valid(self.schema, inputs) and all(
            got.shape == want.shape and np.allclose(got, want, 1e-12, 1e-12, equal_nan=True)
            for got, want in zip(self._results(inputs), expected, strict=True)
        )

    def _can_spread(self, axis: Axis) -> bool:
        """Whether it leads a table of which the op reads only the rows that indices choose."""
        if not (axis.indices and _leads(axis)) or axis.offsets:
            return False
        trial = evolve(self.example, arrays=self._spread(axis, 0)[0])
        return self._gives(trial, self._results(self.example))

    def _spread(self, axis: Axis, share: float) -> tuple[Arrays, None]:
        """The table's first rows stay, since an id of 0 may be padding. The others go far out."""
        arrays, old = list(self.example.arrays), axis.length(self.example)
        tables = {at: a for at, *_ in axis.places if (a := arrays[at]) is not None}
        indices = {at: a for at in axis.indices if (a := arrays[at]) is not None}
        highest = min(np.iinfo(a.dtype).max for a in indices.values())
        row_size = max(table[0].size for table in tables.values())
        gap = min(int(share * _PAST_UNSIGNED) // max(row_size, 1) + 3, highest - 2 * old - 2)
        first_moved = old // 2 + 1
        for at, table in tables.items():
            far = arrays[at] = untouched((old + gap, *table.shape[1:]), table.dtype)
            far[:first_moved], far[first_moved + gap :] = table[:first_moved], table[first_moved:]
        for at, ids in indices.items():
            arrays[at] = np.where((ids >= first_moved) & (ids < 2 * old), ids + gap, ids)
        return tuple(arrays), None

    def _strided(self, positions: list[int], share: float) -> tuple[Arrays, None]:
        """Each array's outermost slices lie so far apart that the last starts past the limit."""
        arrays = list(self.example.arrays)
        for at in positions:
            if (array := arrays[at]) is not None and array.ndim and len(array) > 1:
                step = int(share * _PAST_UNSIGNED) // (len(array) - 1) + array[0].size + 1
                memory = untouched((len(array), step), array.dtype)
                far = arrays[at] = memory[:, : array[0].size].reshape(array.shape)
                far[...] = array
        return tuple(arrays), None

    def _is_batch(self, axis: Axis) -> bool:
        """Whether each row of the results follows from that row of the inputs alone."""
        if not _leads(axis) or axis.indices or axis.offsets or axis.attribute:
            return False
        length = axis.length(self.example)
        rows = np.array([length - 1, 0, *range(length)])
        results = self._results(self.example)
        if any(result.shape[:1] != (length,) for result in results):
            return False
        return self._gives(axis.take(self.example, rows), [result[rows] for result in results])

    def _with_lengths(self, lengths: Sequence[tuple[Axis, int]]) -> Inputs | None:
        inputs = self.example
        for axis, length in lengths:
            inputs = axis.resized(inputs, length, self.rng)
        return inputs if is_valid(self.schema, inputs) else None

    def _row_sizes(self, inputs: Inputs, batch: Axis) -> tuple[int, int]:
        """The most elements that a row of an input has, and that a row of a result has."""
        given = [inputs.arrays[place.position] for place in batch.places]
        results = self._result_shapes(inputs, batch, 1)
        return max(a[0].size for a in given if a is not None), max(map(math.prod, results))

    def _narrow(self, batch: Axis) -> Inputs | None:
        """Rows as short as still tell a right result from a wrong one."""
        others = [axis for axis in self.axes if axis is not batch and not axis.indices]
        for twos in range(min(len(others), 2), -1, -1):
            lengths = [(axis, 1 + (at < twos)) for at, axis in enumerate(reversed(others))]
            small = self._with_lengths([(batch, _PERIOD), *lengths])
            if small and max(self._row_sizes(small, batch)) * _MANY_ROWS <= _MOST_WRITTEN:
                return small
        return None

    def _long_rows(self, batch: Axis) -> Inputs | None:
        """Rows that are summed into little, so that the results stay small. The first is zeros."""
        positions = {place.position for place in batch.places}
        for axis in self.axes:
            is_inner = axis is not batch and any(p.position in positions for p in axis.places)
            if not is_inner or axis.attribute or self._is_in_results(axis):
                continue
            if small := self._with_lengths([(batch, 5), (axis, _LONG_ROW)]):
                arrays = [a if a is None else a.copy() for a in small.arrays]
                for array in (arrays[at] for at in positions):
                    if array is not None:
                        array[0] = 0
                small = evolve(small, arrays=tuple(arrays))
                read, written = self._row_sizes(small, batch)
                is_cheap = _PAST_SIGNED // read * written <= _MOST_WRITTEN // 8
                floats = (
                    a
                    for at in positions
                    if (a := arrays[at]) is not None and a.dtype.kind not in "iub"
                )
                if (
                    is_cheap
                    and any(a[0].size == read for a in floats)
                    and is_valid(self.schema, small)
                ):
                    return small
        return None


def _leads(axis: Axis) -> bool:
    """Whether it is the first dimension of each array that has it, and no other."""
    return bool(axis.places) and all(place[1:] == (0, 1, 0) for place in axis.places)


def _repeated(small: Inputs, batch: Axis, share: float) -> tuple[Arrays, Array]:
    rows = np.resize(np.arange(_PERIOD, dtype=np.uint8), max(int(share * _MANY_ROWS), _PERIOD))
    positions = {place.position for place in batch.places}
    return tuple(
        np.resize(array, (len(rows), *array.shape[1:]))
        if at in positions and array is not None
        else array
        for at, array in enumerate(small.arrays)
    ), rows


def _padded(small: Inputs, batch: Axis, share: float) -> tuple[Arrays, Array]:
    """Two real rows at each end, and untouched zeros between them."""
    arrays = list(small.arrays)
    given = {at: a for at, *_ in batch.places if (a := arrays[at]) is not None}
    rows = np.zeros(
        int(share * _PAST_SIGNED) // max(a[0].size for a in given.values()) + 4, np.uint8
    )
    rows[:2], rows[-2:] = (1, 2), (3, 4)
    for at, array in given.items():
        far = arrays[at] = untouched((len(rows), *array.shape[1:]), array.dtype)
        far[:2], far[-2:] = array[1:3], array[3:]
    return tuple(arrays), rows
