"""The vendor's price for one instruction. The chip is not an input to it."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

from hwabs import ArgumentError
from hwabs.dtypes import as_dtype
from hwabs_ascend_sim import cycle_tables as tables
from hwabs_ascend_sim.affine import PerCore
from hwabs_ascend_sim.sizes import as_shape

Shape = tuple[int, ...]

_UNLISTED = tables.Entry("", {}, {})
_COMPACT_MIN_ROWS = 16
_COMPACT_SETUP = 4
_COMPACT_BYTES_PER_CYCLE = 512


class Cycles(int):
    """An estimated cycle count, with `notes` that say where a default stood in."""

    notes: tuple[str, ...]

    def __new__(cls, cycles: int, notes: Iterable[str] = ()) -> Self:
        self = super().__new__(cls, cycles)
        self.notes = tuple(notes)
        return self


class Rate(NamedTuple):
    """An instruction works in repeats of 256 bytes. The first costs its latency."""

    latency: int
    repeat_cycles: int
    repeat_elements: int

    def cycles(self, elements: PerCore) -> PerCore:
        repeats = -(-elements // self.repeat_elements)
        return self.latency + (repeats - 1) * self.repeat_cycles

    def series_cycles(self, first: PerCore, calls: PerCore) -> PerCore:
        """The sum of `cycles` over first, first + 1, ... for `calls` terms, in closed form."""
        repeats = self._repeats_up_to(first + calls - 1) - self._repeats_up_to(first - 1)
        return calls * self.latency + (repeats - calls) * self.repeat_cycles

    def _repeats_up_to(self, elements: PerCore) -> PerCore:
        whole, rest = elements // self.repeat_elements, elements % self.repeat_elements
        return self.repeat_elements * whole * (whole + 1) // 2 + rest * (whole + 1)


def vendor_dtype(dtype: Any) -> str:
    """The vendor's name for a dtype that is given by its name there or in NumPy."""
    name = _by_spelling(dtype) if isinstance(dtype, str) else None
    if name is None and dtype is not None:
        with suppress(ArgumentError):
            name = _by_spelling(as_dtype(dtype).name)
    if name is None:
        raise ArgumentError(
            f"the Ascend cycle model has no dtype {dtype!r}. Use NumPy's name, such as float32, "
            f"or one of the vendor's: {', '.join(tables.ITEMSIZES)}"
        )
    return name


def _by_spelling(dtype: str) -> str | None:
    name = tables.NUMPY_DTYPES.get(dtype.lower(), dtype.upper())
    return name if name in tables.ITEMSIZES else None


def rate(instruction: str, dtype: str) -> Rate:
    """An instruction's figures for one of the vendor's dtypes, defaults included."""
    entry = tables.INSTRUCTIONS.get(instruction, _UNLISTED)
    elements = tables.REPEAT_BYTES // tables.ITEMSIZES[dtype]
    parallelism = entry.parallelism.get(dtype, tables.DEFAULT_PARALLELISM)
    latency = entry.latency.get(dtype, tables.DEFAULT_LATENCY)
    return Rate(latency, max(1, elements // parallelism), elements)


def instruction_cycles(instruction: str, shapes: Iterable[Iterable[int]], dtype: Any) -> Cycles:
    """The cycles of one instruction on operands of these shapes."""
    dtype = vendor_dtype(dtype)
    operands = [as_shape(shape) for shape in shapes]
    if instruction in tables.FIXED_CYCLES:
        return Cycles(tables.FIXED_CYCLES[instruction])
    if not operands or not operands[0]:
        raise ArgumentError(
            f"{instruction} needs a first shape with at least one dimension, got {operands}"
        )
    if "_ALLOC" in instruction:
        return Cycles(1)
    elements = max(map(math.prod, operands))
    if instruction == "UB_COMPACT":
        return _compact(operands, elements, dtype)
    if instruction == "GATHER_IN_UB":
        elements = _gathered(operands) or elements
    return _by_rate(instruction, elements, dtype)


def _gathered(operands: Sequence[Shape]) -> int:
    table, indices, *_ = *operands, ()
    return table[-1] * math.prod(indices) if indices else 0


def _compact(operands: Sequence[Shape], elements: int, dtype: str) -> Cycles:
    destination, source, *_ = *operands, ()
    if not source:
        raise ArgumentError(
            f"UB_COMPACT needs two shapes with at least one dimension each, got {operands}"
        )
    if source[0] < _COMPACT_MIN_ROWS:
        return Cycles(_COMPACT_SETUP * destination[0])
    transfer = elements * tables.ITEMSIZES[dtype] // _COMPACT_BYTES_PER_CYCLE
    if not transfer:
        return Cycles(_COMPACT_SETUP + 1)
    move = _by_rate("UB_MOV", elements, dtype)
    return Cycles(_COMPACT_SETUP + transfer + move, move.notes)


def _by_rate(instruction: str, elements: int, dtype: str) -> Cycles:
    # With no elements the formula takes one repeat off the latency, which may be 0.
    cycles = max(0, int(rate(instruction, dtype).cycles(elements)))
    return Cycles(cycles, _defaults_used(instruction, dtype))


def _defaults_used(instruction: str, dtype: str) -> Iterable[str]:
    entry = tables.INSTRUCTIONS.get(instruction, _UNLISTED)
    if entry is _UNLISTED:
        names = [*tables.INSTRUCTIONS, "NOP"]
        nearest = get_close_matches(instruction.upper(), names, n=1)
        hint = (
            f"Did you mean {nearest[0]}? Case matters."
            if nearest
            else f"They have {', '.join(names)}."
        )
        yield f"The tables have no instruction {instruction!r}. {hint}"
    if dtype not in entry.latency:
        yield (
            f"No {dtype} latency for {instruction}: "
            f"the default of {tables.DEFAULT_LATENCY} cycles stood in."
        )
    if dtype not in entry.parallelism:
        yield (
            f"No {dtype} parallelism for {instruction}: "
            f"the default of {tables.DEFAULT_PARALLELISM} elements a cycle stood in."
        )
