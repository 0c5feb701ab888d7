"""A compute set's vertices as integers, which is how compiled code reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwabs_ipu_sim.schedule import Run
from hwabs_ipu_sim.target import WORKERS
from hwabs_ipu_sim.vertices import Kind, Vertex

# The columns of `Table.shapes`.
ROWS, IS_SPLIT, SIZES, OFFSETS, COLUMNS = 0, 1, 2, 2 + WORKERS, 2 + 2 * WORKERS


class Table(NamedTuple):
    """Each vertex's first row, and the line of `shapes` that it shares with the rest of its run."""

    first_rows: NDArray[np.int64]
    lines: NDArray[np.int64]
    shapes: NDArray[np.int64]


def tabulate(runs: Sequence[Run]) -> Table:
    """No round reads another's results, so vertices go in row order: tile by tile."""
    first_rows = np.concatenate([run.first_rows for run in runs])
    lines = np.repeat(np.arange(len(runs), dtype=np.int64), [run.tiles for run in runs])
    order = first_rows.argsort(kind="stable")
    shapes = np.array([_shape(run.vertex) for run in runs], np.int64)
    return Table(first_rows[order], lines[order], shapes)


def _shape(vertex: Vertex) -> list[int]:
    workers = [*vertex.work_size, *vertex.work_offset] or [0] * 2 * WORKERS
    return [vertex.rows, vertex.kind is Kind.SPLIT_ROWS, *workers]
