"""`stable_algo=False`: our model of the vendor's published source."""

import numpy as np
import pytest

import hwabs

VENDOR = hwabs.get_target("ipu_mk2", stable_algo=False)


def imitation(x, scale, bias, eps):
    """The same steps in NumPy, which rounds each result to its operands' dtype."""
    wide, reciprocal = x.astype(np.float32), np.float32(1 / x.shape[-1])
    mean = wide.sum(-1, keepdims=True) * reciprocal
    rounded = mean.astype(x.dtype)
    variance = (wide * wide).sum(-1, keepdims=True) * reciprocal - rounded.astype(np.float32) ** 2
    inv_std = (1 / np.sqrt(np.maximum(variance, 0) + np.float32(eps))).astype(x.dtype)
    y = (x - rounded) * inv_std * scale.astype(x.dtype) + bias.astype(x.dtype)
    return y, rounded[:, 0], inv_std[:, 0]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("width", [3, 25, 100, 768])
def test_every_rounding_is_the_vendors(dtype, width):
    rng = np.random.default_rng(width)
    # Sums of small integers are exact in any order, so every bit must agree.
    x = rng.integers(20, 60, (23, width)).astype(dtype)
    scale, bias = rng.normal(size=(2, width)).astype(np.float32)
    target = hwabs.get_target(VENDOR, tiles=2)
    expected = imitation(x, scale, bias, 1e-5)
    np.testing.assert_array_equal(hwabs.layer_norm(x, scale, bias, target=target), expected[0])
    for got, right in zip(hwabs.norm_ce(x, scale, bias, target=target), expected, strict=True):
        np.testing.assert_array_equal(got, right)


def test_a_shifted_mean_ruins_the_variance():
    y = hwabs.layer_norm(np.array([2000, 2001, 2002, 2003], np.float16), target=VENDOR)
    assert y.tolist() == [-632.5, -316.25, 0, 316.25]


def test_zero_padding_with_a_tiny_eps_gives_nan():
    assert np.isnan(hwabs.layer_norm(np.zeros(10, np.float16), eps=1e-12, target=VENDOR)).all()


def test_squares_have_float32s_range_but_differences_do_not():
    y = hwabs.layer_norm(np.array([300, -300] * 64, np.float16), target=VENDOR)
    np.testing.assert_allclose(y, [1, -1] * 64, atol=1e-3)
    y = hwabs.layer_norm(np.array([60000, 60000, 60000, -60000], np.float16), target=VENDOR)
    assert y[-1] == -np.inf


def test_the_plan_is_the_same_as_with_stable_arithmetic():
    x = hwabs.ArraySpec((17663, 768), "float16")
    ours, stable = (hwabs.plan("layer_norm", x, target=t).to_dict() for t in (VENDOR, "ipu_mk2"))
    assert ours["steps"] == stable["steps"]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_suite_fails_it(dtype):
    report = hwabs.conform(VENDOR, ["layer_norm"], dtypes=[dtype], level="quick")
    assert report.failures
    assert not report.ok
