"""A segsum kernel with the vendor's values, bit for bit, in fewer cycles.

The sums grow in place, by one scalar add for each row, and only those on or below the diagonal
are exponentiated. The output tile is zeroed once: going down, each row's valid part covers that
of the rows before. Barriers are shared by the sequences of a group, and copies by a block of rows.
Columns do not depend on one another, so cores that would be idle take a range of them.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from hwabs import ArraySpec
from hwabs_ascend_sim.affine import Index, PerCore, per_core
from hwabs_ascend_sim.chips import AscendTarget
from hwabs_ascend_sim.estimate import Launch
from hwabs_ascend_sim.program import FLOAT32, Program, View
from hwabs_ascend_sim.segsum_tiling import SIDE_BY_SIDE, STRIPES, vendor_tiling
from hwabs_ascend_sim.sizes import ceil_div, edges, row_pitch

_MIN_COLUMNS = 16  # a whole UB block in any dtype, and a multiple of a striped tile's height
_TALL, _USUAL = 32, 8  # tile heights, in rows


class _Tile(NamedTuple):
    """What is in UB at once: `height` rows by `width` columns of `group` sequences."""

    group: int
    height: int
    width: int

    def buffers(self, dtype: np.dtype[Any]) -> dict[str, tuple[int, np.dtype[Any]]]:
        outputs = self.group * self.height * self.width
        staging = {} if dtype == FLOAT32 else {"staging": (outputs, FLOAT32)}
        return {
            "input": (self.group * row_pitch(self.height, dtype.itemsize), dtype),
            "output": (outputs, dtype),
            "sums": (self.group * self.width, FLOAT32),
            **staging,
        }

    def nbytes(self, dtype: np.dtype[Any]) -> int:
        return sum(count * kind.itemsize for count, kind in self.buffers(dtype).values())


def tuned_segsum(target: AscendTarget, x: ArraySpec) -> Launch:
    batches, length = math.prod(x.shape[:-1]), x.shape[-1]
    # A team of cores shares a range of batches, and each of its cores takes a range of columns.
    teams = min(batches, target.tiles)
    team_size = min(target.tiles // teams, ceil_div(length, _MIN_COLUMNS))
    batch_edges, column_edges = edges(batches, teams), edges(length, team_size)
    batch_start = [start for start in batch_edges[:-1] for _ in range(team_size)]
    batch_end = [end for end in batch_edges[1:] for _ in range(team_size)]
    column_start, column_end = column_edges[:-1] * teams, column_edges[1:] * teams
    tile = _choose_tile(batch_end[0], column_end[0], length, x.dtype, target.ub_size)

    program = Program(teams * team_size)
    first_batch, first_column = per_core(batch_start), per_core(column_start)
    sequences, columns = per_core(batch_end) - first_batch, per_core(column_end) - first_column
    kernel = _Kernel(program, x, tile)
    for start, members in program.chunks(sequences, tile.group):
        for column, width in program.chunks(columns, tile.width):
            kernel.stripe(first_batch + start, members, first_column + column, width)

    tiling = attrs.evolve(
        vendor_tiling(target, x),
        tiling_key=SIDE_BY_SIDE if tile.width >= length else STRIPES,
        slide_size=tile.group * tile.width,
        batch_start=batch_start,
        batch_end=batch_end,
    ).to_dict()
    tiling |= {"workspace_bytes": 0, "column_start": column_start, "column_end": column_end}
    tiling |= {"group_size": tile.group, "block_rows": tile.height, "stripe_width": tile.width}
    advice = f"The smallest tile is one row of {_MIN_COLUMNS} columns."
    return Launch("segsum", program, tiling, sequences * columns, "columns", advice)


def _choose_tile(
    sequences: int, columns: int, length: int, dtype: np.dtype[Any], ub_size: int
) -> _Tile:
    """Whole rows first, then many sequences, then tall blocks: the order of what each saves."""
    width = row_pitch(columns, dtype.itemsize)
    if (tall := _Tile(sequences, min(_TALL, length), width)).nbytes(dtype) <= ub_size:
        return tall
    if most := ub_size // _Tile(1, _USUAL, width).nbytes(dtype):
        even_group = ceil_div(sequences, ceil_div(sequences, most))
        return _Tile(even_group, _USUAL, width)
    height = _USUAL if _Tile(1, _USUAL, _MIN_COLUMNS).nbytes(dtype) <= ub_size else 1
    widths = range(_MIN_COLUMNS, min(width, ub_size) + _MIN_COLUMNS, _MIN_COLUMNS)
    fitting = bisect_right(widths, ub_size, key=lambda w: _Tile(1, height, w).nbytes(dtype))
    return _Tile(1, height, widths[max(fitting - 1, 0)])


class _Kernel:
    def __init__(self, program: Program, x: ArraySpec, tile: _Tile) -> None:
        self.program, self.tile, self.length = program, tile, x.shape[-1]
        self.x = program.tensor("x", x)
        self.y = program.tensor("y", ArraySpec((*x.shape, self.length), x.dtype))
        ub = {name: program.allocate(name, *size) for name, size in tile.buffers(x.dtype).items()}
        self.values = ub["input"].rows(row_pitch(tile.height, x.dtype.itemsize))
        self.sums, self.output = ub["sums"], ub["output"]  # the output is [member, row, column]
        self.staging = ub.get("staging", self.output)

    def stripe(self, batch: Index, members: PerCore, column: Index, width: PerCore) -> None:
        """All the rows of `width` columns, for a group of sequences."""
        program, length, tile = self.program, self.length, self.tile
        x = self.x.at(batch * length).rows(length)
        y = self.y.at(batch * length**2 + column)
        program.barrier_all()  # the stripe before may still be on its way out
        program.fill(self.sums, 0.0, members * tile.width)
        program.fill(self.staging, 0.0, members * tile.height * tile.width)
        program.barrier_v()
        self._finish_block(members)
        for top, height in program.chunks(column, tile.height):
            self._copy_out(y.at(top * length), members, height, width)
        for top, height in program.chunks(width, tile.height):
            for row in self._block(x, y, column + top, members, height, width):
                self._row(row, members, growing=top + row, valid=top + row + 1)
        below = column + width
        for top, height in program.chunks(length - below, tile.height):
            for row in self._block(x, y, below + top, members, height, width):
                self._row(row, members, growing=width, valid=width)

    def _block(
        self, x: View, y: View, top: Index, members: PerCore, height: PerCore, width: PerCore
    ) -> Iterator[Index]:
        """Loop over a block's rows, with its values fetched before and its results sent after."""
        self.program.copy_in(self.values, x.at(top), height, rows=members)
        self.program.barrier_all()
        yield from self.program.loop(height)
        self._finish_block(members)
        self._copy_out(y.at(top * self.length), members, height, width)

    def _row(self, row: Index, members: PerCore, growing: Index, valid: Index) -> None:
        program, tile = self.program, self.tile
        for member in program.loop(members):
            sums = self.sums.at(member * tile.width)
            value = program.read(self.values.at(member * self.values.pitch + row))
            program.adds(sums, sums, value, growing)
        program.barrier_v()
        for member in program.loop(members):
            out = self.staging.at((member * tile.height + row) * tile.width)
            program.exp(out, self.sums.at(member * tile.width), valid)
        program.barrier_v()

    def _finish_block(self, members: PerCore) -> None:
        if self.staging is not self.output:
            count = members * self.tile.height * self.tile.width
            self.program.cast(self.output, self.staging, count, ties_away=True)
        self.program.barrier_all()

    def _copy_out(self, y: View, members: PerCore, height: PerCore, width: PerCore) -> None:
        """One strided copy for each member or for each row, whichever are fewer."""
        program, length, tile = self.program, self.length, self.tile
        # How many there are, and how far apart in y and in the tile.
        outer = (members, length**2, tile.height * tile.width)
        inner = (height, length, tile.width)
        if tile.group > tile.height:
            outer, inner = inner, outer
        (copies, y_step, step), (rows, y_pitch, pitch) = outer, inner
        for copy in program.loop(copies):
            source = self.output.at(copy * step).rows(pitch)
            program.copy_out(y.at(copy * y_step).rows(y_pitch), source, width, rows)
