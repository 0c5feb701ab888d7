from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwabs
from hwabs import simd
from tests.backends.ascend_sim.support import (
    SEGSUM_DTYPES,
    assert_same_bits,
    chip,
    decays,
    normal,
    segsum_plan,
)


def assert_is_segsum(y, x):
    exact = hwabs.segsum(x.astype(np.float64), target="reference")
    rtol = max(float(ml_dtypes.finfo(x.dtype).eps), 1e-5)
    np.testing.assert_allclose(y.astype(np.float64), exact, rtol=rtol, atol=0)


@pytest.mark.parametrize("dtype", SEGSUM_DTYPES)
@pytest.mark.parametrize(("ub_size", "key"), [(196352, 1001), (704, 1000)])
@pytest.mark.parametrize("shape", [(70,), (5, 33), (2, 50, 49), (2, 1, 3, 2, 25)])
def test_segsum_under_both_keys(shape, ub_size, key, dtype):
    x = decays(shape, dtype)
    assert segsum_plan(shape, dtype, ub_size=ub_size).tiling["tiling_key"] == key
    assert_is_segsum(hwabs.segsum(x, target=chip(ub_size=ub_size)), x)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    batches=st.integers(1, 70),
    length=st.integers(1, 150),
    dtype=st.sampled_from(SEGSUM_DTYPES),
    tiles=st.sampled_from([1, 2, 5, 48, 64]),
    ub_size=st.integers(448, 3000) | st.integers(448, 60000),
    planner=st.sampled_from(["vendor", "tuned"]),
)
def test_segsums_bits_do_not_depend_on_the_tiling(batches, length, dtype, **fields):
    x = normal((batches, length), dtype)
    x[batches // 2, length // 2] = -np.inf
    expected = hwabs.segsum(x, target=chip())
    assert_same_bits(hwabs.segsum(x, target=chip(**fields)), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("length", range(17, 25))
def test_lengths_at_which_the_vendors_kernel_never_ends(length, dtype):
    x = decays((5, length), dtype)
    assert_is_segsum(hwabs.segsum(x, target=chip(ub_size=704, tiles=2)), x)


@pytest.mark.parametrize("length", [12241, 12248, 12249])
def test_the_same_lengths_on_a_whole_ub(length):
    x = decays((length,), "float16")
    y = hwabs.segsum(x, target=chip())
    prefix = np.cumsum(x, dtype=np.float64)
    for row in (0, 1, 6000, length - 2, length - 1):
        expected = np.exp(prefix[row] - prefix) * (np.arange(length) <= row)
        np.testing.assert_allclose(y[row], expected, rtol=1e-3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_segsum_rounds_once_with_ties_away_from_zero(dtype):
    x = decays((600, 96), dtype)
    wide = hwabs.segsum(x.astype(np.float32), target=chip()).view(np.uint32)
    half = 1 << (22 - ml_dtypes.finfo(x.dtype).nmant)
    away = ((wide + half) & ~np.uint32(2 * half - 1)).view(np.float32).astype(x.dtype)
    assert (away != wide.view(np.float32).astype(x.dtype)).any(), "the input has no telling tie"
    assert_same_bits(hwabs.segsum(x, target=chip()), away)


def test_segsum_is_the_exponential_of_mamba_2s_segment_sum():
    torch = pytest.importorskip("torch")
    mamba2 = pytest.importorskip("transformers.models.mamba2.modeling_mamba2")
    x = torch.from_numpy(decays((2, 3, 4, 64)))
    expected = mamba2.segment_sum(x).exp()
    for planner in ("vendor", "tuned"):
        y = hwabs.segsum(x, target=chip(planner=planner))
        torch.testing.assert_close(y, expected, rtol=1e-5, atol=0)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    rows=st.integers(1, 200),
    width=st.integers(1, 100),
    dtypes=st.sampled_from([("f4",) * 3, ("f2",) * 3, ("f2", "f4", "f4"), ("f2", "f2", "f4")]),
    name=st.sampled_from(["ascend_910b1", "ascend_950"]),
    tiles=st.sampled_from([1, 3, 48]),
    ub_size=st.integers(8000, 50000),
    tmp_bytes=st.none() | st.integers(1792, 4000),
    planner=st.sampled_from(["vendor", "tuned"]),
)
def test_norms_take_one_float32_step_at_a_time_under_any_tiling(rows, width, dtypes, **fields):
    x, target = normal((rows, width), dtypes[0]), chip(**fields)
    scale, bias = normal(width, dtypes[1], seed=1), normal(width, dtypes[2], seed=2)
    mean, variance = normal(rows, seed=3), normal(rows, seed=4) ** 2
    inv_std = 1 / np.sqrt(variance + np.float32(1e-3))
    y = (x - mean[:, None]) * inv_std[:, None] * scale + bias
    result = hwabs.normalize(x, mean, variance, scale, bias, eps=1e-3, target=target)
    assert_same_bits(result.inv_std, inv_std)
    assert_same_bits(result.y, y.astype(x.dtype))

    last_row_alone = hwabs.layer_norm(x[-1], scale, bias, target=chip())
    assert_same_bits(hwabs.layer_norm(x, scale, bias, target=target)[-1], last_row_alone)


def test_layer_norm_is_stable_far_from_zero():
    x = normal((8, 4000)) + np.float32(1e5)
    exact = hwabs.layer_norm(x.astype(np.float64), target="reference")
    # Half a float32 step at 1e5, which is as near as a float32 mean can be.
    np.testing.assert_allclose(hwabs.layer_norm(x, target=chip()), exact, atol=2**-8 * 1.05)


def test_layer_norm_of_a_constant_row_is_zero():
    x = np.repeat(np.float32([[0.1], [1234.567], [-3e9]]), 777, axis=1)
    assert not hwabs.layer_norm(x, target=chip()).any()


def test_results_do_not_depend_on_the_thread_count():
    x, results = normal((500, 300)), []
    try:
        for threads in (1, 3):
            simd.set_num_threads(threads)
            results.append(hwabs.layer_norm(x, target=chip()))
    finally:
        simd.set_num_threads(None)
    assert_same_bits(*results)


def test_calls_from_several_threads_do_not_share_a_ub():
    inputs = [decays((96, 64), seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: hwabs.segsum(x, target="ascend_910b1"), inputs))
    for x, y in zip(inputs, results, strict=True):
        assert_same_bits(y, hwabs.segsum(x, target="ascend_910b1"))
