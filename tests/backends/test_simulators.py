"""What both simulators promise: the right norm for any finite row, and routes that stay small."""

import gc
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hwabs
from hwabs_ascend_sim.program import Program
from hwabs_ipu_sim.schedule import Schedule
from tests.backends.extreme_rows import check, rows_for

TARGETS = ["ipu_mk2", "ascend_910b1", "ascend_950"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("size", "eps"), [(1e20, 1e-5), (1e-30, 0)])
def test_a_row_whose_squares_leave_float32(target, size, eps):
    y = hwabs.layer_norm(np.float32([size, -size, 3 * size, 0]), eps=eps, target=target)
    assert_allclose(y, [0.169, -1.183, 1.521, -0.507], atol=5e-4)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("eps", [1e-60, 1e-300, 1e300])
def test_zeros_with_an_eps_that_float32_cannot_hold(target, dtype, eps):
    assert_array_equal(hwabs.layer_norm(np.zeros((3, 8), dtype), eps=eps, target=target), 0)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("op", ["layer_norm", "norm_ce"])
def test_extreme_rows_on_an_ipu(op, dtype):
    # Tiles of one row split it six ways. Tiles of 10 and 11 take whole rows, and then split ones.
    for tiles, width in [(1472, 1), (1472, 50), (6, 7), (6, 50)]:
        check(op, width, dtype, hwabs.get_target("ipu_mk2", tiles=tiles))


@pytest.mark.parametrize(
    ("name", "planner", "dtype"),
    [
        ("ascend_910b1", "vendor", "float32"),
        ("ascend_910b1", "vendor", "float16"),
        ("ascend_310p", "tuned", "float32"),
        ("ascend_950", "vendor", "bfloat16"),
    ],
)
@pytest.mark.parametrize("op", ["layer_norm", "normalize"])
def test_extreme_rows_on_ascend(op, name, planner, dtype):
    for width in (1, 7, 50):
        check(op, width, dtype, hwabs.get_target(name, planner=planner, tiles=5, ub_size=4096))


@pytest.mark.parametrize("target", TARGETS)
def test_an_extreme_row_leaves_its_neighbours_bits_alone(target):
    (x,) = rows_for("layer_norm", 50, "float32")
    alone = [hwabs.layer_norm(row, eps=1e-42, target=target) for row in x]
    assert_array_equal(hwabs.layer_norm(x, eps=1e-42, target=target), alone)


@pytest.mark.parametrize(("target", "built"), [("ipu_mk2", Schedule), ("ascend_910b1", Program)])
def test_a_call_builds_its_schedule_once(target, built):
    with mock.patch.object(built, "__init__", autospec=True, side_effect=built.__init__) as build:
        hwabs.layer_norm(np.ones((3, 8), "float32"), eps=0.123, target=target)
    assert build.call_count == 1


def bytes_held_after(function):
    gc.collect()
    tracemalloc.start()
    try:
        _result = function()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("op", "name", "fields", "shape"),
    [
        ("layer_norm", "ipu_mk2", {"tiles": 23552}, (23552 * 4, 24)),
        ("norm_ce", "ipu_mk2", {"tiles": 23552}, (23552 * 8, 2)),
        ("layer_norm", "ascend_910b1", {"tiles": 2048}, (5000, 8)),
        ("segsum", "ascend_910b1", {"tiles": 2048}, (5000, 8)),
        ("segsum", "ascend_910b1", {"tiles": 2048, "planner": "tuned"}, (683, 50)),
    ],
)
def test_a_route_holds_little_but_its_plans_figures(op, name, fields, shape):
    x, target = np.zeros(shape, "float16"), hwabs.get_target(name, **fields)
    hwabs.dispatch(op, x[:1], target=target)  # compiles

    def figures():
        plan = hwabs.plan(op, x, target=target)
        return plan.memory, plan.steps, plan.tiling, plan.tile_bytes

    route = bytes_held_after(lambda: hwabs.dispatch(op, x, target=target) is None)
    assert route - bytes_held_after(figures) < 256 << 10
