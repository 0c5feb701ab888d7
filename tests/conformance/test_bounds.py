"""The bounds and the judge, with no worker."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.authored import cases_of, inputs_of
from hwabs._schema.inputs import Inputs
from hwabs.conformance._judging.judge import judge
from hwabs.conformance._judging.oracle import Expectation, expect
from hwabs.dtypes import FLOATS, as_dtype
from hwabs.ops import _BUILT_IN
from tests.zoo.specimens import SPECIMENS

NAN, INF = np.nan, np.inf
SMALL = hwabs.TargetSpec("small", tiles=5, workers=3, ub_size=2048)


def expectations(op, *arrays, **attrs):
    schema = REGISTRY.table().schema(op)
    inputs = Inputs(schema.bind(arrays, {})[0], attrs)
    return expect(inputs.call(schema), inputs.arrays)


@pytest.mark.parametrize(
    ("got", "expected", "allowed", "is_right"),
    [
        (1.5, 1.0, 0.5, True),
        (1.5, 1.0, 0.49, False),
        (-0.0, 0.0, 0.0, True),
        (NAN, NAN, 0.0, True),
        (NAN, 1.0, 1e9, False),
        (1.0, NAN, 0.0, False),
        (INF, NAN, 0.0, False),
        (INF, INF, 0.0, True),
        (-INF, INF, 0.0, False),
        (INF, 1e6, 500.0, True),  # too large for float16
        (65504, 1e6, 500.0, False),
        (INF, 65500.0, 30.0, True),
        (INF, 60000.0, 30.0, False),
        (NAN, 1.0, INF, True),
        (NAN, INF, INF, True),
        (1.0, INF, INF, False),
        (2.0, 1.0, NAN, False),
    ],
)
def test_judge(got, expected, allowed, is_right):
    expectation = Expectation(np.array([expected]), np.array([allowed]))
    assert judge(np.float16([got]), expectation).wrong.tolist() == [not is_right]


def test_a_short_ordinary_row_is_held_to_about_a_millionth():
    (y,) = expectations("layer_norm", np.float32([1, -1, 2, -2]))
    assert 1e-7 < y.allowed.min() < y.allowed.max() < 3e-6


def test_the_bound_follows_the_shift_the_width_and_the_dtype():
    def widest(shift=0, width=64, dtype=np.float32):
        x = (np.resize([1, -1], width) + shift).astype(dtype)
        return expectations("layer_norm", x)[0].allowed.max()

    assert widest(shift=1000) > 300 * widest()
    assert widest(width=4096) > 30 * widest()
    assert widest(dtype=np.float16) == pytest.approx(3 * 2**-11, rel=0.02)
    assert widest(dtype=np.float64) < 1e-13


def test_what_is_exact():
    (decay,) = expectations("segsum", np.float16([-1, -2, -3]))
    assert (decay.allowed > 0).tolist() == np.tri(3, k=-1, dtype=bool).tolist()
    (rows,) = expectations("sparse_embedding", np.float16([[1, 2], [3, 4]]), np.array([1, 9]))
    assert not rows.allowed.any()
    (empty,) = expectations("pooling", np.float16([[1, 2]]), np.array([0]))
    assert not empty.allowed.any()


def test_rows_whose_squares_overflow_float32_are_free():
    (y,) = expectations("layer_norm", np.float32([[1e30, -1e30], [1, -1]]))
    assert np.isinf(y.allowed).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", _BUILT_IN, ids=lambda op: op.name)
def test_no_case_frees_a_finite_result_or_has_a_nan_bound(op, dtype):
    schema, rng = REGISTRY.table().schema(op.name), np.random.default_rng(0)
    for case in cases_of(op, SMALL, as_dtype(dtype), rng).values():
        if case.level != "thorough" and not case.name.startswith(("table-past", "length-")):
            inputs = inputs_of(case, schema, as_dtype(dtype), rng)
            for values, allowed in expect(inputs.call(schema), inputs.arrays):
                assert np.isfinite(allowed[np.isfinite(values)]).all(), case.name
                assert (allowed >= 0).all(), case.name


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(
        ["serial_norm", "welford_norm", "folded_norm", "sorted_sum_norm", "reciprocal_first_norm"]
    ),
    dtype=st.sampled_from(FLOATS),
    row=st.lists(st.floats(-100, 100), min_size=1, max_size=40),
    repeats=st.integers(1, 20),
    shift=st.sampled_from([0, 0.1, 30, 1000, 50_000]),
    eps=st.sampled_from([1e-12, 1e-5, 1.0]),
)
def test_honest_norms_are_within_the_bound(name, dtype, row, repeats, shift, eps):
    kernel, x = SPECIMENS[name].kernel, (np.tile(row, repeats) + shift).astype(as_dtype(dtype))
    expected = expectations(kernel.op, x, eps=eps)
    out = tuple(np.empty(values.shape, x.dtype) for values, _ in expected)
    kernel.run(SMALL, x, np.ones_like(x), np.zeros_like(x), eps=eps, out=out)
    assert not any(judge(*pair).wrong.any() for pair in zip(out, expected, strict=True))


def test_cases_follow_the_geometry():
    names = cases_of(hwabs.get_op("layer_norm"), SMALL, as_dtype("float32"), None)
    assert {"rows-4", "rows-5", "rows-6", "rows-14", "rows-16", "width-512", "width-513"} <= set(
        names
    )
