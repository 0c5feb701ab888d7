"""The stable arithmetic, on the inputs of public bug reports and on random machines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwabs
from tests.backends.ipu_sim.support import (
    CHIPS,
    dtypes,
    machine,
    machines,
    planners,
    row_counts,
    widths,
)

RAMP = [-1.3416, -0.4472, 0.4472, 1.3416]
NOISE = np.random.default_rng(0).normal(size=(4, 32768))

# Each is named for the report that it is adapted from: a repository on GitHub, and a number.
REPORTS = {
    "microsoft/onnxruntime 28463": (40000 + np.arange(4), "float32", 1e-5, RAMP),
    "microsoft/onnxruntime 21935": (np.full(256, 1234), "float32", 1e-5, 0),
    "pytorch/pytorch 51102": (2000 + np.arange(4), "float16", 1e-5, RAMP),
    "jax-ml/jax 30426": (np.full(3, -11 + 2e-6), "float32", 1e-5, 0),
    "pytorch/pytorch 41527": (np.zeros(10), "float16", 1e-12, 0),
    "pytorch/pytorch 66707 squares": ([300, -300] * 64, "float16", 1e-5, [1, -1] * 64),
    "pytorch/pytorch 66707 differences": (
        [60000, 60000, 60000, -60000],
        "float16",
        1e-5,
        [0.5774, 0.5774, 0.5774, -1.732],
    ),
    "tenstorrent/tt-metal 28365": ([1, 0], "float32", 1e-6, [1, -1]),
}


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize(("x", "dtype", "eps", "y"), REPORTS.values(), ids=REPORTS)
def test_a_reported_input(target, x, dtype, eps, y):
    x = np.array(x, dtype)
    np.testing.assert_allclose(hwabs.layer_norm(x, eps=eps, target=target), y, atol=1e-3)
    np.testing.assert_allclose(hwabs.norm_ce(x, eps=eps, target=target).y, y, atol=1e-3)


def test_a_small_variance_survives_a_large_mean():  # pytorch/pytorch 40302
    x = (NOISE * 0.01 + 100).astype(np.float32)
    inv_std = hwabs.norm_ce(x, eps=0, target="ipu_mk2").inv_std
    np.testing.assert_allclose(inv_std**-2, x.astype(float).var(-1), rtol=1e-4)
    np.testing.assert_allclose(hwabs.layer_norm(x, eps=0, target="ipu_mk2").std(-1), 1, rtol=1e-4)


def test_a_narrow_spread_agrees_with_the_reference():  # ml-explore/mlx 2238
    x = (1449.5 + 0.5 * NOISE[0, :16]).astype(np.float32)
    ours, right = (hwabs.layer_norm(x, target=target) for target in ("ipu_mk2", "reference"))
    np.testing.assert_allclose(ours, right, atol=5e-4)


def test_a_split_row_counts_the_spread_between_its_pieces():
    x = np.repeat(np.arange(6, dtype=np.float32), 8)  # each worker's piece is constant
    ours = hwabs.layer_norm(x, eps=0, target=machine(1))
    np.testing.assert_allclose(ours, (x - 2.5) / x.std(), rtol=1e-6)


def test_a_call_is_recorded_with_its_plan():
    with hwabs.profile() as calls:
        hwabs.layer_norm(NOISE[:, :768].astype(np.float16), target="ipu_mk2")
    assert calls[0].plan.compute_cycles == 3592


@settings(derandomize=True, deadline=None, max_examples=200)
@given(machines(2, planner=planners), row_counts, widths, dtypes, st.booleans())
def test_any_machine_gives_the_references_values(target, rows, width, dtype, wide_weights):
    target = hwabs.get_target(target, ub_size=1 << 24)
    rng = np.random.default_rng([rows, width])
    x = (rng.normal(size=(rows, width)) + np.arange(width) % 3).astype(dtype)
    scale, bias = rng.normal(size=(2, width)).astype("float32" if wide_weights else dtype)
    expected = hwabs.norm_ce(x, scale, bias, eps=1e-2, target="reference")
    poisoned = [np.full_like(array, np.nan) for array in (x, *expected)]
    hwabs.layer_norm(x, scale, bias, eps=1e-2, target=target, out=poisoned[0])
    hwabs.norm_ce(x, scale, bias, eps=1e-2, target=target, out=tuple(poisoned[1:]))
    for got, right in zip(poisoned, (expected.y, *expected), strict=True):
        np.testing.assert_allclose(got, right, rtol=2e-3 if dtype == "float16" else 1e-5, atol=2e-5)
