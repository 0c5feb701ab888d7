"""What the cpu target promises beyond conformance."""

import ctypes
import mmap
import platform
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hwabs
from hwabs import simd
from hwabs.dtypes import as_dtype
from hwabs_xla_cpu.kernels import policies
from tests.simd.samples import run_python

NORMS = ("layer_norm", "norm_ce", "normalize")
LOOK_UPS = ("sparse_embedding", "embedding_pooling")
OPS = (*NORMS, "segsum", *LOOK_UPS, "pooling")


def arguments(op, rows, width, dtype="float32", slots=21):
    """The op's arrays, and which of them have an entry for each row."""
    rng = np.random.default_rng(width)

    def floats(*shape):
        return rng.normal(size=shape).astype(as_dtype(dtype))

    x = floats(rows, width)
    x[::3] += 50  # these rows need a second pass, and their neighbours do not
    ids = rng.integers(-20, 60, (rows, slots))
    statistics = rng.random((2, rows), "float64" if dtype == "float64" else "float32")
    if op == "normalize":
        return (x, *statistics, floats(width), floats(width)), 3
    if op in NORMS:
        return (x, floats(width), floats(width)), 1
    if op == "segsum":
        return (floats(rows, width),), 1
    return (
        ((floats(rows, slots, width), ids), 2) if op == "pooling" else ((floats(50, width), ids), 0)
    )


def results(op, arrays, **options):
    result = hwabs.dispatch(op, *arrays, **options)
    return result if isinstance(result, tuple) else (result,)


def assert_same_bits(first, second):
    assert [part.tobytes() for part in first] == [part.tobytes() for part in second]


