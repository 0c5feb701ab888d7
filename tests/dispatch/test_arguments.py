import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hwabs
from tests.tiny import X, backend

pytestmark = pytest.mark.usefixtures("fresh_registry")

IDS = np.array([[1, 0, 2], [0, 0, 0]])
ROW = X[0]


def unaligned(array):
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    copy[...] = array
    return copy


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


LAYOUTS = {
    "plain": np.copy,
    "fortran": np.asfortranarray,
    "stepped": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
}
CALLS = {
    "layer_norm": (X, ROW, ROW),
    "norm_ce": (X, ROW),
    "normalize": (X, X[:, 0].copy(), X[:, 1].copy()),
    "segsum": (-X / 100,),
    "sparse_embedding": (X, IDS),
    "pooling": (np.stack([X, X + 1]), IDS),
    "embedding_pooling": (X, IDS),
}


def parts(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), read_only], ids=[*LAYOUTS, "read-only"])
def test_layout_makes_no_difference(op, layout):
    expected = parts(getattr(hwabs, op)(*CALLS[op]))
    for got, want in zip(parts(hwabs.dispatch(op, *map(layout, CALLS[op]))), expected, strict=True):
        assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_out_of_any_layout_is_filled_and_returned(op, layout):
    expected = parts(hwabs.dispatch(op, *CALLS[op]))
    outs = tuple(layout(np.full_like(part, np.nan)) for part in expected)
    returned = parts(hwabs.dispatch(op, *CALLS[op], out=outs if len(outs) > 1 else outs[0]))
    for got, out, want in zip(returned, outs, expected, strict=True):
        assert got is out
        assert_array_equal(out, want)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_what_a_kernel_is_promised(layout):
    seen = []
    backend("acme", hwabs.Kernel("layer_norm", lambda t, *a, eps, out: seen.extend([*a, out, eps])))
    x = layout(X)
    hwabs.layer_norm(x, eps=0, target="acme", out=x)
    *arrays, out, eps = seen
    for array in (*arrays, out):
        assert (array.flags.c_contiguous, array.flags.aligned, array.dtype) == (True, True, "=f4")
    assert not any(np.shares_memory(out, array) for array in arrays)
    assert (arrays[1].tolist(), arrays[2].tolist(), type(eps)) == ([1] * 4, [0] * 4, float)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(0, 12), st.integers(0, 12), st.sampled_from([1, 2]))
def test_out_may_overlap_an_input_in_any_way(x_start, out_start, step):
    memory = np.random.default_rng(0).normal(size=40).astype(np.float32)
    x = memory[x_start : x_start + 12].reshape(3, 4)
    out = memory[out_start::step][:12].reshape(3, 4)
    expected = hwabs.layer_norm(x.copy(), x[1].copy())
    assert_array_equal(hwabs.layer_norm(x, x[1], out=out), expected)


def test_part_of_out_may_be_left_to_hwabs():
    y = np.empty_like(X)
    result = hwabs.norm_ce(X, out=(y, None, None))
    assert result.y is y
    assert_allclose(result.mean, X.mean(-1))


def test_other_arguments_are_widened_only_where_nothing_is_lost():
    seen = []
    dtypes = {"table": ["float32"], "ids": ["int64", "int32"]}
    kernel = hwabs.Kernel(
        "sparse_embedding", lambda t, x, ids, out: seen.append(ids), dtypes=dtypes
    )
    backend("acme", kernel)
    for dtype in ("uint8", "uint32"):
        hwabs.sparse_embedding(X, IDS.astype(dtype), target="acme")
    assert [ids.dtype for ids in seen] == ["int32", "int64"]
    for table, ids in [(X, IDS.astype("uint64")), (X.astype("float16"), IDS)]:
        with pytest.raises(hwabs.UnsupportedError, match="must be"):
            hwabs.sparse_embedding(table, ids, target="acme")


