"""The norms of any finite row, on each of the kernels' paths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hwabs
from hwabs_xla_cpu.kernels import policies
from tests.backends.extreme_rows import EPSILONS, check, extreme_rows, rows_for, weights
from tests.backends.xla_cpu.kernels.test_kernels import assert_same_bits, results

DTYPES = ["float16", "bfloat16", "float32", "float64"]
OPS = ["layer_norm", "norm_ce", "normalize"]


@pytest.mark.parametrize(
    ("x", "eps"),
    [
        (np.float32([1e20, -1e20, 3e20, 0]), 1e-5),
        (np.float32([1e-30, -1e-30, 3e-30, 0]), 0),
        (np.float64([5e307, -5e307, 1.5e308, 0]), 1e-5),
        (np.float64([5e-324, -5e-324, 1.5e-323, 0]), 0),
    ],
)
def test_a_row_whose_squares_leave_its_dtype(x, eps):
    assert_allclose(hwabs.layer_norm(x, eps=eps), [0.169, -1.183, 1.521, -0.507], atol=5e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", OPS)
def test_rows_in_groups_one_by_one_and_in_parts(op, dtype):
    assert policies.goes_by_rows(303, 4)
    for width in (1, 2, 7, 303, policies.PART_WIDTH + 77):
        check(op, width, dtype)


@pytest.mark.parametrize("op", ["norm_ce", "normalize"])
@pytest.mark.parametrize(("width", "dtype"), [(1, "float32"), (3, "float64"), (11, "bfloat16")])
def test_many_narrow_rows_give_the_bits_of_each_alone(op, width, dtype):
    arrays, affine = rows_for(op, width, dtype), weights(width, dtype)
    picks = np.arange(1030) % len(arrays[0])
    assert policies.is_narrow(len(picks), width)
    for eps in EPSILONS:
        together = results(op, [*(array[picks] for array in arrays), *affine], eps=eps)
        few = results(op, [*arrays, *affine], eps=eps)
        for found, wanted in zip(together, few, strict=True):
            assert_array_equal(found.astype("float64"), wanted[picks].astype("float64"))


@pytest.mark.parametrize("width", [7, 303, 1101])
@pytest.mark.parametrize("op", ["norm_ce", "normalize"])
def test_a_row_does_not_depend_on_its_neighbours(op, width):
    arrays = rows_for(op, width, "float32")
    whole = results(op, arrays, eps=1e-42)
    for row in range(len(arrays[0])):
        alone = results(op, [array[row : row + 1] for array in arrays], eps=1e-42)
        assert_same_bits([part[row] for part in whole], alone)


@pytest.mark.parametrize("width", [96, 531])
def test_streamed_rows(width, monkeypatch):
    monkeypatch.setattr(policies, "streams", lambda _: True)
    check("layer_norm", width, "float32", hwabs.get_target("cpu", tiles=78), [0.0, 1e-5])


@pytest.mark.parametrize("op", ["layer_norm", "normalize"])
def test_rows_too_wide_to_copy_the_weights_for(op, monkeypatch):
    monkeypatch.setattr(policies, "HUGE_ROW_BYTES", 8192)
    check(op, 2100, "float32", hwabs.get_target("cpu", tiles=79), [0.0, 1e-5])


def test_rounding_does_not_build_up_along_a_very_wide_row():
    x = np.tile([0.1, -0.7, 0.3, 0.9, -0.23], 40_000)
    assert_allclose(hwabs.layer_norm(x * 2.0**900)[:5], (x[:5] - 0.074) / x[:5].std(), rtol=1e-14)


def test_an_extreme_row_may_be_its_own_out():
    x = extreme_rows(7, "float32")
    expected = hwabs.layer_norm(x)
    assert_array_equal(hwabs.layer_norm(x, out=x), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_row_of_two_neighbouring_values(dtype):
    low = np.array([1, 1e10, 1e-20], dtype)
    x = np.stack([low, np.nextafter(low, 2 * low)], -1)
    assert_allclose(hwabs.layer_norm(x, eps=0), [[-1, 1]] * 3, rtol=1e-6)
