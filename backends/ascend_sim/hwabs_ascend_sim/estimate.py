"""From a program to a plan: the vendor's cycles, and what published timings add to them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from hwabs.planning import Plan, Step
from hwabs_ascend_sim.affine import PerCore, each_core, on_core
from hwabs_ascend_sim.chips import AscendTarget
from hwabs_ascend_sim.machine import Executable
from hwabs_ascend_sim.pricing import Tally, pipe_of, tally
from hwabs_ascend_sim.program import Program, Space

# The cycles that an instruction takes beyond the vendor's price, by its pipe.
# benchmarks/ascend_timings.py fits them, and checks the result on other timings.
OVERHEAD_CYCLES = {"V": 17, "MTE2": 130, "MTE3": 130, "S": 0}

_ASSUMES = (
    "each core runs one instruction at a time at the vendor's prices (a scalar read at an assumed "
    "1 cycle), plus overheads fitted to published timings of other kernels, and all cores share "
    "the bandwidth to main memory"
)
_LEAVES_OUT = "double buffering, and whatever else the application keeps in main memory"


class Launch(NamedTuple):
    """A kernel's program for one call, with what the plan says about it.

    `advice` is for a call that overflows UB.
    """

    name: str
    program: Program
    tiling: Mapping[str, Any]
    work: PerCore
    unit: str
    advice: str = ""
    workspace_bytes: int = 0


def make_plan(target: AscendTarget, launch: Launch) -> Plan:
    program = launch.program
    kernel = _kernel_step(target, launch, tally(program))
    start_cycles = round(target.launch_us * target.clock_mhz) if program.cores else 0
    instructions = kernel.details["instructions"]
    by_pipe: Counter[str] = Counter()
    for name, figures in instructions.items():
        by_pipe[pipe_of(name)] += figures["cycles"]
    buffers = program.bytes_in(Space.UB)
    main_bytes = sum(program.bytes_in(Space.MAIN).values()) + launch.workspace_bytes
    return Plan(
        target,
        [Step("launch", kind="launch", min_cycles=start_cycles), kernel],
        {name: [size] * program.cores for name, size in buffers.items()},
        clock_hz=target.clock_mhz * 1e6,
        main_memory=(main_bytes, target.memory_bytes),
        tiling={"planner": target.planner, **launch.tiling},
        breakdowns={
            "instruction": {name: figures["cycles"] for name, figures in instructions.items()},
            "pipe": dict(by_pipe.most_common()),
        },
        leaves_out=_LEAVES_OUT,
        assumes=_ASSUMES,
        advice=launch.advice if sum(buffers.values()) > target.ub_size else "",
        schedule=Executable(program),
    )


def _kernel_step(target: AscendTarget, launch: Launch, totals: dict[str, Tally]) -> Step:
    cores = launch.program.cores
    compute = each_core(sum(total.cycles for total in totals.values()), cores)
    moved = each_core(sum(total.main_memory_bytes for total in totals.values()), cores)
    overhead = sum(total.calls * OVERHEAD_CYCLES[pipe_of(name)] for name, total in totals.items())
    bytes_per_cycle = target.bandwidth_gb_per_s * 1e3 / target.clock_mhz
    slowest = max(range(cores), key=compute.__getitem__, default=0)
    return Step(
        launch.name,
        compute,
        work=each_core(launch.work, cores),
        unit=launch.unit,
        bytes=moved,
        overhead_cycles=each_core(overhead, cores),
        min_cycles=sum(moved) / bytes_per_cycle,
        details={"core": slowest, "instructions": instructions_on(slowest, totals)},
    )


def instructions_on(core: int, totals: dict[str, Tally]) -> dict[str, dict[str, int]]:
    """The calls, elements and cycles of each instruction that one core runs, dearest first."""
    fields = ("calls", "elements", "cycles")
    table = {
        name: {field: on_core(getattr(total, field), core) for field in fields}
        for name, total in totals.items()
    }
    issued = (name for name in table if table[name]["calls"])
    return {name: table[name] for name in sorted(issued, key=lambda name: -table[name]["cycles"])}
