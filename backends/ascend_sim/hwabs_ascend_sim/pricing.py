"""Count a program's instructions and cycles in closed form, without walking its loops.

Two kinds of loop dependence have a closed form here, and they cover triangular work: a trip count
that is linear in one outer counter, and an element count that rises by one with each trip.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from hwabs_ascend_sim import cycle_model, cycle_tables
from hwabs_ascend_sim.affine import Affine, PerCore, as_affine
from hwabs_ascend_sim.cycle_model import Rate
from hwabs_ascend_sim.program import Instruction, Loop, Program

# The vendor's model prices lone instructions. Which one stands for each of ours is our choice.
PRICED_AS = {
    "copy_in": "UB_COPY_IN",
    "copy_out": "UB_COPY_OUT",
    "move": "UB_MOV",
    "cast": "CAST",
    "fill": "VEC_DUP",
    "adds": "UB_ADDS",
    "add": "UB_ADD",
    "sub": "UB_SUB",
    "mul": "UB_MUL",
    "div": "UB_DIV",
    "sqrt": "UB_SQRT",
    "exp": "UB_EXP",
    "row_sum": "UB_ROWSUM",
    "expand": "UB_EXPAND",
}
_BARRIER = cycle_tables.FIXED_CYCLES["BAR.V"]
_SYNC = cycle_tables.FIXED_CYCLES["SYNC_SRC"] + cycle_tables.FIXED_CYCLES["SYNC_DST"]
SCALAR_PIPE_CYCLES = {
    "barrier_v": _BARRIER,
    "barrier_all": _BARRIER,  # an assumption: the model has no figure for it
    "sync_v_to_s": _SYNC,
    "sync_s_to_v": _SYNC,
    "scalar_read": 1,  # an assumption: what the model charges the pipe's other instructions
}
_COPIES = ("copy_in", "copy_out")


class Tally(NamedTuple):
    """What each core spends on one kind of instruction."""

    calls: PerCore = 0
    elements: PerCore = 0
    cycles: PerCore = 0
    main_memory_bytes: PerCore = 0


class _Nest(NamedTuple):
    """The loops around an instruction."""

    trips: tuple[Affine, ...] = ()
    runs: PerCore = 1
    # Sums factorise only while no counter bears on two things. These depths are spoken for.
    coupled: frozenset[int] = frozenset()


def pipe_of(name: str) -> str:
    return cycle_tables.INSTRUCTIONS[PRICED_AS[name]].pipe if name in PRICED_AS else "S"


def tally(program: Program) -> dict[str, Tally]:
    """The totals for each kind of instruction in the program."""
    parts: dict[str, list[Tally]] = {}
    for instruction, nest in _walk(program.body, _Nest()):
        parts.setdefault(instruction.name, []).append(_price(instruction, nest))
    return {name: Tally(*map(sum, zip(*each, strict=True))) for name, each in parts.items()}


def _walk(body: list[Instruction | Loop], nest: _Nest) -> Iterator[tuple[Instruction, _Nest]]:
    for item in body:
        if isinstance(item, Loop):
            yield from _walk(item.body, _enter(nest, item.trips))
        else:
            yield item, nest


def _enter(nest: _Nest, trips: Affine) -> _Nest:
    if not trips.steps:
        return _Nest((*nest.trips, trips), nest.runs * trips.start, nest.coupled)
    if len(trips.steps) > 1 or nest.coupled & trips.steps.keys():
        raise ValueError("no closed form: a trip count may follow one free loop counter")
    [(outer, step)] = trips.steps.items()
    last = trips.start + step * (nest.trips[outer].start - 1)
    runs = nest.runs * (trips.start + last) // 2
    return _Nest((*nest.trips, trips), runs, nest.coupled | {outer, len(nest.trips)})


def _price(instruction: Instruction, nest: _Nest) -> Tally:
    itemsize = instruction.operands[0].dtype.itemsize if instruction.name in _COPIES else 0
    rate = _rate(instruction.name, itemsize)
    count = as_affine(instruction.count)
    if count.steps:
        terms = _series_terms(count, nest)
        # How often the whole series is gone through. With no terms, `runs` is 0 too.
        series = nest.runs // (terms + (terms == 0))
        elements = series * (terms * (2 * count.start + terms - 1) // 2)
        return Tally(nest.runs, elements, series * rate.series_cycles(count.start, terms))
    each = count.start * instruction.rows
    elements = nest.runs * each
    moved = elements * itemsize if itemsize else 0
    return Tally(nest.runs, elements, nest.runs * rate.cycles(each), moved)


def _series_terms(count: Affine, nest: _Nest) -> PerCore:
    """How many consecutive integers a growing count takes: its counters are one number's digits."""
    depths = sorted(count.steps, reverse=True)
    trips = [nest.trips[depth].start for depth in depths]
    for place, depth in enumerate(depths):
        if depth in nest.coupled or np.any(count.steps[depth] != math.prod(trips[:place])):
            raise ValueError("no closed form: an element count may only rise by one each trip")
    return math.prod(trips)


@cache
def _rate(name: str, copied_itemsize: int) -> Rate:
    if name in SCALAR_PIPE_CYCLES:
        return Rate(SCALAR_PIPE_CYCLES[name], repeat_cycles=0, repeat_elements=1)
    # The tables have no BF16, whose defaults would make it cheaper to copy than FP16.
    return cycle_model.rate(PRICED_AS[name], "FP16" if copied_itemsize == 2 else "FP32")