@pytest.mark.parametrize("width", [5, 40, 203, 303])
@pytest.mark.parametrize("op", OPS)
def test_a_row_does_not_depend_on_the_batch_or_the_threads(op, width):
    arrays, batched = arguments(op, 40_000 // width if op != "segsum" else 50, width)
    try:
        simd.set_num_threads(5)
        whole = results(op, arrays)
    finally:
        simd.set_num_threads(None)
    assert_same_bits(whole, results(op, arrays, target=hwabs.get_target("cpu", tiles=1)))
    for row in (slice(0, 1), slice(16, 17), slice(7, 30)):
        alone = [a[row] if n < batched or a.dtype.kind == "i" else a for n, a in enumerate(arrays)]
        assert_same_bits([part[row] for part in whole], results(op, alone))


def against_a_wall(array, side):
    """A copy with an inaccessible page right before or after it."""
    pages = -(-array.nbytes // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), "uint8")
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE if side == "before" else memory.size - mmap.PAGESIZE - array.nbytes
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("op", OPS)
def test_no_kernel_touches_a_byte_outside_its_arrays(op, dtype):
    for width in (1, 3, 15, 16, 17, 31, 129, 255, 259):
        arrays, _ = arguments(op, 19, width, dtype)
        expected = results(op, arrays)
        for side in ("before", "after"):
            out = tuple(against_a_wall(np.zeros_like(part), side) for part in expected)
            walled = [against_a_wall(array, side) for array in arrays]
            assert_same_bits(results(op, walled, out=out if out[1:] else out[0]), expected)


@pytest.mark.parametrize(
    ("width", "dtype"), [(1, "float32"), (3, "float64"), (8, "float16"), (11, "bfloat16")]
)
@pytest.mark.parametrize("op", ["norm_ce", "normalize"])
def test_many_narrow_rows_give_the_bits_of_a_few(op, width, dtype):
    arrays, batched = arguments(op, 1030, width, dtype)
    assert policies.is_narrow(1030, width)
    arrays[0][5:10] = np.array([[np.nan], [np.inf], [0.0], [-0.0], [7.0]])
    halves = [
        results(op, [a[rows] if n < batched else a for n, a in enumerate(arrays)], eps=0.0)
        for rows in (slice(0, 500), slice(500, None))
    ]
    expected = [np.concatenate(parts) for parts in zip(*halves, strict=True)]
    out = tuple(against_a_wall(np.zeros_like(part), "after") for part in expected)
    results(op, [against_a_wall(array, "after") for array in arrays], eps=0.0, out=out)
    for found, wanted in zip(out, expected, strict=True):
        assert_array_equal(found.astype("float64"), wanted.astype("float64"))


@pytest.mark.parametrize(
    ("variance", "eps"), [(0, 1e-60), (1e-44, 0), (3e38, 3e38), (1, 1e60), (-1e-5, 1.0001e-5)]
)
def test_sums_that_float32_would_spoil_keep_their_roots(variance, eps):
    variances = np.float32([variance, 2])
    _, inv_std = hwabs.normalize(np.ones((2, 4), "float32"), [0, 0], variances, eps=eps)
    assert_allclose(inv_std, 1 / np.sqrt(variances.astype("float64") + eps), rtol=2.4e-7)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("op", ["layer_norm", "segsum", "sparse_embedding"])
def test_streaming_stores_give_the_same_bits(op, dtype, monkeypatch):
    for width in (96, 531):
        arrays, _ = arguments(op, 5, width, dtype)
        expected = results(op, arrays)
        with monkeypatch.context() as patch:
            patch.setattr(policies, "streams", lambda _: True)
            assert_same_bits(
                results(op, arrays, target=hwabs.get_target("cpu", tiles=77)), expected
            )


@pytest.mark.parametrize("slots", [2, 3, 8])
@pytest.mark.parametrize("op", ["pooling", "embedding_pooling"])
def test_short_bags_give_the_same_bits_together_and_alone(op, slots):
    (source, ids), _ = arguments(op, 700, 40, slots=slots)
    whole = hwabs.dispatch(op, source, ids)
    assert_allclose(whole, hwabs.dispatch(op, source, ids, target="reference"), atol=1e-6)
    for bag in (0, 255, 256, 699):
        own = source[bag] if op == "pooling" else source
        assert_same_bits([whole[bag]], [hwabs.dispatch(op, own, ids[bag])])


def test_a_large_prefix_leaves_a_small_segment_exact_in_float64():
    x = np.tile([-43.21, 1e-9, -0.1, 3e-13], (5, 4)) * np.linspace(0.9, 1, 5)[:, None]
    found, exact = hwabs.segsum(x), hwabs.segsum(x, target="reference")
    assert_allclose(
        found[:, 3::4, ::4].diagonal(0, 1, 2), exact[:, 3::4, ::4].diagonal(0, 1, 2), rtol=1e-15
    )


LAYOUTS = {
    "transposed": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "every other column": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "narrowed": lambda a: np.concatenate([a, a], -1)[..., : a.shape[-1]],
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("op", [*LOOK_UPS, "pooling"])
def test_tables_and_values_are_read_in_place(op, layout):
    rng = np.random.default_rng(0)
    source = rng.random((3, 4, 500, 40) if op == "pooling" else (6000, 40), "float32")
    ids = rng.integers(-9, 7000, source.shape[:-1] if op == "pooling" else (3, 4, 5))
    expected, laid_out = results(op, (source, ids)), LAYOUTS[layout](source)
    results(op, (laid_out, ids))
    tracemalloc.start()
    found = results(op, (laid_out, ids))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_bits(found, expected)
    assert peak < source.nbytes / 10


@pytest.mark.parametrize("leading", [(), (2500,), (3, 50)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_bags_of_one_slot(leading, layout):
    rng = np.random.default_rng(0)
    ids = rng.integers(-5, 60, (*leading, 1))
    for op, shape in (("pooling", (*ids.shape, 40)), ("embedding_pooling", (50, 40))):
        source = LAYOUTS[layout](rng.random(shape, "float32"))
        expected = hwabs.dispatch(op, source, ids, min_id=3, target="reference")
        assert_array_equal(hwabs.dispatch(op, source, ids, min_id=3), expected)


@pytest.mark.parametrize(("slots", "width"), [(1023, 20), (1024, 7), (1025, 20), (2500, 2100)])
def test_long_bags(slots, width):
    (table, ids), _ = arguments("embedding_pooling", 3, width, slots=slots)
    expected = hwabs.embedding_pooling(table, ids, target="reference")
    assert_allclose(hwabs.embedding_pooling(table, ids), expected, atol=1e-6)


@pytest.mark.parametrize("width", [1024, 1025, 2100, 600_001])
@pytest.mark.parametrize("op", NORMS)
def test_rows_of_several_parts(op, width):
    arrays, _ = arguments(op, 3, width, "float16")
    for found, exact in zip(
        results(op, arrays), results(op, arrays, target="reference"), strict=True
    ):
        assert_allclose(found, exact, rtol=1e-3, atol=1e-4)


def test_a_segsum_longer_than_a_panel():
    x = np.random.default_rng(0).normal(0, 0.1, 2100).astype("float32")
    assert_allclose(hwabs.segsum(x), hwabs.segsum(x, target="reference"), rtol=2e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_look_up_keeps_every_bit(dtype):
    table = np.arange(1 << 16, dtype="uint16").view(as_dtype(dtype)).reshape(-1, 32)
    assert hwabs.sparse_embedding(table, np.arange(len(table))).tobytes() == table.tobytes()


def test_offsets_past_32_bits_in_a_mapped_table(tmp_path):
    rows = 2**28 + 5
    table = np.memmap(tmp_path / "sparse", "float16", "w+", shape=(rows, 16))
    table[-1], table[4] = 3, 100  # row 4 is where a wrapped offset would land
    for ids in np.array([[rows - 1, rows]], "int32"), np.array([[rows - 1, 2**32 + 4]]):
        assert_array_equal(hwabs.sparse_embedding(table, ids)[0, :, 0], [3, 0])
        assert_array_equal(hwabs.embedding_pooling(table, ids), 1.5)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64", "bool"])
@pytest.mark.parametrize("min_id", [-(2**63), -1, 0, 1, 2, 300, 2**31, 2**63 - 1])
def test_min_id_is_compared_exactly(dtype, min_id):
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    ids = [least, 0, 1, most]
    kept = hwabs.pooling(
        np.eye(4, dtype="float32"), np.array(ids, dtype), mode="sum", min_id=min_id
    )
    assert kept.tolist() == [each >= min_id for each in ids]


@pytest.mark.parametrize("op", OPS)
def test_the_arithmetic_is_vector_code(op, monkeypatch):
    if platform.machine() != "x86_64":
        pytest.skip("reads x86 assembly")
    compiled = []
    monkeypatch.setattr(simd.Native, "bind", lambda run, *_, **__: compiled.append(run) or print)
    results(op, arguments(op, 1, 333)[0], target=hwabs.get_target("cpu", tiles=78))
    packed = {"segsum": "mulps", "sparse_embedding": "movups"}.get(op, "addps")
    assert ("subps" if op in NORMS else packed) in compiled[0].assembly()


OTHER_PROCESSOR = """
import numpy as np
from tests.backends.xla_cpu.kernels.test_kernels import OPS, arguments, results
for op in OPS:
    arrays, _ = arguments(op, 19, 37, "float16")
    with np.errstate(over="ignore"):
        for found, exact in zip(results(op, arrays), results(op, arrays, target="reference")):
            np.testing.assert_allclose(found, exact, rtol=2e-3, atol=1e-4, err_msg=op)
print("agree")
"""


@pytest.mark.parametrize("name", ["generic", "x86-64-v3"])
def test_other_processors(name):
    from numpy._core._multiarray_umath import __cpu_features__

    if name != "generic" and not __cpu_features__.get("AVX2"):
        pytest.skip("this processor cannot run AVX2 code")
    assert run_python(OTHER_PROCESSOR, NUMBA_CPU_NAME=name) == "agree"


def test_the_target_describes_this_machine():
    target = hwabs.get_target("xla_cpu")
    assert (target.name, target.workers) == ("cpu", 1)
    assert target.tiles >= 1
    assert 64 << 10 <= target.ub_size <= 64 << 20
