"""The conformance suite, and the seams between tiles that its quick level is too small for."""

import numpy as np
import pytest
import torch

import hwabs

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape, np.float32)


def assert_matches_reference(op, *arrays, target, **attributes):
    found = hwabs.dispatch(op, *arrays, target=target, **attributes)
    expected = hwabs.dispatch(op, *arrays, target="reference", **attributes)
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-4)


def test_conforms(target):
    report = hwabs.conform(target, level="thorough" if target.name == "cuda" else "quick")
    assert report.ok, str(report)


@pytest.mark.parametrize("width", [16384, 16385, 3 * 8192, 40_001])
def test_rows_wider_than_a_chunk_merge_their_moments(target, width):
    ramp = np.linspace(100, 110, width, dtype=np.float32)  # each chunk has another mean
    assert_matches_reference("layer_norm", floats(2, width) + ramp, floats(width), target=target)


@pytest.mark.parametrize("length", [256, 257, 530])
def test_segsum_carries_its_sums_across_bands_and_strips(target, length):
    x = floats(1, length) / 20
    x[0, length // 3] = -np.inf
    assert_matches_reference("segsum", x, target=target)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
@pytest.mark.parametrize("min_id", [-(2**63), -1, 2, 127, 200, 256, 2**63 - 1])
def test_min_id_may_lie_outside_the_type_of_the_ids(target, dtype, min_id):
    limits = np.iinfo(dtype)
    ids = np.array([[limits.min, 0, 1, 2, 3, limits.max]], dtype)
    assert_matches_reference("embedding_pooling", floats(4, 3), ids, min_id=min_id, target=target)


@pytest.mark.parametrize("op", ["sparse_embedding", "embedding_pooling"])
def test_a_row_past_two_to_the_31_elements_is_found_by_an_int32_id(target, op):
    table = target.device.allocate(hwabs.ArraySpec((2**25 + 2, 64), "float16"))
    # On the host, the pages that are never written take no memory.
    target.device.tensor_of(table)[-1] = torch.arange(64)
    found = hwabs.dispatch(op, table, np.array([[2**25 + 1]], np.int32))
    assert target.device.tensor_of(found).flatten().tolist() == list(range(64))
