"""The vendor's segsum kernel, instruction for instruction, less its overruns and endless loop.

In row i, `sums[j]` is x[j+1] + ... + x[i]: the row before's sum, plus x[i].
"""

import math

from hwabs import ArraySpec
from hwabs_ascend_sim.affine import Index, PerCore, per_core
from hwabs_ascend_sim.chips import AscendTarget
from hwabs_ascend_sim.estimate import Launch
from hwabs_ascend_sim.program import FLOAT32, Program, Space, View
from hwabs_ascend_sim.segsum_tiling import (
    MIN_UB_BYTES,
    STRIPES,
    WORKSPACE_BYTES,
    SegsumTiling,
    vendor_tiling,
)
from hwabs_ascend_sim.sizes import row_pitch


def vendor_segsum(target: AscendTarget, x: ArraySpec) -> Launch:
    tiling = vendor_tiling(target, x)
    program = Program(tiling.cores if x.size else 0)
    kernel = _Kernel(program, x, tiling)
    if target.ub_size < MIN_UB_BYTES:
        buffers = sum(program.bytes_in(Space.UB).values())
        program.allocate("kept free by the tiling", (MIN_UB_BYTES - buffers) // FLOAT32.itemsize)
    first = per_core(tiling.batch_start)
    batches = per_core(tiling.batch_end) - first
    if x.size and tiling.tiling_key == STRIPES:
        kernel.by_stripes(first, batches)
    elif x.size:
        kernel.side_by_side(first, batches)
    advice = f"The vendor's tiling needs a UB of {MIN_UB_BYTES} bytes or more."
    return Launch(
        "segsum", program, tiling.to_dict(), batches, "sequences", advice, WORKSPACE_BYTES
    )


class _Kernel:
    def __init__(self, program: Program, x: ArraySpec, tiling: SegsumTiling) -> None:
        self.program = program
        self.length = length = tiling.tail_dim_size
        self.slide = slide = tiling.slide_size
        self.x = program.tensor("x", x)
        self.y = program.tensor("y", ArraySpec((*x.shape, length), x.dtype))
        self.values = program.allocate("input", slide, x.dtype)
        self.row = program.allocate("output", slide, x.dtype)
        self.previous = program.allocate("previous sums", slide)
        self.sums = program.allocate("current sums", slide)
        self.is_narrow = x.dtype != FLOAT32
        self.staging = program.allocate("staging", slide) if self.is_narrow else self.row

    def side_by_side(self, first: PerCore, batches: PerCore) -> None:
        """Key 1001: each row of a group of batches at once."""
        program, length = self.program, self.length
        # A padded 16-bit row can outgrow the buffers by 8. The vendor's groups are then empty,
        # and its kernel never ends; a lone row needs no padding.
        pitch = min(row_pitch(length, self.x.dtype.itemsize), self.slide)
        group = self.slide // pitch
        for start, members in program.chunks(batches, group):
            batch = first + start
            source = self.x.at(batch * length).rows(length)
            program.copy_in(self.values.rows(pitch), source, length, rows=members)
            program.fill(self.previous, 0.0, group * pitch)
            program.barrier_all()
            y = self.y.at(batch * length**2).rows(length**2)
            self._group_row(y, 0, members, pitch, is_first=True)
            for row in program.loop(length - 1):
                self._group_row(y, row + 1, members, pitch, is_first=False)

    def _group_row(
        self, y: View, row: Index, members: PerCore, pitch: int, *, is_first: bool
    ) -> None:
        program, width = self.program, self.slide // pitch * pitch
        program.fill(self.sums, 0.0, members * pitch)
        program.barrier_all()
        for member in program.loop(0 if is_first else members):
            value = program.read(self.values.at(member * pitch + row))
            program.fill(self.sums.at(member * pitch), value, row)
            program.barrier_v()
        program.add(self.sums, self.previous, self.sums, width)
        program.barrier_v()
        self._exponentiate(width, row + 1, members, pitch)
        program.copy_out(y.at(row * self.length), self.row.rows(pitch), self.length, rows=members)
        program.move(self.previous, self.sums, width)
        program.barrier_all()

    def by_stripes(self, first: PerCore, batches: PerCore) -> None:
        """Key 1000: one batch at a time, and one stripe of its columns at a time."""
        length = self.length
        for batch in self.program.loop(batches):
            x, y = self.x.at((first + batch) * length), self.y.at((first + batch) * length**2)
            for column, width in self.program.chunks(length, self.slide):
                self._stripe(x, y.at(column), column, int(width))

    def _stripe(self, x: View, y: View, column: Index, width: int) -> None:
        """x comes in blocks of rows: those above the stripe's diagonal, on it and below it."""
        program, length, slide = self.program, self.length, self.slide
        program.fill(self.previous, 0.0, slide)
        for block in program.loop(column // slide):
            program.copy_in(self.values, x.at(block * slide), width)
            for row in program.loop(slide):
                self._exponentiate(width, valid=0, members=0)
                self._store(y.at((block * slide + row) * length), width)

        program.copy_in(self.values, x.at(column), width)
        program.fill(self.sums, 0.0, slide)
        self._exponentiate(width, valid=1)
        self._store(y.at(column * length), width)
        for row in program.loop(width - 1):
            self._accumulate(row + 1, columns=row + 1)
            self._exponentiate(width, valid=row + 2)
            self._store(y.at((column + row + 1) * length), width)

        below = column + width
        for start, height in program.chunks(length - below, slide):
            # The vendor copies a whole block even at the end of x, and so reads past it.
            program.copy_in(self.values, x.at(below + start), height)
            for row in program.loop(height):
                self._accumulate(row, columns=width)
                self._exponentiate(width, valid=width)
                self._store(y.at((below + start + row) * length), width)

    def _accumulate(self, row_in_block: Index, columns: Index) -> None:
        program = self.program
        program.fill(self.sums, 0.0, self.slide)
        program.fill(self.sums, program.read(self.values.at(row_in_block)), columns)
        program.barrier_v()
        program.add(self.sums, self.previous, self.sums, columns)
        program.barrier_v()

    def _store(self, y: View, width: int) -> None:
        self.program.copy_out(y, self.row, width)
        # The vendor moves the padded width, which for 16-bit input can be 8 past the buffers' end.
        padded = row_pitch(width, self.x.dtype.itemsize)
        self.program.move(self.previous, self.sums, min(padded, self.slide))

    def _exponentiate(self, width: int, valid: Index, members: PerCore = 1, pitch: int = 0) -> None:
        """Turn each member's first `valid` sums into an output row; exp(-inf) gives the zeros."""
        program = self.program
        barrier = program.barrier_all if self.is_narrow else program.barrier_v
        program.fill(self.staging, -math.inf, width)
        barrier()
        for member in program.loop(members):
            program.adds(self.staging.at(member * pitch), self.sums.at(member * pitch), 0.0, valid)
            barrier()
        program.exp(self.staging, self.staging, width)
        barrier()
        if self.is_narrow:
            program.cast(self.row, self.staging, width, ties_away=True)
            program.barrier_v()
