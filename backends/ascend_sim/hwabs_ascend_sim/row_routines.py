"""Routines on rows that are already in one core's UB: the vendor's Normalize, and statistics."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from hwabs_ascend_sim.affine import Index, PerCore
from hwabs_ascend_sim.program import FLOAT32, Program, Space, View


class Operands(NamedTuple):
    """The buffers of a routine. Rows of x and y are `x.pitch` apart."""

    x: View
    y: View
    mean: View
    variance: View
    inv_std: View
    scale: View | None
    bias: View | None


def scratch_floats(rows_per_pass: int, pitch: int, *, narrow_weights: bool) -> int:
    """A working and a broadcast row for each row of a pass, then room to widen scale and bias."""
    return 2 * pitch * (rows_per_pass + narrow_weights)


def rows_per_pass(tmp_bytes: int, rows: int, pitch: int, *, narrow_weights: bool) -> int:
    """How many of `rows` rows a scratch holds at once. It is too small if that is 0."""
    floats = tmp_bytes // FLOAT32.itemsize
    spare = floats - scratch_floats(0, pitch, narrow_weights=narrow_weights)
    # The vendor's `spare` is unsigned, so a small scratch passes its check and is overrun.
    return min(rows, max(spare, 0) // (2 * pitch)) if floats >= rows else 0


@attrs.frozen
class RowRoutines:
    """Issues the routines into `program`, for rows of `width` elements.

    Attributes:
        scratch: In UB, or in registers, where one step feeds the next with no barrier.
        scalar_broadcast: Spread each statistic along its row by the scalar unit, as the vendor
            does, and not by one vector instruction for the whole pass.
    """

    program: Program
    ub: Operands
    width: int
    scratch: View
    rows_per_pass: int
    scalar_broadcast: bool = True

    @property
    def _work(self) -> View:
        return self.scratch.rows(self.ub.x.pitch)

    @property
    def _spread(self) -> View:
        return self._work.at(self.rows_per_pass * self.ub.x.pitch)

    def normalize(self, rows: PerCore, eps: float) -> None:
        """inv_std = 1 / sqrt(variance + eps); y = (x - mean) * inv_std * scale + bias."""
        program, ub, pitch, work = self.program, self.ub, self.ub.x.pitch, self._work
        self._invert_deviation(rows, eps)
        widened = self.scratch.at(2 * self.rows_per_pass * pitch)
        scale, bias = self._widen(ub.scale, widened), self._widen(ub.bias, widened.at(pitch))
        for first, count in self._passes(rows):
            if self.scalar_broadcast:
                program.sync_v_to_s()
            for statistic, apply in ((ub.mean, program.sub), (ub.inv_std, program.mul)):
                self._broadcast(statistic.at(first), count, by_scalars=self.scalar_broadcast)
                apply(work, work, self._spread, count * pitch)
                self._barrier()
            self._scale_and_shift(scale, bias, count)
            self._convert(ub.y.at(first * pitch), work, count)

    def statistics(self, rows: PerCore) -> None:
        """Each row's mean and biased variance, from its deviations and never from E[x^2].

        The first mean's rounding error can rival the spread of a row that lies far from zero, so
        the mean of the deviations is added to it.
        """
        program, ub = self.program, self.ub
        program.fill(ub.inv_std, self.width, rows)  # the divisor: inv_std is not needed yet
        for first, count in self._passes(rows):
            mean, variance = ub.mean.at(first), ub.variance.at(first)
            self._average(mean, self._work, count)
            self._average(variance, self._deviations(mean, count), count)
            program.add(mean, mean, variance, count)
            self._barrier()
            squares = self._deviations(mean, count)
            program.mul(squares, squares, squares, count * ub.x.pitch)
            self._barrier()
            self._average(variance, squares, count)

    def _passes(self, rows: PerCore) -> Iterator[tuple[Index, PerCore]]:
        """Give each pass's first row and row count, with those rows of x in `_work`."""
        for first, count in self.program.chunks(rows, self.rows_per_pass):
            self._convert(self._work, self.ub.x.at(first * self.ub.x.pitch), count)
            yield first, count

    def _invert_deviation(self, rows: PerCore, eps: float) -> None:
        program, inv_std, ones = self.program, self.ub.inv_std, self.scratch
        program.adds(inv_std, self.ub.variance, eps, rows)
        self._barrier()
        program.fill(ones, 1.0, rows)
        self._barrier()
        program.sqrt(inv_std, inv_std, rows)
        self._barrier()
        program.div(inv_std, ones, inv_std, rows)
        program.barrier_v()  # inv_std is read back from UB on every architecture

    def _widen(self, weights: View | None, room: View) -> View | None:
        if weights is None or weights.dtype == FLOAT32:
            return weights
        self.program.cast(room, weights, self.width)
        self._barrier()
        return room

    def _convert(self, out: View, source: View, rows: PerCore) -> None:
        if out.dtype == source.dtype:
            self.program.adds(out, source, 0.0, rows * self.ub.x.pitch)
        else:
            self.program.cast(out, source, rows * self.ub.x.pitch)
        self._barrier()

    def _broadcast(self, values: View, rows: PerCore, *, by_scalars: bool) -> None:
        program, spread = self.program, self._spread
        if by_scalars:
            for row in program.loop(rows):
                value = program.read(values.at(row))
                program.sync_s_to_v()
                program.fill(spread.at(row * spread.pitch), value, self.width)
        else:
            program.expand(spread, values, self.width, rows)
        self._barrier()

    def _scale_and_shift(self, scale: View | None, bias: View | None, rows: PerCore) -> None:
        program = self.program
        for row in program.loop(rows):
            values = self._work.at(row * self._work.pitch)
            for weights, apply in ((scale, program.mul), (bias, program.add)):
                if weights is not None:
                    apply(values, values, weights, self.width)
                    self._barrier()

    def _deviations(self, mean: View, rows: PerCore) -> View:
        self._broadcast(mean, rows, by_scalars=False)
        self.program.sub(self._spread, self._work, self._spread, rows * self.ub.x.pitch)
        self._barrier()
        return self._spread

    def _average(self, out: View, source: View, rows: PerCore) -> None:
        self.program.row_sum(out, source, self.width, rows)
        self.program.barrier_v()
        self.program.div(out, out, self.ub.inv_std, rows)
        self.program.barrier_v()

    def _barrier(self) -> None:
        if self.scratch.buffer.space is Space.UB:
            self.program.barrier_v()
