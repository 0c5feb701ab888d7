import numpy as np
import pytest

from hwabs.dtypes import as_dtype
from hwabs.simd import LANES
from tests.simd.samples import native, run_python


def converted(kernel, values, dtype):
    result = np.empty(values.shape, dtype)
    native(kernel, values.dtype, dtype)(values.size // LANES, 0, values, result)
    return result


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(as_dtype(dtype))


@pytest.mark.parametrize("kernel", ["convert_vectors", "convert_scalars"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
class TestShortFloats:
    def test_every_value_widens_exactly(self, kernel, dtype):
        values = every_value(dtype)
        wide, expected = converted(kernel, values, np.dtype("float32")), values.astype("float32")
        np.testing.assert_array_equal(wide, expected)
        np.testing.assert_array_equal(np.signbit(wide), np.signbit(expected))

    def test_every_tie_and_its_neighbours_round_to_even(self, kernel, dtype):
        exact = every_value(dtype).astype("float32").view(np.uint32)
        half_step = 1 << (12 if dtype == "float16" else 15)
        near = [exact + step for step in (0, half_step - 1, half_step, half_step + 1)]
        anywhere = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16, np.uint32)
        subnormal_ties = (np.arange(1024, dtype="float32") + 0.5) * 2.0**-24
        values = np.concatenate([*near, anywhere, subnormal_ties.view(np.uint32)]).view("float32")
        values[np.abs(values) < np.finfo("float32").smallest_normal] = 0  # may be flushed
        with np.errstate(all="ignore"):
            expected = values.astype(as_dtype(dtype)).astype("float32")
        result = converted(kernel, values, as_dtype(dtype))
        np.testing.assert_array_equal(result.astype("float32"), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
class TestExp:
    def exp(self, x):
        y = np.empty_like(x)
        native("exponentials", x.dtype, x.dtype)(x.size // LANES, 0, x, y)
        return y

    def test_is_within_two_ulp_over_the_whole_range(self, dtype):
        info = np.finfo(dtype)
        ends = np.log([float(info.smallest_normal) * 1.001, float(info.max) * 0.999])
        x = np.concatenate([np.linspace(*ends, 1 << 16), np.linspace(-1, 1, 1 << 12)]).astype(dtype)
        exact = np.exp(x.astype(np.longdouble))
        assert np.max(np.abs(self.exp(x) - exact) / np.spacing(exact.astype(dtype))) < 2

    def test_special_values(self, dtype):
        x = [0, -0.0, -np.inf, np.inf, np.nan, 710, -710, 1e30, -1e30]
        expected = [1, 1, 0, np.inf, np.nan, np.inf, 0, np.inf, 0]
        result = self.exp(np.resize(np.array(x, dtype), LANES))
        np.testing.assert_array_equal(result[: len(x)], expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arithmetic_is_ieee_with_nothing_fused(dtype):
    rng = np.random.default_rng(1)
    a, b = (
        (rng.integers(-(2**19), 2**19, LANES) / 1024).astype(dtype),
        rng.normal(size=LANES).astype(dtype),
    )
    out = np.empty((10, LANES), dtype)
    native("arithmetic", dtype, dtype, dtype)(1, 0, a, b, out)
    expected = [
        a * b + a,
        (2 - a) / -b,
        np.sqrt(a * a),
        np.where((a < b) & ~(a > 0), a, 7),
        a.cumsum(),
        a[::-1].cumsum()[::-1],
        np.full(LANES, a.sum()),
        np.full(LANES, np.sum(a >= b)),
        a.astype("float16"),
        np.arange(LANES) * 2 + 1,
    ]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64", "bool"])
def test_a_count_limits_loads_and_stores(dtype):
    run = native("partial_copy", int, dtype, dtype, dtype)
    for count in (-(2**40), -1, 0, 1, 15, 16, 17, 2**32):
        source, loaded, stored = (
            np.ones(LANES, dtype),
            np.ones(LANES, dtype),
            np.zeros(LANES, dtype),
        )
        run(1, 0, count, source, loaded, stored)
        expected = np.arange(LANES) < count
        np.testing.assert_array_equal([loaded, stored], [expected, expected])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_store_selected_packs_lanes_in_order(dtype):
    for source in np.random.default_rng(2).integers(-9, 9, (50, LANES)).astype(dtype):
        target, kept = np.zeros(LANES + 1, dtype), source[source > 0]
        native("keep_positive", dtype, dtype)(1, 0, source, target)
        np.testing.assert_array_equal(target[: kept.size], kept)
        assert target[LANES] == 0


@pytest.mark.parametrize("width", [1, 2, 15, 16, 63, 64, 81, 4096, 9001])
def test_moments_are_stable_and_the_same_singly_and_together(width):
    centres = np.array([[0], [1.9], [2.1], [100], [-4e4], [1e15]])
    x = (np.random.default_rng(width).normal(size=(6, width)) + centres).astype("float32")
    singly, together = np.zeros((2, 2, LANES))
    run = native("moments", int, int, "float32", "float64", "float64")
    run(1, 0, len(x), width, x, singly, together)
    np.testing.assert_array_equal(singly, together)
    exact = x.astype("float64")
    assert np.all(np.abs(singly[0, :6] - exact.mean(1)) <= 1e-6 * exact.std(1))
    np.testing.assert_allclose(singly[1, :6], exact.var(1), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("streaming", [False, True])
def test_write_row_fills_exactly_its_row_at_any_alignment(dtype, streaming):
    run = native("count_up", int, int, int, dtype)
    for offset in range(33):
        for width in (0, 1, 8, 16, 24, 32, 33, 511, 512, 1000):
            out = np.zeros(1100, dtype)
            run(1, 0, offset, width, streaming, out)
            expected = np.pad(np.arange(1, width + 1), (offset, 1100 - offset - width))
            np.testing.assert_array_equal(out, expected)


def test_all_of_this_holds_on_a_generic_processor():
    arguments = ["-q", "-p", "no:cacheprovider", __file__, "-k", "not generic"]
    code = f"import pytest; raise SystemExit(pytest.main({arguments}))"
    assert "passed" in run_python(code, NUMBA_CPU_NAME="generic")
