"""A schedule with its memory and its costs, as an `hwabs.Plan`."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwabs import ArraySpec, Plan, Step
from hwabs.planning import runs
from hwabs_ipu_sim.estimators import flops, vendor_cycles, worker_aware_cycles
from hwabs_ipu_sim.memory import STATISTICS_BYTES, Footprint, Memory
from hwabs_ipu_sim.placement import rows_per_tile, sealed
from hwabs_ipu_sim.schedule import ComputeSet, Run, Schedule, inference_schedule, training_schedule
from hwabs_ipu_sim.target import WORKERS, IpuTarget
from hwabs_ipu_sim.vertices import Kind, Vertex

Counts = NDArray[np.int64]

_LEAVES_OUT = (
    "code, stacks, vertex state, exchange buffers, and the caller's copies of the operands and "
    "its other tensors; the target field reserved_bytes keeps room for them"
)
_ASSUMES = (
    "the vendor's vertex estimators, which ignore how workers share a vertex, plus our model of "
    "exchange and sync; none of it has been checked against an IPU"
)
_FLOAT_ASSUMES = "; the vendor has no float32 kernel, and prices one at a cycle for each flop"


def plan_layer_norm(
    target: IpuTarget, x: ArraySpec, scale: ArraySpec, bias: ArraySpec, *, eps: float
) -> Plan:
    schedule = inference_schedule(target, x)
    footprint = Footprint(target, schedule.row, scale.nbytes, bias.nbytes, training=False)
    memory = footprint.memory(schedule.rows, target.ipus, target.tiles)
    broadcast = int(np.count_nonzero(memory["output"])) * schedule.row.width
    steps = [
        _copy(target, memory, {"input": "input_remap"}, x.size),
        _copy(target, memory, {"scale": "scale_bc"}, broadcast, broadcast=True),
        _copy(target, memory, {"bias": "bias_bc"}, broadcast, broadcast=True),
        *(_execute(target, compute_set) for compute_set in schedule.rounds),
        *map(_undef, ("scale_bc", "bias_bc", "input_remap")),
    ]
    row = schedule.row
    tiling = {"grain": row.grain, "interleave": row.interleave, "rounds": len(schedule.rounds)}
    return _plan(schedule, footprint, memory, steps, tiling)


def plan_norm_ce(
    target: IpuTarget, x: ArraySpec, scale: ArraySpec, bias: ArraySpec, *, eps: float
) -> Plan:
    schedule = training_schedule(target, x)
    footprint = Footprint(target, schedule.row, scale.nbytes, bias.nbytes, training=True)
    memory = footprint.memory(schedule.rows, target.ipus, target.tiles)
    normalise, convert = schedule.compute_sets
    # Neither step's operands are all on its own tiles, so each begins with an exchange.
    weights = (memory["output"] > 0) * (scale.nbytes + bias.nbytes)
    statistics = memory["mean"] // schedule.row.itemsize * STATISTICS_BYTES
    steps = [
        _copy(target, memory, {"scale": "scale_cpy", "bias": "bias_cpy"}, scale.size + bias.size),
        _execute(target, normalise, weights, broadcast=True),
        _execute(target, convert, statistics),
        *map(_undef, ("stats", "scale_cpy", "bias_cpy")),
    ]
    return _plan(schedule, footprint, memory, steps, {})


def _plan(
    schedule: Schedule,
    footprint: Footprint,
    memory: Memory,
    steps: Sequence[Step],
    decisions: dict[str, Any],
) -> Plan:
    target = footprint.target
    counts = rows_per_tile(schedule.placement, target.tiles)
    every_run = [run for compute_set in schedule.compute_sets for run in compute_set.runs]
    tiling = {
        "form": "training" if footprint.training else "inference",
        "planner": target.planner,
        "ipus": target.ipus,
        "active_tiles": int(np.count_nonzero(counts)),
        "rows_per_tile": runs(counts),
        **decisions,
        "flops": sum(run.tiles * flops(run.vertex) for run in every_run),
        "worker_aware_cycles": sum(
            max((worker_aware_cycles(run.vertex) for run in compute_set.runs), default=0)
            for compute_set in schedule.compute_sets
        ),
    }
    fits = footprint.fits(schedule.rows, target.ipus)
    return Plan(
        target,
        steps,
        memory,
        clock_hz=target.clock_hz,
        tiling=tiling,
        leaves_out=_LEAVES_OUT,
        assumes=_ASSUMES + ("" if schedule.row.half else _FLOAT_ASSUMES),
        advice="" if fits else footprint.advice(schedule.rows),
        schedule=schedule,
    )


def _exchange_cycles(target: IpuTarget, received: Counts, *, broadcast: bool) -> Counts:
    """Pairs of tiles share a bus, which lets a broadcast reach both at twice the rate."""
    doubled = broadcast and np.count_nonzero(received) > 1
    rate = target.exchange_bytes_per_cycle * (2 if doubled else 1)
    return np.ceil(received / rate).astype(np.int64)


def _sync_cycles(target: IpuTarget, busy: Counts) -> Counts:
    return (busy > 0) * (target.sync_cycles if target.ipus == 1 else target.global_sync_cycles)


def _copy(
    target: IpuTarget,
    memory: Memory,
    copies: dict[str, str],
    elements: int,
    *,
    broadcast: bool = False,
) -> Step:
    received = reduce(np.add, (memory[destination] for destination in copies.values()))
    exchange = _exchange_cycles(target, received, broadcast=broadcast)
    return Step(
        f"copy {' and '.join(copies)}",
        kind="exchange",
        bytes=received,
        overhead_cycles=sealed(_sync_cycles(target, received) + exchange),
        details={"src": list(copies), "dst": list(copies.values()), "elements": elements},
    )


def _execute(
    target: IpuTarget,
    compute_set: ComputeSet,
    received: Counts | None = None,
    *,
    broadcast: bool = False,
) -> Step:
    def on_tiles(figure: Callable[[Vertex], int]) -> Counts:
        figures = np.zeros(target.tiles, np.int64)
        for run in compute_set.runs:
            figures[run.tile : run.tile + run.tiles] = figure(run.vertex)
        return sealed(figures)

    rows = on_tiles(lambda vertex: vertex.rows)
    overhead = _sync_cycles(target, rows) + on_tiles(_idle_slot_cycles)
    if received is not None:
        overhead += _exchange_cycles(target, received, broadcast=broadcast)
    return Step(
        compute_set.name,
        on_tiles(vendor_cycles),
        work=rows,
        bytes=0 if received is None else sealed(received),
        overhead_cycles=sealed(overhead),
        details={"runs": list(map(_describe, compute_set.runs))},
    )


def _idle_slot_cycles(vertex: Vertex) -> int:
    """A one-worker vertex is priced in its own slots, and waits out the other five workers'."""
    return (WORKERS - 1) * vendor_cycles(vertex) if vertex.kind is Kind.CONVERT else 0


def _describe(run: Run) -> dict[str, Any]:
    vertex = run.vertex
    return {
        **run._asdict(),
        "vertex": vertex.name,
        "rows": vertex.rows,
        "work_size": list(vertex.work_size),
        "work_ofs": list(vertex.work_offset),
        "cycles": vendor_cycles(vertex),
        "flops": flops(vertex),
    }


def _undef(tensor: str) -> Step:
    return Step(f"undef {tensor}", kind="undef", details={"tensor": tensor})
