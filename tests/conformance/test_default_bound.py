"""The bound of an op that gives none, for each way in which a reference may be written."""

import inspect
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import hwabs
from hwabs._schema.inputs import Inputs
from hwabs._schema.reference import as_tuple, run_reference
from hwabs._schema.schema import Schema
from hwabs.conformance._bounds import default
from hwabs.conformance._judging.judge import judge
from hwabs.conformance._judging.oracle import Expectation, expect
from tests.zoo.plugin_ops.defining import cut_to_tf32, on_jax, on_torch
from tests.zoo.specimens import serial_sum, through

STYLES = ["numpy", "opaque", "torch", "jax"]
FLOAT8 = ml_dtypes.float8_e4m3fn


def randn(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def library(style):
    return pytest.importorskip({"opaque": "numpy", "jax": "jax.numpy"}.get(style, style))


@pytest.fixture
def passes(monkeypatch):
    """Whether a result is within the bound. Only an opaque reference may go untraced."""

    def check(result, reference, *arrays, style="numpy", relaxed=(), bound=None):
        def opaque(*given):
            return reference(*map(np.asarray, given))

        wrappers = {"opaque": lambda _: opaque, "torch": on_torch, "jax": on_jax}
        specs = tuple(map(hwabs.ArraySpec.of, as_tuple(result)))
        op = SimpleNamespace(name="op", outputs=lambda *_: specs, bound=bound)
        op.signature = inspect.signature(reference)
        op.reference = wrappers.get(style, lambda function: function)(reference)
        if style in ("torch", "jax"):
            op.framework_reference = (style, reference)
        with monkeypatch.context() as patch:
            if style != "opaque":
                patch.delattr(default, "Probe")
            expected = expect(Inputs(arrays, {}).call(Schema.of(op, "test")), arrays, relaxed)
        pairs = zip(as_tuple(result), expected, strict=True)
        return not any(judge(np.asarray(got), wanted).wrong.any() for got, wanted in pairs)

    return check


@pytest.mark.parametrize("style", STYLES)
def test_an_elementwise_bound_does_not_grow_with_the_row(passes, style):
    a, b = randn(2, 2, 32768)
    assert passes(a + b, lambda a, b: a + b, a, b, style=style)
    assert not passes(through(np.float16, a + b), lambda a, b: a + b, a, b, style=style)
    assert not passes((a + b) * np.float32(1.00002), lambda a, b: a + b, a, b, style=style)


@pytest.mark.parametrize("style", STYLES)
def test_a_serial_sum_passes_under_cancellation_and_one_pass_does_not(passes, style):
    def variance(x):
        return ((x - x.mean(-1)[:, None]) ** 2).mean(-1)

    x = randn(6, 40) + 3000
    deviations = x - serial_sum(x)[:, None] / 40
    assert passes(serial_sum(deviations**2) / 40, variance, x, style=style)
    assert not passes((x * x).mean(-1) - x.mean(-1) ** 2, variance, x, style=style)


@pytest.mark.parametrize("style", STYLES)
def test_tf32_must_be_declared(passes, style):
    a, b = randn(8, 16), randn(16, 8)
    result = cut_to_tf32(a) @ cut_to_tf32(b)
    assert not passes(result, lambda a, b: a @ b, a, b, style=style)
    assert passes(result, lambda a, b: a @ b, a, b, style=style, relaxed=["tf32"])
    assert not passes(result * 1.1, lambda a, b: a @ b, a, b, style=style, relaxed=["tf32"])


@pytest.mark.parametrize("style", ["numpy", "torch", "jax"])
def test_16_bit_scores_must_be_declared(passes, style):
    xp = library(style)

    def attention(q, k, v):
        scores = q @ k.T
        weights = xp.exp(scores - xp.amax(scores, -1)[:, None])
        return weights / weights.sum(-1)[:, None] @ v

    q, k, v = (randn(3, 8, 8) / 4 + [[[8]], [[8]], [[0]]]).astype(np.float16)
    scores = (q.astype("f4") @ k.T.astype("f4")).astype("f2").astype("f4")
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    result = (weights / weights.sum(-1, keepdims=True) @ v).astype("f2")
    assert not passes(result, attention, q, k, v, style=style)
    assert passes(result, attention, q, k, v, style=style, relaxed=["half_scores"])


@pytest.mark.parametrize("style", STYLES)
def test_a_value_at_a_jump_may_fall_on_either_side(passes, style):
    xp, x = library(style), np.float32([0.3, 0.35, 0.6])

    def steps(x):
        return xp.floor(x / 0.1)

    assert passes(np.float32([3, 3, 6]), steps, x, style=style)
    assert passes(np.float32([2, 3, 5]), steps, x, style=style)
    assert not passes(np.float32([3, 2, 6]), steps, x, style=style)


def test_jaxs_layers_and_their_gradients_are_traced(passes):
    jax = pytest.importorskip("jax")

    def layers(x, w):
        def loss(x):
            return jax.nn.log_softmax(jax.nn.gelu(jax.nn.softmax(x) @ w) + jax.nn.silu(x))[0, 0]

        return jax.grad(loss)(x)

    x, w = randn(4, 8), randn(8, 8)
    result = on_jax(layers)(x, w)
    assert passes(result, layers, x, w, style="jax")
    assert not passes(through(np.float16, result), layers, x, w, style="jax")


def test_a_reference_that_works_in_float32_frees_float64(passes):
    def reference(x):
        return np.exp(x.astype(np.float32))

    x = randn(4, 8, dtype=np.float64)
    for style in ("numpy", "opaque"):
        assert passes(np.exp(x), reference, x, style=style)


def test_a_bound_sees_what_the_kernel_declares(passes):
    def bound(expected, precision, x):
        return 1.0 if "tf32" in precision.arithmetic().relaxed else 0.0

    x = np.float16([1, 2])
    assert passes(x + 1, lambda x: x, x, bound=bound, relaxed=["tf32"])
    assert not passes(x + 1, lambda x: x, x, bound=bound)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_are_compared_as_integers(passes, dtype):
    x = np.array([np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
    assert passes(x, lambda x: x, x)
    assert not passes(x ^ np.array([1, 0], dtype), lambda x: x, x)
    assert not passes(x[::-1], lambda x: x, x)


def test_a_complex_reference_is_run_in_complex128(passes):
    z = (randn(5) + 1j * randn(5, seed=1)).astype(np.complex64)
    assert run_reference(SimpleNamespace(reference=np.square), z)[0].dtype == np.complex128
    assert passes(z * z, lambda z: z * z, z)
    assert not passes(np.conj(z * z), lambda z: z * z, z)


def test_a_float8_result_is_rounded_to_the_nearest(passes):
    x = randn(200) * 30
    assert passes(x.astype(FLOAT8), lambda x: x, x)
    assert not passes((x * 1.03).astype(FLOAT8), lambda x: x, x)


@pytest.mark.parametrize(
    ("dtype", "got", "expected", "is_right"),
    [
        (FLOAT8, 448, 1000, True),
        (FLOAT8, np.nan, 1000, True),
        (FLOAT8, -448, 1000, False),
        (FLOAT8, np.nan, 448, False),
        (FLOAT8, -448, -np.inf, True),
        (ml_dtypes.float8_e5m2, np.inf, 1e6, True),
        (ml_dtypes.float8_e5m2, 57344, 1e6, True),
        (ml_dtypes.float8_e5m2, np.nan, 1e6, False),
    ],
)
def test_float8_saturates_or_overflows(dtype, got, expected, is_right):
    expectation = Expectation(np.array([float(expected)]), np.array([28.0]))
    assert judge(np.float32([got]).astype(dtype), expectation).wrong.tolist() == [not is_right]
