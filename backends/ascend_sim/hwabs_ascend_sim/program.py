"""A kernel as a program: vector instructions in counted loops, over buffers in UB.

Every core runs the same program, with its own figures from the tiling. Building one touches no
data and unrolls nothing: `for row in program.loop(n)` runs its body once, with a symbolic `row`.
`pricing` then counts the program's cycles, and `machine` runs it.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import attrs
import numpy as np

from hwabs import ArraySpec
from hwabs_ascend_sim.affine import Affine, Index, PerCore, as_affine, at_most, largest
from hwabs_ascend_sim.sizes import BLOCK_BYTES, round_up

FLOAT32 = np.dtype(np.float32)


class Space(Enum):
    MAIN = auto()
    UB = auto()
    # Values that stream from one instruction to the next on a core with vector registers.
    REGISTERS = auto()


class Scalar(Enum):
    """The core's scalar register, which holds what `read` last fetched."""

    REGISTER = auto()


@attrs.frozen(eq=False)
class Buffer:
    name: str
    space: Space
    dtype: np.dtype[Any]
    nbytes: int


class View(NamedTuple):
    """A buffer from one element on. Instructions of several rows find them `pitch` apart."""

    buffer: Buffer
    offset: Index = 0
    pitch: int = 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    def at(self, offset: Index) -> View:
        return View(self.buffer, self.offset + offset, self.pitch)

    def rows(self, pitch: int) -> View:
        return View(self.buffer, self.offset, pitch)


@attrs.frozen(eq=False)
class Instruction:
    """`rows` rows of `count` elements. The destination, if there is one, is the first operand."""

    name: str
    operands: tuple[View, ...] = ()
    count: Index = 0
    rows: PerCore = 1
    scalar: float | Scalar = 0.0
    ties_away: bool = False


class Loop(NamedTuple):
    trips: Affine
    body: list[Instruction | Loop]


class Program:
    """A program for `cores` cores, built by calling one method for each instruction."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.buffers: list[Buffer] = []
        self.body: list[Instruction | Loop] = []
        self._open_bodies = [self.body]

    def bytes_in(self, space: Space) -> dict[str, int]:
        return {buffer.name: buffer.nbytes for buffer in self.buffers if buffer.space is space}

    def tensor(self, name: str, spec: ArraySpec) -> View:
        """The next of the call's arrays, in main memory: its inputs, then its outputs."""
        return self._declare(Buffer(name, Space.MAIN, spec.dtype, spec.nbytes))

    def allocate(
        self, name: str, count: int, dtype: np.dtype[Any] = FLOAT32, space: Space = Space.UB
    ) -> View:
        nbytes = round_up(count * dtype.itemsize, BLOCK_BYTES)
        return self._declare(Buffer(name, space, dtype, nbytes))

    def _declare(self, buffer: Buffer) -> View:
        self.buffers.append(buffer)
        return View(buffer)

    def loop(self, trips: Index) -> Iterator[Index]:
        """Give the counter of a loop whose body is what is issued until the next item."""
        counted = as_affine(trips)
        is_condition = not counted.steps and largest(counted.start) <= 1
        if is_condition and isinstance(counted.start, int):
            yield from range(counted.start)
            return
        loop = Loop(counted, [])
        depth = len(self._open_bodies) - 1
        self._open_bodies[-1].append(loop)
        self._open_bodies.append(loop.body)
        yield 0 if is_condition else Affine(0, {depth: 1})
        self._open_bodies.pop()

    def chunks(self, total: Index, size: int) -> Iterator[tuple[Index, PerCore]]:
        """Cover `total` items by (start, length): a loop of whole chunks, then any remainder."""
        whole: Index = 0
        if isinstance(total, Affine) or largest(total) > size:
            whole, total = total // size, as_affine(total).start % size
        for chunk in self.loop(whole):
            yield chunk * size, size
        for _ in self.loop(at_most(total, 1)):
            yield whole * size, total

    def _issue(self, name: str, *operands: View, **fields: Any) -> None:
        self._open_bodies[-1].append(Instruction(name, operands, **fields))

    def copy_in(self, out: View, source: View, count: PerCore, rows: PerCore = 1) -> None:
        self._issue("copy_in", out, source, count=count, rows=rows)

    def copy_out(self, out: View, source: View, count: PerCore, rows: PerCore = 1) -> None:
        self._issue("copy_out", out, source, count=count, rows=rows)

    def move(self, out: View, source: View, count: Index) -> None:
        self._issue("move", out, source, count=count)

    def cast(self, out: View, source: View, count: Index, *, ties_away: bool = False) -> None:
        """Convert to or from float32. Rounding is to nearest, and ties go to even by default."""
        self._issue("cast", out, source, count=count, ties_away=ties_away)

    def read(self, source: View) -> Scalar:
        self._issue("scalar_read", source, count=1)
        return Scalar.REGISTER

    def fill(self, out: View, value: float | Scalar, count: Index) -> None:
        self._issue("fill", out, count=count, scalar=value)

    def adds(self, out: View, source: View, value: float | Scalar, count: Index) -> None:
        self._issue("adds", out, source, count=count, scalar=value)

    def add(self, out: View, left: View, right: View, count: Index) -> None:
        self._issue("add", out, left, right, count=count)

    def sub(self, out: View, left: View, right: View, count: Index) -> None:
        self._issue("sub", out, left, right, count=count)

    def mul(self, out: View, left: View, right: View, count: Index) -> None:
        self._issue("mul", out, left, right, count=count)

    def div(self, out: View, left: View, right: View, count: Index) -> None:
        self._issue("div", out, left, right, count=count)

    def sqrt(self, out: View, source: View, count: Index) -> None:
        self._issue("sqrt", out, source, count=count)

    def exp(self, out: View, source: View, count: Index) -> None:
        self._issue("exp", out, source, count=count)

    def row_sum(self, sums: View, source: View, count: int, rows: PerCore) -> None:
        """Sum each row of `source` into one element of `sums`."""
        self._issue("row_sum", sums.rows(1), source, count=count, rows=rows)

    def expand(self, out: View, values: View, count: int, rows: PerCore) -> None:
        """Fill each row of `out` with one element of `values`."""
        self._issue("expand", out, values.rows(1), count=count, rows=rows)

    def barrier_v(self) -> None:
        """Wait for the vector instructions so far."""
        self._issue("barrier_v")

    def barrier_all(self) -> None:
        """Wait for every pipe."""
        self._issue("barrier_all")

    def sync_v_to_s(self) -> None:
        self._issue("sync_v_to_s")

    def sync_s_to_v(self) -> None:
        self._issue("sync_s_to_v")
