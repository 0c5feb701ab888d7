"""Runs of vertices as integers, which is how compiled code reads them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hwabs_ipu_sim.schedule import Run
from hwabs_ipu_sim.target import WORKERS
from hwabs_ipu_sim.vertices import Kind, Vertex

# The columns of a table: where a run lies, and then the shape of its vertex.
TILE, TILES, FIRST_ROW, ROW_STRIDE, ROWS, IS_SPLIT, SIZES = range(7)
OFFSETS, COLUMNS = SIZES + WORKERS, SIZES + 2 * WORKERS


def tabulate(runs: Sequence[Run]) -> NDArray[np.int64]:
    """A line for each run, so that the table does not grow with the tiles of an IPU."""
    lines = [[r.tile, r.tiles, r.first_row, r.row_stride, *_shape(r.vertex)] for r in runs]
    return np.array(lines, np.int64)


def _shape(vertex: Vertex) -> list[int]:
    workers = [*vertex.work_size, *vertex.work_offset] or [0] * 2 * WORKERS
    return [vertex.rows, vertex.kind is Kind.SPLIT_ROWS, *workers]
