import json
import pickle

import numpy as np
import pytest

import hwabs
from hwabs import Plan, Step
from hwabs.planning import runs, share

TARGET = hwabs.TargetSpec("acme", tiles=4, ub_size=100)


def made(steps=(), memory=None, **more):
    return Plan(TARGET, steps, memory or {}, **{"clock_hz": 1e3, **more})


def test_a_number_is_for_every_tile_and_a_short_list_leaves_the_rest_idle():
    step = made([Step("s", [5, 2.5], work=3)]).steps[0]
    assert step.compute_cycles.tolist() == [5, 3, 0, 0]
    assert step.work.tolist() == [3, 3, 3, 3]


def test_a_step_lasts_as_long_as_its_slowest_tile_or_its_shared_limit():
    plan = made([Step("a", [10, 8], overhead_cycles=[1, 5]), Step("b", 4, min_cycles=20)])
    assert [step.cycles for step in plan.steps] == [13, 20]
    assert (plan.cycles, plan.compute_cycles, plan.seconds) == (33, 14, 0.033)
    assert plan.balance == (18 / 4 + 4) / 14
    assert [start for start, _ in plan.timeline()] == [0, 13]


def test_fit_is_decided_by_the_worst_tile():
    assert made(memory={"a": [50, 60], "b": 40}).fits
    plan = made(memory={"a": [50, 61, 61], "b": 40}, advice="Use two.")
    assert (plan.fits, plan.peak_bytes, plan.worst_tile, plan.tiles_over) == (False, 101, 1, 2)
    assert str(plan.capacity_error()) == (
        "a call on acme does not fit: tile 1 needs 101 bytes and 100 are available "
        "(largest tensors: a 61, b 40). Use two."
    )


def test_main_memory_can_be_what_does_not_fit():
    assert made(main_memory=(8, 8)).fits
    plan = made(main_memory=(9, 8))
    assert not plan.fits
    assert "needs 9 bytes of main memory and 8 are available" in str(plan.capacity_error())
    assert "main memory needs 9 B of 8 B" in str(plan)


def test_figures_past_64_bits_stay_exact():
    plan = made([Step("s", share(2**70 + 1, 4))], {"a": [2**62], "b": 2**62})
    assert (plan.cycles, plan.peak_bytes) == (2**68 + 1, 2**63)
    assert json.loads(json.dumps(plan.to_dict()))["cycles"] == 2**68 + 1
    assert f"{2**63:,}" in plan.to_html()


@pytest.mark.parametrize(
    ("figure", "message"),
    [
        (-1, "not negative"),
        ([1, float("nan")], "finite"),
        (float("inf"), "finite"),
        ("12", "a number, or one for each tile"),
        (None, "a number, or one for each tile"),
        ([[1], [2]], "a number, or one for each tile"),
        ([1] * 5, "5 tiles on a target of 4"),
    ],
)
def test_a_planners_slip_is_named(figure, message):
    with pytest.raises(hwabs.ArgumentError, match=message):
        made([Step("s", figure)])


def test_a_plan_needs_a_clock():
    with pytest.raises(hwabs.ArgumentError, match="clock_hz"):
        made(clock_hz=0)


def test_a_plan_keeps_its_own_unchangeable_figures():
    cycles = np.array([1, 2, 3, 4])
    plan = made([Step("s", cycles)])
    cycles[:] = 0
    assert plan.cycles == 4
    with pytest.raises(ValueError, match="read-only"):
        plan.steps[0].compute_cycles[0] = 9


def test_share_and_runs():
    assert runs(share(10, 4)) == [[2, 3], [2, 2]]


def test_numpy_values_in_a_planners_records_become_json():
    tiling = {"rows": share(5, 2), "first": np.int64(3)}
    plan = made([Step("s", details=tiling)], tiling=tiling, breakdowns={"pipe": {"V": np.int64(1)}})
    data = json.loads(json.dumps(plan.to_dict()))
    assert data["tiling"] == data["steps"][0]["details"] == {"rows": [3, 2], "first": 3}


def test_to_dict_is_json_and_says_that_cycles_are_estimates(toy_plan):
    data = toy_plan(10).to_dict()
    assert json.loads(json.dumps(data)) == data
    assert (data["version"], data["timing"], data["cycles"]) == (1, "estimated", 130)
    assert data["arguments"][0] == {"shape": [10, 8], "dtype": "float32"}
    assert data["memory"]["x"] == [[2, 96], [2, 64]]
    assert data["steps"][1]["per_tile"]["work"] == [[2, 3], [2, 2]]


def test_a_plan_pickles(toy_plan):
    assert pickle.loads(pickle.dumps(toy_plan(10))).to_dict() == toy_plan(10).to_dict()


def test_a_plan_with_nothing_in_it_still_shows():
    plan = made()
    assert (plan.cycles, plan.balance, plan.fits) == (0, 1, True)
    assert "a call on acme" in str(plan)
    assert "a call on acme" in plan.to_html()
    assert plan.to_trace()["traceEvents"]
