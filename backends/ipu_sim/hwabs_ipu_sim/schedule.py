"""A schedule: every vertex of one call. Plans cost it, and the simulator runs it."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from hwabs import ArraySpec
from hwabs_ipu_sim.placement import Block, place_rows, place_statistics
from hwabs_ipu_sim.rounds import ROUNDS
from hwabs_ipu_sim.target import IpuTarget
from hwabs_ipu_sim.vertices import Row, Vertex, convert_vertex, inference_vertex, training_vertex


class Run(NamedTuple):
    """One vertex on each of some neighbouring tiles, each `row_stride` rows on from the last."""

    vertex: Vertex
    tile: int
    tiles: int
    first_row: int
    row_stride: int

    @property
    def first_rows(self) -> NDArray[np.int64]:
        return self.first_row + self.row_stride * np.arange(self.tiles, dtype=np.int64)


@attrs.frozen
class ComputeSet:
    """The vertices of one step, at most one on a tile."""

    name: str
    runs: tuple[Run, ...]


@attrs.frozen
class Schedule:
    """`rounds` normalise the rows where `placement` put them.

    In the training form, `convert` then moves the statistics to their own tiles and x's dtype.
    """

    rows: int
    row: Row
    placement: tuple[Block, ...]
    rounds: tuple[ComputeSet, ...]
    convert: ComputeSet | None = None

    @property
    def compute_sets(self) -> tuple[ComputeSet, ...]:
        return (*self.rounds, self.convert) if self.convert else self.rounds


def inference_schedule(target: IpuTarget, x: ArraySpec) -> Schedule:
    rows, row = _rows(x)
    placement = tuple(place_rows(rows, target.ipus, target.ipu_tiles))
    done = [0] * len(placement)
    rounds: list[ComputeSet] = []
    for taken in ROUNDS[target.planner](row, [block.rows for block in placement]):
        runs = tuple(_round(row, placement, done, taken))
        rounds.append(ComputeSet(f"normCEInf_{len(rounds)}", runs))
        done = [before + now for before, now in zip(done, taken, strict=True)]
    return Schedule(rows, row, placement, tuple(rounds))


def training_schedule(target: IpuTarget, x: ArraySpec) -> Schedule:
    rows, row = _rows(x)
    placement = tuple(place_rows(rows, target.ipus, target.ipu_tiles))
    statistics = place_statistics(rows, target.ipus, target.ipu_tiles)
    normalise = ComputeSet("normCE", _one_vertex_each(training_vertex, row, placement))
    convert = ComputeSet("float2real", _one_vertex_each(convert_vertex, row, statistics))
    return Schedule(rows, row, placement, (normalise,), convert)


def _rows(x: ArraySpec) -> tuple[int, Row]:
    return math.prod(x.shape[:-1]), Row(x.shape[-1], half=x.dtype.itemsize == 2)


def _round(
    row: Row, placement: Sequence[Block], done: Sequence[int], taken: Sequence[int]
) -> Iterable[Run]:
    for block, skipped, rows in zip(placement, done, taken, strict=True):
        if rows:
            vertex = inference_vertex(row, rows)
            yield Run(vertex, block.tile, block.tiles, block.first_row + skipped, block.rows)


def _one_vertex_each(
    vertex: Callable[[Row, int], Vertex], row: Row, blocks: Iterable[Block]
) -> tuple[Run, ...]:
    return tuple(
        Run(vertex(row, block.rows), block.tile, block.tiles, block.first_row, block.rows)
        for block in blocks
    )
