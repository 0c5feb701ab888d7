"""normCE's vertices: what one tile runs in one step, and how its six workers share it."""

from enum import Enum
from functools import lru_cache
from itertools import pairwise

import attrs

from hwabs_ipu_sim.target import WORKERS

MAX_SPLIT_ROWS = 3


class Kind(Enum):
    TRAINING = "NormCEVertex"
    WHOLE_ROWS = "NormCEInfVertex"
    SPLIT_ROWS = "NormCEInfSplitVertex"
    CONVERT = "Float2RealVertex"


@attrs.frozen
class Row:
    """A row's length and element type, which settle how every vertex of a plan reads it."""

    width: int
    half: bool

    @property
    def itemsize(self) -> int:
        return 2 if self.half else 4

    @property
    def interleave(self) -> bool:
        """Whether the inference vertices use their 16-byte loads."""
        return self.width % 8 == 0 and self.width >= 96 * WORKERS

    @property
    def grain(self) -> int:
        """A worker's piece of a row starts at a multiple of this many elements."""
        if self.interleave:
            return 8
        return 4 if self.half or self.width % 8 == 0 else 2

    def splits(self, rows: int) -> bool:
        """Whether this many rows are shared among workers in pieces."""
        wide_enough = self.width >= (24 if self.half else 12)
        misaligned = self.half and self.width % 2 == 1 and rows > 1
        return rows <= MAX_SPLIT_ROWS and wide_enough and not misaligned


@attrs.frozen
class Vertex:
    """Some consecutive rows, and each worker's share of them.

    Sizes and offsets count elements in a split vertex and rows in the others. The converting
    vertex runs on one worker and has neither.
    """

    kind: Kind
    row: Row
    rows: int
    work_size: tuple[int, ...] = ()
    work_offset: tuple[int, ...] = ()
    interleave: bool = False

    @property
    def name(self) -> str:
        """As the vendor's profiles spell it: `celib::NormCEInfSplitVertex<half,3,true>`."""
        parameters = ["half" if self.row.half else "float"]
        if self.kind is Kind.SPLIT_ROWS:
            parameters.append(str(self.rows))
        if self.kind in (Kind.WHOLE_ROWS, Kind.SPLIT_ROWS):
            parameters.append(str(self.interleave).lower())
        return f"celib::{self.kind.value}<{','.join(parameters)}>"


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@lru_cache(maxsize=256)
def training_vertex(row: Row, rows: int) -> Vertex:
    return Vertex(Kind.TRAINING, row, rows, *_whole_rows(rows))


def convert_vertex(row: Row, rows: int) -> Vertex:
    return Vertex(Kind.CONVERT, row, rows)


@lru_cache(maxsize=256)
def inference_vertex(row: Row, rows: int) -> Vertex:
    if row.splits(rows):
        return Vertex(Kind.SPLIT_ROWS, row, rows, *_pieces(row, rows), interleave=row.interleave)
    return Vertex(Kind.WHOLE_ROWS, row, rows, *_whole_rows(rows), interleave=row.interleave)


def _whole_rows(rows: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Row i goes to bucket i * 6 // rows; workers take the buckets that are not empty."""
    edges = sorted({ceil_div(bucket * rows, WORKERS) for bucket in range(WORKERS + 1)})
    idle = (0,) * (WORKERS + 1 - len(edges))
    return tuple(stop - start for start, stop in pairwise(edges)) + idle, (*edges[:-1], *idle)


def _pieces(row: Row, rows: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Each row gets an equal team, whose members take equal pieces until the row runs out."""
    team = WORKERS // rows
    length = row.grain * ceil_div(ceil_div(row.width, row.grain), team)
    sizes, offsets = [], []
    for worker in range(WORKERS):
        own_row, member = divmod(worker, team)
        size = max(0, min(length, row.width - member * length))
        sizes.append(size)
        offsets.append(own_row * row.width + (member * length if size else 0))
    return tuple(sizes), tuple(offsets)
