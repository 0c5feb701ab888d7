"""Inputs on which other libraries have been reported to go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hwabs

STEPS = [-1.34164, -0.44721, 0.44721, 1.34164]
TABLE = np.arange(8, dtype="float32").reshape(4, 2)


@pytest.mark.parametrize(
    ("x", "dtype", "eps", "expected"),
    [
        ([40000, 40001, 40002, 40003], "float32", 1e-5, STEPS),  # onnxruntime 28463
        ([1234.0] * 256, "float32", 1e-5, 0),  # onnxruntime 21935
        ([2000, 2001, 2002, 2003], "float16", 1e-5, STEPS),  # pytorch 51102
        ([-11 + 2e-6] * 3, "float32", 1e-5, 0),  # jax 30426
        ([0] * 10, "float16", 1e-12, 0),  # pytorch 41527
        ([300, -300] * 64, "float16", 1e-5, [1, -1] * 64),  # pytorch 66707
        ([60000, 60000, 60000, -60000], "float16", 1e-5, [0.57735] * 3 + [-1.73205]),
        ([1, 0], "float32", 1e-6, [1, -1]),  # tt-metal 28365
    ],
)
def test_layer_norm(x, dtype, eps, expected):
    y = hwabs.layer_norm(np.array(x, dtype), eps=eps)
    assert_allclose(y, expected, rtol=1e-3 if dtype == "float16" else 1e-5)


@pytest.mark.parametrize(
    ("shape", "mean", "spread"),
    [((4, 32768), 100, 0.01), ((1, 16), 1449.5, 0.5), ((8, 513), 0, 1), ((1, 3_000_001), 0.5, 1)],
)
def test_a_large_mean_or_a_wide_row_costs_no_accuracy(
    shape, mean, spread
):  # pytorch 40302, mlx 2238
    x = np.random.default_rng(0).normal(mean, spread, shape).astype("float32")
    result, exact = hwabs.norm_ce(x), hwabs.norm_ce(x.astype("float64"), target="reference")
    assert_allclose(result.y, exact.y, rtol=1e-6, atol=1e-6)
    assert_allclose(result.inv_std, exact.inv_std, rtol=1e-6)


def test_normalize_with_a_tiny_eps():  # pytorch 41527
    zero = np.zeros(1, "float32")
    y, inv_std = hwabs.normalize(np.zeros((1, 10), "float16"), zero, zero, eps=1e-12)
    assert_array_equal(y, 0)
    assert_allclose(inv_std, 1e6)


@pytest.mark.parametrize("padding", [0, 13, 15, 40])
@pytest.mark.parametrize("huge", [-1e8, -1e30, -np.inf])
def test_segsum_after_a_huge_step(padding, huge):  # vllm 37501
    y = hwabs.segsum(np.array([0] * (padding + 1) + [huge, -0.5, -0.5], "float32"))
    assert_allclose(y[-1, -4:], [0, np.exp(-1), np.exp(-0.5), 1], rtol=1e-6)


def test_segsum_does_not_overflow_above_the_diagonal():
    assert_allclose(hwabs.segsum(np.full(64, -100, "float32")), np.eye(64), atol=1e-43)


@pytest.mark.parametrize("sign", [1, -1])
def test_segsum_comes_back_from_beyond_the_range(sign):
    x = np.repeat(np.array([30, -30], "float32") * sign, 32)
    with np.errstate(over="ignore"):
        assert_allclose(hwabs.segsum(x), hwabs.segsum(x, target="reference"), rtol=1e-6, atol=2e-38)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([[1, 2], [0, 0], [3, 0], [0, 0]], [[3, 4], [0, 0], [6, 7], [0, 0]]),  # pytorch 4169
        ([[0, 0, 2, 3]], [[5, 6]]),  # keras 10895
        ([[0]], [[0, 0]]),  # pytorch 3194
        (np.zeros((0, 3), int), np.zeros((0, 2))),  # tensorflow 67023
        (np.zeros((2, 0), int), np.zeros((2, 2))),
        ([[1, 7]], [[1, 1.5]]),  # jax 14193
        ([[2**32 + 3, -1]], [[0, 0]]),
        (np.array([[2**64 - 1, 2]], "uint64"), [[2, 2.5]]),
        (np.ones((32769, 33), int), np.tile([2, 3], (32769, 1))),  # xla 16792, jax 39103
    ],
)
def test_bags(ids, expected):
    table = TABLE.copy()
    table[0] = np.nan
    assert_array_equal(hwabs.embedding_pooling(table, ids), expected)
    assert_array_equal(hwabs.pooling(hwabs.sparse_embedding(table, ids), ids), expected)


def test_a_bad_id_gives_zeros_whatever_row_0_holds():  # jax 28998, xla 2438
    table = TABLE.copy()
    table[0] = np.inf
    assert_array_equal(hwabs.sparse_embedding(table, [-1, 9, 1]), [[0, 0], [0, 0], [2, 3]])
