"""Failures that people have reported in public, on Ascend or in the same ops elsewhere."""

import numpy as np
import pytest

import hwabs
from hwabs_ascend_sim import normalize_tmp_size
from tests.backends.ascend_sim.support import (
    assert_same_bits,
    chip,
    normal,
    normalize_plan,
    segsum_plan,
)


def normalize(x, eps=1e-5, **fields):
    wide = x.astype(np.float64)
    mean, variance = wide.mean(-1).astype(np.float32), wide.var(-1).astype(np.float32)
    return hwabs.normalize(x, mean, variance, eps=eps, target=chip(**fields))


def assert_normalised(y, x):
    exact = hwabs.layer_norm(x.astype(np.float64), target="reference")
    np.testing.assert_allclose(y, exact, atol=1e-5)


def test_rows_that_overflow_ub_together_are_split():
    """github.com/tile-ai/tilelang-ascend/issues/159"""
    plan, x = normalize_plan((8, 4096), tiles=1), normal((8, 4096))
    assert plan.fits
    assert plan.tiling["rows_per_tile"] < 8
    assert_normalised(normalize(x, tiles=1).y, x)


def test_a_row_that_overflows_ub_is_refused_with_both_sizes():
    """github.com/Ascend/pytorch/issues/102"""
    plan = normalize_plan((1, 16384), "float16")
    assert plan.memory_on(0)["scratch"] == 262144
    with pytest.raises(hwabs.CapacityError, match=f"needs {plan.peak_bytes} bytes and 196352 are"):
        normalize(normal((1, 16384), "float16"))


def test_every_live_buffer_is_counted():
    """github.com/triton-lang/triton-ascend/issues/302"""
    buffers = segsum_plan((1, 1, 12249), "float16").memory_on(0)
    assert (len(buffers), sum(buffers.values())) == (5, 196000)


def test_a_width_just_past_a_block():
    """github.com/tile-ai/tilelang-ascend/issues/890"""
    sizes = normalize_tmp_size((8, 513), x_itemsize=4, scale_itemsize=4, arch="DAV_2201")
    assert sizes == (4160, 37440)
    assert normalize_plan((8, 513)).tiling["pitch"] == 520
    x = normal((8, 513))
    assert_normalised(normalize(x, tiles=1).y, x)


def test_scratch_changes_the_passes_and_never_the_values():
    """github.com/tile-ai/tilelang-ascend/issues/828"""
    x = normal((4, 32), "float16")
    plans = [normalize_plan(x.shape, x.dtype, tiles=1, tmp_bytes=size) for size in (512, 2304)]
    assert [plan.tiling["rows_per_pass"] for plan in plans] == [1, 4]
    least, most = (normalize(x, tiles=1, tmp_bytes=size).y for size in (512, 2304))
    assert_same_bits(least, most)
    for size in (128, 480):
        with pytest.raises(hwabs.CapacityError, match=f"needs 512 bytes of scratch.* {size} "):
            normalize(x, tiles=1, tmp_bytes=size)


def test_offsets_past_32_bits():
    """gitcode.com/cann/ops-math/issues/493"""
    plan = segsum_plan((1, 32769, 256))
    assert plan.fits
    assert plan.tiling["batch_end"][-1] == 32769
    assert plan.steps[-1].bytes.sum() == 4 * 32769 * (256 + 256**2)


def test_an_empty_tensor_launches_nothing():
    """github.com/triton-lang/triton-ascend/issues/984"""
    assert hwabs.segsum(np.zeros((0, 3, 8), np.float32), target=chip()).shape == (0, 3, 8, 8)
    assert segsum_plan((0, 3, 8)).tiling["block_dim"] == 0


@pytest.mark.parametrize("planner", ["vendor", "tuned"])
def test_a_huge_term_does_not_swallow_later_segments(planner):
    """github.com/vllm-project/vllm/pull/37501"""
    y = hwabs.segsum(np.float32([[[0, -1e8, -0.5, -0.5]]]), target=chip(planner=planner))
    assert y[0, 0, 3, 1] == pytest.approx(0.36788, abs=1e-5)


@pytest.mark.parametrize("planner", ["vendor", "tuned"])
def test_strong_decay_gives_no_nan_above_the_diagonal(planner):
    """github.com/AI-Hypercomputer/accelerator-agents/pull/67"""
    y = hwabs.segsum(np.full((1, 1, 64), -100, np.float32), target=chip(planner=planner))[0, 0]
    np.testing.assert_array_equal(np.triu(y), np.eye(64))
    assert np.isfinite(y).all()


def test_float16_zeros_with_a_tiny_epsilon():
    """github.com/pytorch/pytorch/issues/41527"""
    x = np.zeros((1, 10), np.float16)
    y, inv_std = normalize(x, eps=1e-12)
    assert not y.any()
    assert inv_std[0] == pytest.approx(1e6)
    assert not hwabs.layer_norm(x, eps=1e-12, target=chip()).any()


def test_large_values_with_a_small_spread():
    """github.com/microsoft/onnxruntime/issues/28463"""
    x = np.float32([[40000, 40001, 40002, 40003]])
    for y in (normalize(x).y, hwabs.layer_norm(x, target=chip())):
        np.testing.assert_allclose(y, [[-1.34164, -0.44721, 0.44721, 1.34164]], atol=1e-5)
