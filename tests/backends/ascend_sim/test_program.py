"""The simulator itself: its closed-form prices and its barriers, against a walk of every trip."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwabs
from hwabs_ascend_sim import kernels
from hwabs_ascend_sim.affine import as_affine, on_core
from hwabs_ascend_sim.encoding import encode
from hwabs_ascend_sim.estimate import instructions_on
from hwabs_ascend_sim.machine import BufferOverrunError, Machine
from hwabs_ascend_sim.pricing import PRICED_AS, SCALAR_PIPE_CYCLES, pipe_of, tally
from hwabs_ascend_sim.program import Loop, Program, Space
from tests.backends.ascend_sim.support import chip


def value(index, core, counters):
    index = as_affine(index)
    return on_core(index.start, core) + sum(counters[d] * s for d, s in index.steps.items())


def walk(body, core, counters=()):
    for item in body:
        if isinstance(item, Loop):
            for trip in range(value(item.trips, core, counters)):
                yield from walk(item.body, core, (*counters, trip))
        else:
            yield item, counters


@st.composite
def programs(draw, ops, planners):
    op, dtype = draw(st.sampled_from(ops)), draw(st.sampled_from(["float32", "float16"]))
    x = hwabs.ArraySpec((draw(st.integers(1, 12)), draw(st.integers(1, 80))), dtype)
    target = chip(
        tiles=draw(st.integers(1, 5)),
        ub_size=draw(st.integers(448, 3000) | st.integers(448, 20000)),
        planner=draw(st.sampled_from(planners)),
    )
    if op == "segsum":
        return kernels.segsum.build(target, x).program
    weights = hwabs.ArraySpec(x.shape[1:], dtype)
    statistics = [hwabs.ArraySpec(x.shape[:1], "float32")] * (2 if op == "normalize" else 0)
    return getattr(kernels, op).build(target, x, *statistics, weights, weights, eps=0).program


@settings(max_examples=40, derandomize=True, deadline=None)
@given(programs(["segsum", "segsum", "layer_norm"], ["vendor", "tuned"]))
def test_closed_forms_equal_a_walk(program):
    for core in {0, program.cores - 1}:
        issued = Counter()
        for item, counters in walk(program.body, core):
            narrow = item.name.startswith("copy") and item.operands[0].dtype.itemsize == 2
            elements = value(item.count, core, counters) * on_core(item.rows, core)
            issued[item.name, elements, "FP16" if narrow else "FP32"] += 1
        walked = {}
        for (name, elements, dtype), calls in issued.items():
            price = SCALAR_PIPE_CYCLES.get(name) or hwabs.cycles(
                PRICED_AS[name], [[elements]], dtype, target="ascend_910b1"
            )
            totals = walked.setdefault(name, Counter())
            totals.update(calls=calls, elements=calls * elements, cycles=calls * price)
        assert instructions_on(core, tally(program)) == walked


def accesses(item, core, counters):
    """The UB elements that an instruction touches, each with whether it writes them."""
    for position, view in enumerate(item.operands):
        one_per_row = (item.name, position) in (("row_sum", 0), ("expand", 1))
        count = 1 if one_per_row else value(item.count, core, counters)
        writes = position == 0 and item.name != "scalar_read"
        for row in range(on_core(item.rows, core) if view.buffer.space is Space.UB else 0):
            start = value(view.offset, core, counters) + row * view.pitch
            yield from (((view.buffer, start + element), writes) for element in range(count))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(programs(["segsum", "segsum", "normalize", "layer_norm"], ["tuned"]))
def test_the_tuned_kernels_save_no_barrier_that_they_need(program):
    in_flight = {}  # for each element, the (pipe, writes) of accesses that nothing has waited for
    for item, counters in walk(program.body, core := program.cores - 1):
        if item.name == "barrier_all":
            in_flight.clear()
        elif item.name == "barrier_v":
            # This orders vector instructions among themselves, but not against other pipes.
            for pending in in_flight.values():
                pending |= {("settled", writes) for pipe, writes in pending if pipe == "V"}
                pending -= {("V", True), ("V", False)}
        touched, pipe = list(accesses(item, core, counters)), pipe_of(item.name)
        for element, writes in touched:
            for earlier, wrote in in_flight.get(element, ()):
                # The scalar unit issues every instruction, so its reads are over by then.
                ordered = earlier == "S" or (earlier, pipe) == ("settled", "V")
                assert ordered or not (writes or wrote), (item.name, element[0].name, earlier)
        for element, writes in touched:
            in_flight.setdefault(element, set()).add((pipe, writes))


def test_a_dependence_with_no_closed_form_is_refused_rather_than_mispriced():
    program = Program(1)
    buffer = program.allocate("buffer", 64)
    for outer in program.loop(8):
        for inner in program.loop(outer):
            program.fill(buffer, 0.0, inner)
    with pytest.raises(ValueError, match="no closed form"):
        tally(program)


def copy_through_ub(dtype="float32", fetched=16, first=0, cores=1):
    """Copy 16 elements out of a buffer that `fetched` were copied into."""
    program, spec = Program(cores), hwabs.ArraySpec([16], dtype)
    x, y = program.tensor("x", spec), program.tensor("y", spec)
    buffer = program.allocate("buffer", 16, spec.dtype)
    program.allocate("neighbour", 16)
    program.copy_in(buffer.at(first), x, fetched)
    program.copy_out(y, buffer, 16)
    return program, np.ones(16, spec.dtype), np.zeros(16, spec.dtype)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_fresh_ub_is_poisoned_on_every_run(dtype):
    for fetched in (16, 10):
        program, x, y = copy_through_ub(dtype, fetched)
        Machine(encode(program), 1024).run(x, y)
        np.testing.assert_array_equal(y.astype("f4"), [1] * fetched + [np.nan] * (16 - fetched))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"first": 1}, "copy_in on core 0 overruns 'buffer', which has 64 bytes"),
        ({"first": -1}, "overruns 'buffer'"),
        ({"fetched": -1}, "overruns 'buffer'"),
        ({"first": np.array([0, 0, 8], object), "cores": 3}, "on core 2"),
    ],
)
def test_an_overrun_is_an_error(fields, message):
    program, x, y = copy_through_ub(**fields)
    with pytest.raises(BufferOverrunError, match=message):
        Machine(encode(program), 1024).run(x, y)


def test_main_memory_is_bounded_too_on_any_trip_and_row():
    program = Program(1)
    y = program.tensor("y", hwabs.ArraySpec([31], "float32"))
    buffer = program.allocate("buffer", 8)
    for trip in program.loop(2):
        program.copy_out(y.at(trip * 16).rows(8), buffer, 8, rows=2)
    guarded = np.zeros(32, np.float32)
    with pytest.raises(BufferOverrunError, match="overruns 'y'"):
        Machine(encode(program), 1024).run(guarded[:31])
    assert np.isnan(guarded[:16]).all()
    assert not guarded[16:].any()


def test_buffers_come_from_a_ub_of_the_targets_size():
    with pytest.raises(hwabs.CapacityError, match="128 bytes of UB, and 127 are"):
        Machine(encode(copy_through_ub()[0]), 127)
