"""The kernels: check the schedule of a call's plan, and run its vertices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwabs import ArraySpec, Plan, simd
from hwabs_ipu_sim.checker import check
from hwabs_ipu_sim.codelets.table import tabulate
from hwabs_ipu_sim.memory import STATISTICS_BYTES
from hwabs_ipu_sim.schedule import Run, Schedule
from hwabs_ipu_sim.target import IpuTarget
from hwabs_ipu_sim.vertices import ceil_div

Launch = Callable[..., None]

_WORKERS = "hwabs_ipu_sim.codelets.workers"
_TABLE = (int, "int64")
_NO_STATS = np.empty(0, np.float32)


def prepare(target: IpuTarget, x: ArraySpec, *weights: ArraySpec, eps: float, plan: Plan) -> Launch:
    check(plan.schedule, target.tiles)
    return launcher(plan.schedule, x, *weights, eps=eps, stable=target.stable_algo)


def launcher(
    schedule: Schedule, x: ArraySpec, *weights: ArraySpec, eps: float, stable: bool
) -> Launch:
    """A function that runs the schedule as it stands: compiled code checks no bounds."""
    runs = [run for compute_set in schedule.rounds for run in compute_set.runs]
    kernel = simd.native(
        f"{_WORKERS}:normalise_{'stable' if stable else 'vendor'}",
        *(*_TABLE, int, float, simd.Fixed(schedule.convert is not None), "float32"),
        *(spec.dtype for spec in (x, *weights, x)),
    )
    normalise = _over_tiles(kernel, runs, 2 * x.nbytes, schedule.row.width, eps)
    if schedule.convert is None:
        return partial(normalise, _NO_STATS)
    kernel = simd.native(f"{_WORKERS}:convert", *_TABLE, "float32", x.dtype, x.dtype)
    convert = _over_tiles(kernel, schedule.convert.runs, 2 * STATISTICS_BYTES * schedule.rows)

    def train(*operands: NDArray[Any]) -> None:
        stats = np.empty((schedule.rows, 2), np.float32)
        normalise(stats, *operands[:-2])
        convert(stats, *operands[-2:])

    return train


def _over_tiles(kernel: simd.Native, runs: Sequence[Run], moved_bytes: int, *more: Any) -> Launch:
    tiles = max(run.tile + run.tiles for run in runs)
    return kernel.bind(tiles, ceil_div(moved_bytes, tiles), len(runs), tabulate(runs), *more)
