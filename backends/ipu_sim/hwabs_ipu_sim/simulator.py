"""The kernels: schedule a call, check the schedule, and run its vertices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwabs import ArraySpec, simd
from hwabs_ipu_sim.checker import check
from hwabs_ipu_sim.codelets.table import tabulate
from hwabs_ipu_sim.memory import STATISTICS_BYTES
from hwabs_ipu_sim.schedule import ComputeSet, Schedule, inference_schedule, training_schedule
from hwabs_ipu_sim.target import IpuTarget

Launch = Callable[..., None]

_WORKERS = "hwabs_ipu_sim.codelets.workers"
_TABLE = ("int64", "int64", "int64")
_NO_STATS = np.empty(0, np.float32)


def prepare_layer_norm(target: IpuTarget, x: ArraySpec, *weights: ArraySpec, eps: float) -> Launch:
    schedule = inference_schedule(target, x)
    check(schedule, target.tiles)
    return launcher(schedule, x, *weights, eps=eps, stable=target.stable_algo)


def prepare_norm_ce(target: IpuTarget, x: ArraySpec, *weights: ArraySpec, eps: float) -> Launch:
    schedule = training_schedule(target, x)
    check(schedule, target.tiles)
    return launcher(schedule, x, *weights, eps=eps, stable=target.stable_algo)


def launcher(
    schedule: Schedule, x: ArraySpec, *weights: ArraySpec, eps: float, stable: bool
) -> Launch:
    """A function that runs the schedule as it stands: compiled code checks no bounds."""
    table = tabulate([run for compute_set in schedule.rounds for run in compute_set.runs])
    kernel = simd.native(
        f"{_WORKERS}:normalise_{'stable' if stable else 'vendor'}",
        *(*_TABLE, int, float, simd.Fixed(schedule.convert is not None), "float32"),
        *(spec.dtype for spec in (x, *weights, x)),
    )
    vertices = len(table.lines)
    normalise = kernel.bind(vertices, 2 * x.nbytes // vertices, *table, schedule.row.width, eps)
    if schedule.convert is None:
        return partial(normalise, _NO_STATS)
    convert = _converter(schedule.convert, schedule.rows, x)

    def train(*operands: NDArray[Any]) -> None:
        stats = np.empty((schedule.rows, 2), np.float32)
        normalise(stats, *operands[:-2])
        convert(stats, *operands[-2:])

    return train


def _converter(compute_set: ComputeSet, rows: int, x: ArraySpec) -> Launch:
    table = tabulate(compute_set.runs)
    kernel = simd.native(f"{_WORKERS}:convert", *_TABLE, "float32", x.dtype, x.dtype)
    vertices = len(table.lines)
    return kernel.bind(vertices, 2 * STATISTICS_BYTES * rows // vertices, *table)
