"""What a plan says in words and tables."""

import json
import textwrap

import numpy as np

from hwabs._rendering.sheet import Fact, Sheet, Table, Toned
from hwabs.planning._plan import Plan
from hwabs.planning._records import as_json
from hwabs.planning._step import Step
from hwabs.text import bytes_text, seconds_text

ESTIMATES = "Cycles and estimated times come from a model; they are not measurements."


def plan_sheet(plan: Plan) -> Sheet:
    notes = [
        ESTIMATES,
        plan.assumes and f"The model: {plan.assumes}.",
        plan.leaves_out and f"Memory leaves out {plan.leaves_out}.",
    ]
    advice = "" if plan.fits else plan.advice
    tables = [_steps(plan), _memory(plan), *_breakdowns(plan), _tiling(plan)]
    return Sheet(plan.title, _facts(plan), tables, list(filter(None, notes)), advice)


def verdict(fits: bool) -> Toned:
    return Toned("yes", "good") if fits else Toned("no", "bad")


def _facts(plan: Plan) -> list[Fact]:
    tiles, limit = plan.target.tiles, plan.target.ub_size
    memory = f"tile {plan.worst_tile} needs {plan.peak_bytes:,} of {limit:,} bytes"
    if plan.tiles_over:
        memory += f"; over on {plan.tiles_over:,} of {tiles:,} tiles"
    if main := plan.main_memory:
        memory += f"; main memory needs {bytes_text(main.needed)} of {bytes_text(main.available)}"
    working = np.count_nonzero(sum(step.compute_cycles for step in plan.steps))
    return [
        Fact("Fits", verdict(plan.fits).text, memory, verdict(plan.fits).tone),
        Fact("Estimated cycles", f"{plan.cycles:,}", f"{plan.compute_cycles:,} of them compute"),
        Fact("Estimated time", seconds_text(plan.seconds), f"at {plan.clock_hz / 1e6:,g} MHz"),
        Fact("Tile balance", f"{plan.balance:.1%}", f"{working:,} of {tiles:,} tiles compute"),
    ]


def _steps(plan: Plan) -> Table:
    columns = ["step", "tiles", "each does", "moves", "compute", "cycles", "balance"]
    return Table("Steps", columns, list(map(_step, plan.steps)), words=["step"])


def _step(step: Step) -> list[str]:
    if not step.tile_cycles.any():
        return [step.name, "", "", "", "", f"{step.cycles:,}", ""]
    work = step.work[step.work > 0]
    amounts = sorted({int(work.min()), int(work.max())}) if work.size else []
    return [
        step.name,
        f"{np.count_nonzero(step.tile_cycles):,}",
        "-".join(f"{amount:,}" for amount in amounts) + f" {step.unit}" if amounts else "",
        bytes_text(step.bytes.sum(dtype=float)) if step.bytes.any() else "",
        f"{step.compute_cycles.max():,}" if step.compute_cycles.any() else "",
        f"{step.cycles:,}",
        f"{step.balance:.1%}",
    ]


def _memory(plan: Plan) -> Table:
    limit = plan.target.ub_size

    def line(name: str, size: int, tone: str = "") -> list[Toned]:
        return [Toned(text, tone) for text in (name, f"{size:,}", f"{size / limit:.1%}")]

    rows = [line(name, size) for name, size in plan.memory_on(plan.worst_tile).items()]
    rows += [
        line("total", plan.peak_bytes, verdict(not plan.tiles_over).tone),
        line("limit", limit),
    ]
    title = f"Memory on the worst tile, {plan.worst_tile}"
    return Table(title, ["tensor", "bytes", "of limit"], rows, words=["tensor"])


def _breakdowns(plan: Plan) -> list[Table]:
    tables = []
    for by, cycles in plan.breakdowns.items():
        total = sum(cycles.values()) or 1
        dearest_first = sorted(cycles.items(), key=lambda entry: -entry[1])
        rows = [[name, f"{spent:,}", f"{spent / total:.1%}"] for name, spent in dearest_first]
        tables.append(Table(f"Cycles by {by}", [by, "cycles", "share"], rows, words=[by]))
    return tables


def _tiling(plan: Plan) -> Table:
    rows = [[name, _brief(value)] for name, value in as_json(plan.tiling).items()]
    return Table("Tiling", ["decision", "value"], rows, words=["decision", "value"])


def _brief(value: object) -> str:
    if isinstance(value, str):
        return value
    return textwrap.shorten(json.dumps(value), 56, placeholder=" ...")