def test_lists_take_the_dtype_that_the_argument_needs():
    assert hwabs.layer_norm([1, 2, 3]).dtype == np.float64
    assert hwabs.layer_norm([1, 2, 3], target="ipu_mk2").dtype == np.float32
    assert hwabs.layer_norm([1, 2, 3, 4], ROW).dtype == np.float32
    y, inv_std = hwabs.normalize(ROW.astype(np.float16), 1, 4, [1, 1, 1, 2], eps=0)
    assert (y.tolist(), y.dtype, inv_std.dtype) == ([-0.5, 0, 1.5, 8], np.float16, np.float32)
    assert hwabs.sparse_embedding(X, []).shape == (0, 4)
    assert hwabs.sparse_embedding(X, [2**32 + 1, 2**63 - 1]).tolist() == [[0] * 4] * 2
    assert hwabs.pooling([[1, 2], [3, 4]], [False, True]).tolist() == [3, 4]


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_empty_batches(target):
    with hwabs.use(target):
        assert [part.shape for part in hwabs.norm_ce(X[:0])] == [(0, 4), (0,), (0,)]
        assert hwabs.segsum(np.empty((0, 3, 8))).shape == (0, 3, 8, 8)
        assert hwabs.embedding_pooling(X, IDS[:, :0]).tolist() == [[0] * 4] * 2
        assert hwabs.sparse_embedding(X[:0], [0]).tolist() == [[0] * 4]


BROADCAST = np.lib.stride_tricks.as_strided(ROW.copy(), (3, 4), (0, 4))
STATISTIC = np.empty(3, np.float32)


@pytest.mark.parametrize(
    ("op", "arrays", "keywords", "message"),
    [
        ("layer_norm", [IDS], {}, "x must be float32, float16, bfloat16 or float64, got int64"),
        (
            "layer_norm",
            [X, ROW[:3]],
            {},
            "scale must have shape (4,), that of a row of x, got (3,)",
        ),
        ("layer_norm", [X, None, ROW.astype("d")], {}, "bias must be float32, got float64"),
        ("layer_norm", [X[:, :0]], {}, "at least one value in each row"),
        ("layer_norm", [1.0], {}, "x must have shape [..., D], got ()"),
        ("layer_norm", [None], {}, "needs the array x"),
        ("layer_norm", ["text"], {}, "x must be float32"),
        ("layer_norm", [[[1, 2], [3]]], {}, "x must be a rectangular list"),
        ("layer_norm", [[1j]], {}, "x must hold real numbers"),
        ("layer_norm", [np.ma.array(X)], {}, "x is a masked array"),
        ("layer_norm", [list(np.ma.array(X))], {}, "x is a masked array"),
        ("layer_norm", [hwabs.ArraySpec.of(X)], {}, "needs data"),
        ("layer_norm", [X], {"eps": -1}, "eps must be a finite number, 0 or more, got -1"),
        ("layer_norm", [X], {"eps": [1]}, "eps must be"),
        ("layer_norm", [X], {"target": []}, "empty list"),
        ("layer_norm", [X], {"target": 3}, "target must be a name"),
        ("layer_norm", [X], {"out": ROW}, "out must have shape (3, 4) and dtype float32, got (4,)"),
        ("layer_norm", [X], {"out": X.astype("d")}, "got (3, 4) and float64"),
        ("layer_norm", [X], {"out": read_only(X)}, "out is read-only"),
        ("layer_norm", [X], {"out": X.tolist()}, "out must be a NumPy array"),
        ("layer_norm", [X], {"out": BROADCAST}, "share memory"),
        ("norm_ce", [X], {"out": X.copy()}, "a tuple of 3 arrays, got 1"),
        ("norm_ce", [X], {"out": (None, STATISTIC, STATISTIC)}, "overlap each other"),
        ("normalize", [X, ROW, ROW], {}, "mean must have shape (3,)"),
        ("sparse_embedding", [X, [1.5]], {}, "ids must be integers, got float32"),
        ("sparse_embedding", [ROW, IDS], {}, "table must have shape [V, D]"),
        ("pooling", [X, IDS], {}, "ids must have shape (3,)"),
        ("embedding_pooling", [X, IDS], {"mode": "max"}, "mode must be 'mean' or 'sum', got 'max'"),
    ],
)
def test_bad_arguments_are_named(op, arrays, keywords, message):
    with pytest.raises(hwabs.ArgumentError, match=re.escape(message)):
        hwabs.dispatch(op, *arrays, **keywords)


def test_a_remembered_call_does_not_let_an_equal_but_wrong_attribute_through():
    hwabs.embedding_pooling(X, IDS, min_id=1)
    for wrong in (True, 1.0):
        with pytest.raises(hwabs.ArgumentError, match="min_id"):
            hwabs.embedding_pooling(X, IDS, min_id=wrong)


def test_a_result_larger_than_memory_is_refused():
    with pytest.raises(hwabs.CapacityError, match=r"result of segsum .* needs 3\.638 TiB"):
        hwabs.segsum(np.zeros(10**6, np.float32))
