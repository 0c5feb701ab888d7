"""A proof that a schedule writes every element exactly once, by intervals and without data."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

import hwabs
from hwabs_ipu_sim.placement import rows_per_tile
from hwabs_ipu_sim.schedule import ComputeSet, Run, Schedule
from hwabs_ipu_sim.target import WORKERS
from hwabs_ipu_sim.vertices import Kind, Vertex


class ScheduleError(hwabs.PluginError):
    """A schedule skips an element, writes one twice, or reaches outside what its tile holds."""


def check(schedule: Schedule, tiles: int) -> None:
    """Raise a `ScheduleError` unless workers partition each vertex and vertices the rows."""
    for compute_set in schedule.compute_sets:
        _check_tiles(compute_set, tiles)
    runs = [run for compute_set in schedule.rounds for run in compute_set.runs]
    for vertex in dict.fromkeys(run.vertex for run in runs):
        _check_workers(vertex, schedule.row.width)
    _check_rows("the output", runs, schedule.rows)
    _check_own_rows(schedule, runs, tiles)
    if schedule.convert:
        _check_rows("the statistics", schedule.convert.runs, schedule.rows)


def _check_tiles(compute_set: ComputeSet, tiles: int) -> None:
    free = 0
    for run in sorted(compute_set.runs, key=lambda run: run.tile):
        if run.tile < 0 or run.tile + run.tiles > tiles:
            raise ScheduleError(f"{compute_set.name} uses a tile outside 0 to {tiles - 1}")
        if run.tile < free:
            raise ScheduleError(f"{compute_set.name} has two vertices on tile {run.tile}")
        free = run.tile + run.tiles


def _check_workers(vertex: Vertex, width: int) -> None:
    sizes, offsets = vertex.work_size, vertex.work_offset
    if not len(sizes) == len(offsets) == WORKERS:
        raise ScheduleError(f"{vertex.name} must list {WORKERS} workers")
    if vertex.kind is not Kind.SPLIT_ROWS:
        _check_partition("row", vertex.name, offsets, sizes, vertex.rows)
        return
    if WORKERS % vertex.rows:
        raise ScheduleError(f"{vertex.name} cannot give its rows equal teams")
    # A team's sums make one row's statistics, so its pieces must be that row and no other.
    team = WORKERS // vertex.rows
    for row in range(vertex.rows):
        members = slice(row * team, (row + 1) * team)
        columns = [offset - row * width for offset in offsets[members]]
        _check_partition("column", f"row {row} of {vertex.name}", columns, sizes[members], width)


def _check_rows(tensor: str, runs: Sequence[Run], rows: int) -> None:
    starts = _joined(run.first_rows for run in runs)
    sizes = _joined(np.full(run.tiles, run.vertex.rows) for run in runs)
    _check_partition("row", tensor, starts, sizes, rows)


def _check_own_rows(schedule: Schedule, runs: Iterable[Run], tiles: int) -> None:
    held = rows_per_tile(schedule.placement, tiles)
    stops = held.cumsum()
    for run in runs:
        own = slice(run.tile, run.tile + run.tiles)
        starts = run.first_rows
        foreign = (starts < stops[own] - held[own]) | (starts + run.vertex.rows > stops[own])
        if foreign.any():
            raise ScheduleError(f"tile {run.tile + foreign.argmax()} reads another tile's rows")


def _joined(arrays: Iterable[NDArray[np.int64]]) -> NDArray[np.int64]:
    return np.concatenate([np.empty(0, np.int64), *arrays])


def _check_partition(unit: str, whole: str, starts: ArrayLike, sizes: ArrayLike, end: int) -> None:
    """In order, each interval must start where the last one stopped, from 0 to `end`."""
    starts, sizes = np.asarray(starts), np.asarray(sizes)
    starts, stops = starts[sizes != 0], (starts + sizes)[sizes != 0]
    if ((starts < 0) | (stops < starts) | (stops > end)).any():
        raise ScheduleError(f"a write goes outside the {end} {unit}s of {whole}")
    order = starts.argsort()
    reached, next_start = np.append(0, stops[order]), np.append(starts[order], end)
    for at in np.flatnonzero(reached != next_start)[:1]:
        if reached[at] < next_start[at]:
            raise ScheduleError(f"{unit} {reached[at]} of {whole} is never written")
        raise ScheduleError(f"{unit} {next_start[at]} of {whole} is written twice")
