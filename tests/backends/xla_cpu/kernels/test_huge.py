"""Results of more than 2^31 elements, one at a time."""

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import hwabs

pytestmark = pytest.mark.skipif(
    psutil.virtual_memory().available < 12 << 30, reason="a result takes 4 GiB"
)

CALLS = {
    "layer_norm": hwabs.layer_norm,
    "pooling": lambda x: hwabs.pooling(x[:, None], np.ones((len(x), 1), "int32")),
    "sparse_embedding": lambda x: hwabs.sparse_embedding(x, np.arange(len(x))),
    "segsum": lambda x: hwabs.segsum(x[:, :32]),
}


@pytest.mark.parametrize("op", CALLS)
def test_the_rows_at_both_ends_are_right(op):
    x = np.zeros((2**21 + 3, 1024), "float16")  # untouched pages take no memory
    x[:3], x[-3:] = np.random.default_rng(0).normal(size=(2, 3, 1024))
    result = CALLS[op](x)
    assert result.size > 2**31
    assert_array_equal(result[:3], CALLS[op](x[:3]))
    assert_array_equal(result[-3:], CALLS[op](x[-3:]))
