"""Inputs modelled on what users of other frameworks have reported."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from hwabs_xla_cpu import fuse
from tests.backends.xla_cpu.fusion.spellings import bag, guarded_by_product, guarded_mean
from tests.backends.xla_cpu.fusion.support import ALL, CHAINED, CORPUS, assert_close, run_text

TABLE = np.arange(8, dtype=np.float32).reshape(4, 2)


def run(function, table, ids, *, fusions=1):
    fused, ids = fuse(function, force=ALL), np.asarray(ids, np.int32)
    assert len(fused.report(table, ids).fused) == fusions
    return fused(table, ids)


def with_first_row(value):
    return np.concatenate([np.full((1, 2), value, np.float32), TABLE[1:]])


def test_empty_bags_in_the_middle_and_at_the_end():
    """pytorch/pytorch#4169"""
    result = run(bag(), TABLE, [[1, 2], [0, 0], [3, 0], [0, 0]])
    assert_array_equal(result, [[3, 4], [0, 0], [6, 7], [0, 0]])


def test_padding_is_not_counted():
    """keras-team/keras#10895"""
    assert_array_equal(run(bag(), TABLE, [[0, 0, 2, 3]]), [[5, 6]])


def test_a_bag_of_padding_ignores_the_padding_row():
    """pytorch/pytorch#3194"""
    assert_array_equal(run(bag(), with_first_row(nan), [[0]]), [[0, 0]])


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_no_bags_or_no_slots(shape):
    """tensorflow/tensorflow#67023"""
    result = run(bag(), TABLE, np.zeros(shape), fusions=0)
    assert_array_equal(result, np.zeros((shape[0], 2), np.float32), strict=True)


@pytest.mark.parametrize(
    ("lookup", "row"),
    [
        (guarded_by_product, [0, 0]),
        (lambda table, ids: table[ids], [6, 7]),
        (lambda table, ids: jnp.take(table, ids, axis=0, mode="clip"), [0, 1]),
    ],
)
def test_each_lookup_keeps_its_meaning_for_a_negative_id(lookup, row):
    """jax-ml/jax#28998, tensorflow/tensorflow#118076"""
    assert_array_equal(run(lookup, TABLE, [[-1]]), [[row]])


def test_take_fills_with_nan():
    """jax-ml/jax#14193"""
    assert_array_equal(run(bag("take"), TABLE, [[1, 7]]), [[nan, nan]])


def test_a_product_with_a_mask_is_a_select_only_at_width_one():
    """openxla/xla#2438"""
    table = with_first_row(inf)
    assert_array_equal(run(guarded_by_product, table, [[9, 1]]), [[[nan, nan], [2, 3]]])
    assert_array_equal(run(guarded_by_product, table[:, :1], [[9, 1]], fusions=0), [[[0], [2]]])


@pytest.mark.parametrize("slots", [32, 33])
def test_more_than_32_slots(slots):
    """openxla/xla#16792"""
    table, ids = np.ones((4, 2), np.float32), np.ones((1, slots), np.int32)
    assert fuse(bag()).report(table, ids).matches == CHAINED
    assert_allclose(run(bag(), table, ids), [[1, 1]], rtol=1e-6)


def test_a_reducer_that_only_ends_in_an_add():
    """openxla/xla#48378"""
    text = (CORPUS / "fuse/reference_pooling.hlo").read_text()
    text = text.replace("ROOT r = f32[] add(a, b)", "c = f32[] add(b, b) ROOT r = f32[] add(a, c)")
    report, _ = run_text(text, np.load(CORPUS / "fuse/reference_pooling.npz"))
    assert report.matches["pooling"] == 0


def test_a_large_batch_against_numpy():
    """jax-ml/jax#39103"""
    ids = np.random.default_rng(0).integers(0, 4, (32769, 3))
    keep = (ids > 0)[..., None]
    expected = (TABLE[ids] * keep).sum(1) / np.maximum(keep.sum(1), 1)
    assert_close(run(bag(pooling="at least one"), TABLE, ids), expected.astype(np.float32))


def test_no_temporary_of_every_slot():
    """jax-ml/jax#3206, pytorch/xla#2403"""
    table = jax.ShapeDtypeStruct((1000, 128), np.float32)
    ids = jax.ShapeDtypeStruct((2048, 50), np.int32)

    def function(table, ids):
        return guarded_mean(guarded_by_product(table, ids), ids > 0)

    def temporaries(jitted):
        return jitted.lower(table, ids).compile().memory_analysis().temp_size_in_bytes

    assert temporaries(jax.jit(function)) > 50e6
    assert temporaries(fuse(function)) < 1e3
