"""The references against values worked out by other means."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hwabs

pytestmark = pytest.mark.parametrize("target", ["reference", "cpu"])
TABLE = np.arange(8.0).reshape(4, 2)


@pytest.fixture(scope="module")
def onnx_cases():
    node = pytest.importorskip("onnx.backend.test.case.node")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases("LayerNormalization")
    return [case for case in cases if "expanded" not in case.name]


def test_onnx_layer_normalization_node_cases(target, onnx_cases):
    assert len(onnx_cases) >= 19
    for case in onnx_cases:
        attributes = {attribute.name: attribute for attribute in case.model.graph.node[0].attribute}
        eps = attributes["epsilon"].f if "epsilon" in attributes else 1e-5
        (x, scale, bias), expected = case.data_sets[0]
        arrays = x.reshape(-1, scale.size), scale.ravel(), bias.ravel()
        results = hwabs.norm_ce(*arrays, eps=eps, target=target)
        y = hwabs.layer_norm(*arrays, eps=eps, target=target)
        for got, want in zip([*results, y], [*expected, expected[0]], strict=True):
            assert_allclose(got.reshape(want.shape), want, case.rtol, case.atol, err_msg=case.name)


def test_segsum(target):
    y = hwabs.segsum([np.nan, *np.log([2, 3, 5])], target=target)
    assert_allclose(y, [[1, 0, 0, 0], [2, 1, 0, 0], [6, 3, 1, 0], [30, 15, 5, 1]], rtol=1e-14)


def test_ids_outside_the_table_give_zeros(target):
    rows = hwabs.sparse_embedding(TABLE, [0, 3, 4, -1], target=target)
    assert_array_equal(rows, [[0, 1], [6, 7], [0, 0], [0, 0]])


def test_padding_and_ids_past_the_table(target):
    ids = [[0, 0, 2, 3], [0, 0, 0, -1], [9, 2, 0, 0]]
    with hwabs.use(target):
        assert_array_equal(hwabs.embedding_pooling(TABLE, ids), [[5, 6], [0, 0], [2, 2.5]])
        summed = hwabs.embedding_pooling(TABLE, ids, mode="sum", min_id=0)
        assert_array_equal(summed, [[10, 14], [0, 3], [4, 7]])
        assert_array_equal(hwabs.pooling([[np.nan], [2], [4]], [0, 5, 1]), [3])


@pytest.mark.parametrize(("size", "eps"), [(5e307, 1e-5), (1e-200, 0), (1e-320, 0)])
def test_rows_whose_squares_leave_float64(target, size, eps):
    row = np.array([1.0, -1, 3, 0])
    y = hwabs.layer_norm(row * size, eps=eps, target=target)
    np.testing.assert_allclose(y, (row - row.mean()) / row.std(), rtol=1e-14)
    np.testing.assert_allclose(hwabs.layer_norm(np.full(7, size), target=target), 0, atol=1e-200)
