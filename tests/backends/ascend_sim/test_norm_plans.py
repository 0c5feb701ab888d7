import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwabs
from hwabs_ascend_sim import normalize_tmp_size
from hwabs_ascend_sim.estimate import instructions_on
from hwabs_ascend_sim.pricing import tally
from hwabs_ascend_sim.program import Program
from hwabs_ascend_sim.row_routines import Operands, RowRoutines, rows_per_pass
from hwabs_ascend_sim.sizes import row_pitch
from tests.backends.ascend_sim import departures
from tests.backends.ascend_sim.support import chip, normalize_plan, vectors


def tmp_size_of(given):
    return normalize_tmp_size(
        given["shape"],
        x_itemsize=given["type_size_t"],
        scale_itemsize=given["type_size_u"],
        arch=given["arch"],
        compute_rstd=given["is_compute_rstd"],
        only_output=given["is_only_output"],
    )


def test_scratch_sizes_match_the_vendors():
    causes = {
        "rstd_required": "compute_rstd",
        "only_output_unsupported": "only_output",
        "type_size_u_zero": "scale_itemsize",
        "type_size_t_zero": "x_itemsize",
    }
    for name, row in vectors("normalize_tmp").items():
        expected = row["expected"]
        if expected["status"] != "ok" or name in departures.NEGATIVE_SIZE:
            cause = causes.get(expected.get("error"), "shape|x_itemsize")
            with pytest.raises(hwabs.ArgumentError, match=cause):
                tmp_size_of(row["input"])
        elif name in departures.SCRATCH_WRAPS:
            least, most = tmp_size_of(row["input"])
            assert max(least, most) >= 2**32 > expected["max_bytes"], name
        else:
            assert tmp_size_of(row["input"]) == (expected["min_bytes"], expected["max_bytes"]), name


def test_scratch_sizes_do_not_wrap_for_numpy_integers_either():
    shape = np.array([65536, 8192], np.int32)
    sizes = normalize_tmp_size(shape, x_itemsize=np.int32(4), scale_itemsize=4, arch="DAV_2201")
    assert sizes == (262144, 2**32 + 65536)


def test_an_unknown_architecture_is_refused():
    with pytest.raises(hwabs.ArgumentError, match="DAV_2201"):
        normalize_tmp_size([4, 32], x_itemsize=4, scale_itemsize=4, arch="910B")


def test_instruction_counts_match_the_vendors_traces():
    traces = [row for row in vectors("kernel_traces").values() if row["kind"] == "normalize_trace"]
    assert traces
    for row in traces:
        given, expected = row["input"], row["expected"]
        (rows, width), program = given["shape"], Program(1)
        x_dtype, scale_dtype = (np.dtype(f"f{given[f'type_size_{key}']}") for key in "tu")
        pitch = row_pitch(width, x_dtype.itemsize)
        values = program.allocate("x", rows * pitch, x_dtype).rows(pitch)
        statistic = program.allocate("statistic", rows)
        weights = program.allocate("weights", width, scale_dtype)
        scale, bias = (weights if given[key] else None for key in ("use_gamma", "use_beta"))
        narrow = scale_dtype.itemsize == 2
        per_pass = rows_per_pass(given["tmp_bytes"], rows, pitch, narrow_weights=narrow)
        operands = Operands(values, values, statistic, statistic, statistic, scale, bias)
        scratch = program.allocate("scratch", given["tmp_bytes"] // 4)
        RowRoutines(program, operands, width, scratch, per_pass).normalize(rows, 1e-5)

        counts = instructions_on(0, tally(program))
        for figures in counts.values():
            del figures["cycles"]
        assert (per_pass, counts) == (expected["rows_per_pass"], expected["ops"]), row["id"]


def test_a_scratch_that_the_vendor_would_overrun_holds_no_rows():
    assert rows_per_pass(128, rows=4, pitch=32, narrow_weights=True) == 0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.integers(1, 100_000),
    width=st.integers(1, 8000),
    dtype=st.sampled_from(["float32", "float16"]),
    name=st.sampled_from(["ascend_910b3", "ascend_310p", "ascend_950"]),
)
def test_rows_are_shared_evenly_with_scratch_between_the_two_sizes(rows, width, dtype, name):
    plan = normalize_plan((rows, width), dtype, name=name)
    tiling, itemsize = plan.tiling, np.dtype(dtype).itemsize
    least, most = normalize_tmp_size(
        (tiling["rows_per_tile"], width),
        x_itemsize=itemsize,
        scale_itemsize=itemsize,
        arch=plan.target.arch,
    )
    assert plan.fits
    assert least <= tiling["tmp_bytes"] == plan.memory_on(0).get("scratch", 0) <= most
    work = plan.steps[-1].work
    assert work.sum() == rows
    assert work.max() - work.min() <= 1


def test_advice_names_a_scratch_that_is_too_large():
    assert "smaller tmp_bytes" in normalize_plan((4096, 4096), tmp_bytes=150_000).advice


def test_the_950_needs_no_scratch_and_so_takes_longer_rows():
    assert not normalize_plan((1, 12000)).fits
    assert normalize_plan((1, 12000), name="ascend_950").fits


@pytest.mark.parametrize("op", ["normalize", "layer_norm"])
def test_an_empty_batch_launches_nothing(op):
    statistics = [hwabs.ArraySpec([0], "float32")] * (2 if op == "normalize" else 0)
    plan = hwabs.plan(op, hwabs.ArraySpec((0, 8), "float32"), *statistics, target=chip())
    assert (plan.cycles, plan.peak_bytes) == (0, 0)


def test_the_tuned_planner_works_in_place_and_so_takes_rows_of_8192():
    assert not normalize_plan((1, 8192)).fits
    assert normalize_plan((1, 8192), planner="tuned").fits


def test_the_tuned_planner_needs_no_scalar_reads():
    vendor, tuned = (normalize_plan((4096, 128), planner=name) for name in ("vendor", "tuned"))
    assert "scalar_read" in vendor.breakdowns["instruction"]
    assert "scalar_read" not in tuned.breakdowns["instruction"]
    assert tuned.compute_cycles < vendor.compute_cycles


@pytest.mark.parametrize(("width", "tuned_fits"), [(8177, True), (9809, False)])
def test_the_advice_gives_the_longest_row(width, tuned_fits):
    def planned(width, planner="vendor"):
        target = hwabs.get_target("ascend_910b1", planner=planner)
        return hwabs.plan("layer_norm", hwabs.ArraySpec((2, width), "float32"), target=target)

    advice = planned(width).advice
    assert "the longest that fits has 8176 values" in advice
    assert planned(8176).fits
    assert ("tuned" in advice) == planned(width, "tuned").fits == tuned_fits
