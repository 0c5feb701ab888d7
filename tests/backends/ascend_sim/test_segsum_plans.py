import json
import math
import statistics
from itertools import product

import numpy as np
import pytest

import hwabs
from tests.backends.ascend_sim import departures
from tests.backends.ascend_sim.support import SEGSUM_DTYPES, segsum_plan, vectors

TILINGS = vectors("segsum_tiling")
TRACES = {k: row for k, row in vectors("kernel_traces").items() if row["kind"] == "segsum_trace"}
REFUSED = departures.NO_MACHINE | departures.INTEGER_INPUT
RETILED = departures.BATCHES_WRAP | departures.OVER_50_CORES


def plan_of(row):
    given = row["input"]
    fields = {"tiles": given["core_num"], "ub_size": given["ub_bytes"]}
    return segsum_plan(given["shape"], given["dtype"], **fields)


def test_only_the_listed_tilings_depart_from_the_vendors():
    differing = set()
    for name in TILINGS.keys() - REFUSED:
        expected, tiling = dict(TILINGS[name]["expected"]), plan_of(TILINGS[name]).tiling
        status, _ = expected.pop("status"), expected.pop("platform_accepted", None)
        if status != "ok" or expected != {key: tiling[key] for key in expected}:
            differing.add(name)
    assert differing == RETILED | departures.TINY_UB


def test_mended_batch_ranges_cover_every_batch_once():
    for name in RETILED:
        plan = plan_of(TILINGS[name])
        starts, ends = plan.tiling["batch_start"], plan.tiling["batch_end"]
        assert [*starts, math.prod(TILINGS[name]["input"]["shape"][:-1])] == [0, *ends], name
        assert all(start < end for start, end in zip(starts, ends, strict=True))
        assert min(plan.tiling["slide_size"], plan.compute_cycles) > 0
        json.dumps(plan.to_dict())


def test_a_target_made_from_numpy_integers_does_not_wrap_either():
    plan = segsum_plan([2**33, 256], tiles=np.int32(4), ub_size=np.int32(5000))
    assert plan.tiling["batch_end"][-1] == 2**33


def test_a_tiny_ub_does_not_fit():
    for name in departures.TINY_UB:
        plan = plan_of(TILINGS[name])
        assert (plan.fits, plan.peak_bytes) == (False, 448)


def test_impossible_machines_and_dtypes_are_refused():
    for name in REFUSED:
        with pytest.raises(hwabs.ArgumentError, match=r"positive integer|must be float32"):
            plan_of(TILINGS[name])


def test_instruction_counts_match_the_vendors_traces():
    for name in TRACES.keys() - departures.NEVER_ENDS:
        plan, expected = plan_of(TRACES[name]), TRACES[name]["expected"]
        details = plan.steps[-1].details
        ours, theirs = details["instructions"], expected["core_0"]
        assert details["core"] == 0
        assert plan.tiling["tiling_key"] == expected["tiling_key"]
        assert plan.peak_bytes == expected["ub_bytes_used"]
        assert ours.keys() == theirs.keys()
        clamped = {"copy_in": departures.READS_PAST_INPUT, "move": departures.MOVES_PAST_BUFFER}
        for kind, figures in theirs.items():
            assert ours[kind]["calls"] == figures["calls"], (name, kind)
            if name in clamped.get(kind, ()):
                assert ours[kind]["elements"] < figures["elements"], (name, kind)
            else:
                assert ours[kind]["elements"] == figures["elements"], (name, kind)


def test_the_kernel_ends_where_the_vendors_does_not():
    endless = {name for name, row in TRACES.items() if row["expected"]["status"] == "never_ends"}
    assert endless == departures.NEVER_ENDS
    for name in endless:
        given, plan = TRACES[name]["input"], plan_of(TRACES[name])
        written = plan.steps[-1].details["instructions"]["copy_out"]["elements"]
        assert written == plan.tiling["batch_end"][0] * given["shape"][-1] ** 2


def test_compute_cycles_are_the_instruction_prices_added_up():
    def price(instruction, elements):
        return hwabs.cycles(instruction, [[elements]], "FP32", target="ascend_910b1")

    length, barrier = 200, 18
    wide = ("VEC_DUP", "UB_ADD", "VEC_DUP", "UB_EXP", "UB_COPY_OUT", "UB_MOV")
    expected = price("UB_COPY_IN", length) + price("VEC_DUP", length) + barrier
    for row in range(length):
        expected += sum(price(name, length) for name in wide) + price("UB_ADDS", row + 1)
        expected += 6 * barrier + (1 + price("VEC_DUP", row) + barrier if row else 0)
    plan = segsum_plan([length])
    assert plan.compute_cycles == expected
    assert [sum(table.values()) for table in plan.breakdowns.values()] == [expected, expected]
    assert plan.breakdowns["pipe"].keys() == {"V", "S", "MTE2", "MTE3"}


@pytest.mark.parametrize("planner", ["vendor", "tuned"])
@pytest.mark.parametrize("shape", [(0, 3, 8), (2, 3, 0), (0,)])
def test_empty_input_launches_nothing(shape, planner):
    plan = segsum_plan(shape, planner=planner)
    assert (plan.cycles, plan.peak_bytes, plan.fits) == (0, 0, True)


def test_operands_must_fit_in_main_memory_too():
    plan = segsum_plan([200_000])
    assert plan.peak_bytes <= plan.target.ub_size
    assert not plan.fits
    assert str(4 * (200_000 + 200_000**2) + 2**25) in str(plan.capacity_error())


def test_the_tuned_planner_halves_the_cycles_of_mamba_2_shapes():
    gains = []
    for batches, length, dtype in product([1, 24, 192, 2560, 16384], [64, 128, 256], SEGSUM_DTYPES):
        vendor = segsum_plan([batches, length], dtype)
        tuned = segsum_plan([batches, length], dtype, planner="tuned")
        assert tuned.fits
        assert tuned.cycles < vendor.cycles
        gains.append(vendor.compute_cycles / tuned.compute_cycles)
    assert min(gains) > 2
    assert statistics.geometric_mean(gains) > 2.5


@pytest.mark.parametrize("length", [1024, 4096, 30000])
def test_the_tuned_planner_spreads_one_sequence_over_all_cores(length):
    assert segsum_plan([length]).tiling["need_core_num"] == 1
    tuned = segsum_plan([length], planner="tuned")
    assert tuned.tiling["need_core_num"] == 48
    assert tuned.steps[-1].compute_cycles.all()
