"""Cycles, memory and the tuned planner."""

import json
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwabs
from tests.backends.ipu_sim.support import dtypes, machine, machines, plan, row_counts, widths


def tuned(target="ipu_mk2"):
    return hwabs.get_target(target, planner="tuned")


def test_cycles_add_exchange_and_sync_to_the_inference_form():
    made = plan(17664, 768)
    rows_in, broadcast, sync = 12 * 768 * 2 // 4, 768 * 2 // 8, 90
    assert made.compute_cycles == 55608
    assert made.cycles == 55608 + rows_in + 2 * broadcast + 4 * sync
    assert made.seconds == made.cycles / 1.33e9


def test_training_pays_for_its_fetches_and_for_a_one_worker_conversion():
    made = plan(32, 64, op="norm_ce", target=machine(2))
    copy, normalise, convert = (step.cycles for step in made.steps[:3])
    assert copy == 90 + 128 // 4
    assert normalise == 90 + 256 // 8 + 120 + 16 * (2 * 68 + 256)
    assert convert == 90 + 16 * 8 // 4 + 6 * (20 + 6 * 8)


def test_several_ipus_wait_for_a_global_sync():
    one, two = (plan(48, 64, target=machine(4, per_ipu)) for per_ipu in (4, 2))
    assert two.cycles - one.cycles == 4 * (600 - 90)


def test_one_row_past_a_full_chip_halves_the_balance():
    even, uneven = plan(1472, 768), plan(1473, 768)
    assert (even.compute_cycles, even.balance) == (3592, 1)
    assert uneven.compute_cycles == 7064
    assert uneven.balance == pytest.approx((1471 * 3592 + 7064) / 1472 / 7064)


def test_an_empty_batch_costs_nothing():
    assert plan(0, 768).cycles == plan(0, 768).peak_bytes == 0


def test_leading_axes_are_rows():
    made = hwabs.plan("layer_norm", hwabs.ArraySpec((3, 5, 64), "float16"), target="ipu_mk2")
    assert made.cycles == plan(15, 64).cycles


def test_the_largest_call_that_fits_a_mk2():
    assert (plan(55936, 4096).peak_bytes, plan(55936, 4096).fits) == (638976, True)
    over = plan(55937, 4096)
    assert (over.fits, over.worst_tile, over.tiles_over) == (False, 0, 1)


def test_running_what_does_not_fit_says_what_would():
    x = np.broadcast_to(np.float16(1), (55937, 4096))
    with pytest.raises(hwabs.CapacityError) as raised:
        hwabs.layer_norm(x, target="ipu_mk2")
    for part in ("tile 0", "655360", "638976", "input_remap 319488", "2 IPUs", "55936 rows"):
        assert part in str(raised.value)


def test_a_row_too_wide_for_a_tile_is_not_helped_by_more_ipus():
    assert plan(3, 79872).fits
    assert "no number of IPUs" in plan(3, 79873).advice


def test_the_advice_names_no_machine_that_would_be_refused():
    assert "3282 IPUs would do (more than can be simulated)" in plan(10**9, 768).advice


@settings(derandomize=True, deadline=None, max_examples=60)
@given(machines(2), st.integers(300, 3000), st.sampled_from(["layer_norm", "norm_ce"]))
def test_the_advice_is_just_enough(target, rows, op):
    def attempt(rows, tiles):
        variant = hwabs.get_target(target, tiles=tiles, ub_size=1000)
        return plan(rows, 32, op=op, target=variant)

    advice = attempt(rows, target.tiles).advice
    tiles, most_rows = map(int, re.search(r"tiles=(\d+).* (\d+) rows", advice).groups())
    assert attempt(rows, tiles).fits
    assert not attempt(rows, tiles - target.tiles_per_ipu).fits
    assert attempt(most_rows, target.tiles).fits
    assert not attempt(most_rows + 1, target.tiles).fits


def test_the_training_form_counts_its_input():
    made = plan(8, 64, op="norm_ce", target=machine(4))
    assert made.memory_on(0) == {
        "input": 256, "output": 256, "stats": 16, "mean": 16, "inv_std": 16,
    }  # fmt: skip


def test_float32_weights_take_their_own_size():
    x, scale = hwabs.ArraySpec((4, 64), "float16"), hwabs.ArraySpec((64,), "float32")
    memory = hwabs.plan("layer_norm", x, scale, target="ipu_mk2").memory_on(0)
    assert (memory["scale_bc"], memory["bias_bc"]) == (256, 128)


def test_reserved_bytes_count_on_every_tile():
    made = plan(55936, 4096, target=hwabs.get_target("ipu_mk2", reserved_bytes=1))
    assert (made.fits, made.peak_bytes, made.tiles_over) == (False, 638977, 1472)
    assert "code, stacks" in made.leaves_out


def test_ten_million_rows_plan_without_a_tensor():
    plan(1, 1)
    tracemalloc.start()
    made = plan(10_000_000, 768)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20
    assert "33 IPUs" in made.advice
    assert len(json.dumps(made.to_dict())) < 10_000


def test_a_size_past_the_planners_limit_is_refused():
    with pytest.raises(hwabs.UnsupportedError, match=r"2\*\*56 bytes"):
        plan(10**30, 768)


def test_tuned_has_no_cliff_at_17663_rows():
    vendors, ours, fuller = plan(17663, 768), plan(17663, 768, target=tuned()), plan(17664, 768)
    assert (vendors.compute_cycles, vendors.tiling["worker_aware_cycles"]) == (73208, 16320)
    assert (ours.compute_cycles, ours.tiling["worker_aware_cycles"]) == (55608, 11520)
    assert ours.cycles <= fuller.cycles


def test_tuned_keeps_five_rows_together_where_they_cannot_be_split():
    assert plan(5, 25, target=machine(1)).compute_cycles == 1060
    assert plan(5, 25, target=tuned(machine(1))).compute_cycles == 940


def test_tuned_keeps_a_split_that_helps_the_workers():
    assert plan(4, 768, target=tuned(machine(1))).tiling["worker_aware_cycles"] == 3840


@settings(derandomize=True, deadline=None, max_examples=400)
@given(machines(), row_counts, widths, dtypes)
def test_tuned_is_never_worse_under_either_model(target, rows, width, dtype):
    vendors, ours = (plan(rows, width, dtype, target=t) for t in (target, tuned(target)))
    assert ours.compute_cycles <= vendors.compute_cycles
    assert ours.tiling["worker_aware_cycles"] <= vendors.tiling["worker_aware_cycles"]
    assert ours.cycles <= vendors.cycles
    assert ours.peak_bytes == vendors.peak_bytes
