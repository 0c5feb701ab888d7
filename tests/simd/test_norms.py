"""LayerNorm's routines, where the cpu target's tests do not reach them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hwabs import simd


@simd.function
def roots(start, stop, eps, variances, out):
    simd.store(out, 0, simd.inverse_roots(simd.load(variances, 0), eps, out))


@pytest.mark.parametrize(
    ("variance", "eps"), [(0, 1e-60), (1e-44, 0), (3e38, 3e38), (1, 1e60), (-1e-5, 1.0001e-5)]
)
def test_inverse_roots_of_sums_that_float32_would_spoil(variance, eps):
    variances, out = np.float32([variance, 2] * 8), np.empty(16, "float32")
    simd.native(f"{__name__}:roots", float, "float32", "float32")(1, 64, float(eps), variances, out)
    assert_allclose(out, 1 / np.sqrt(variances.astype("float64") + eps), rtol=2.4e-7)
