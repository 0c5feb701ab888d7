import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

import hwabs
from hwabs import simd
from tests.simd import samples
from tests.simd.samples import native


@pytest.mark.parametrize(
    "wrong",
    [
        [0, 0],
        None,
        np.zeros(2, "int32"),
        np.zeros(2, "uint64"),
        np.zeros(2, "float64"),
        np.zeros(2, np.dtype("int64").newbyteorder()),
        np.zeros(4, "int64")[::2],
    ],
)
def test_a_wrong_array_is_refused_by_name(wrong):
    with pytest.raises(
        TypeError, match="visit: visits must be a C-contiguous NumPy array of int64"
    ):
        native("visit", "int64")(1, 0, wrong)


def test_wrong_scalars_and_counts_are_refused():
    run = native("fail_at", int)
    with pytest.raises(TypeError, match=r"expected the arguments \(items, item_bytes, item\)"):
        run(1, 0)
    with pytest.raises(TypeError, match="integer"):
        run(1, 0, "3")
    with pytest.raises(OverflowError):
        run(1, 0, 2**63)
    assert run(1, 0, -1) is None


@pytest.mark.parametrize("item_bytes", [0, 1 << 20])
def test_an_exception_in_any_thread_reaches_the_caller(item_bytes):
    with pytest.raises(RuntimeError, match="fail_at: the kernel raised"):
        native("fail_at", int)(100, item_bytes, 99)


@pytest.mark.parametrize(
    ("source", "kinds", "message"),
    [
        ("tests.simd.samples:visit", (), r"expected a kind for each of \(visits\), got 0"),
        ("tests.simd.samples:visit", ("complex64",), "expected one of the dtypes"),
        ("tests.simd.samples", (), "expected an importable 'module:function'"),
        ("no_such_package.module:visit", (), "expected an importable 'module:function'"),
        ("tests.simd.samples:absent", (), "expected an importable 'module:function'"),
    ],
)
def test_a_wrong_declaration_is_refused(source, kinds, message):
    with pytest.raises(hwabs.ArgumentError, match=message):
        simd.native(source, *kinds)


def test_fixed_and_strided_arguments():
    array, out = np.arange(24, dtype="float32").reshape(2, 3, 4)[1:, ::-1], np.zeros(5)
    for constant in (1, 2.5):
        native("describe", simd.Fixed(constant), simd.Strided("float32"), "float64").bind(1, 0)(
            array, out
        )
        assert out.tolist() == [constant, 3, 3, -16, 20]


def test_constants_that_python_finds_equal_are_distinct():
    assert len({simd.Fixed(1), simd.Fixed(1.0), simd.Fixed(True), simd.Fixed(1)}) == 3


def test_a_function_object_compiles_too():
    visits = np.zeros(3, "int16")
    simd.native(samples.visit, "int16")(2, 0, visits)
    assert visits.tolist() == [1, 1, 0]


def test_a_callback_runs_on_the_pool_without_python():
    prototype = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)
    visits = np.zeros(1000, "int64")
    entry = prototype(simd.callback("tests.simd.samples:visitor", 7))
    assert entry(visits.ctypes.data, visits.size) == 1000
    assert set(visits) == {7}


def test_every_public_name_loads():
    assert all(getattr(simd, name) is not None for name in simd.__all__)
    with pytest.raises(AttributeError, match="lod"):
        simd.lod  # noqa: B018


def test_the_whole_toolkit_is_defined_before_anything_compiles():
    code = """
import sys, hwabs.simd._loading.entries, hwabs.simd._loading.loader
before = set(sys.modules)
from hwabs.simd import *
print(sorted(set(sys.modules) - before))
"""
    assert samples.run_python(code) == "[]"


def test_the_manual_shows_every_public_name():
    page = (Path(__file__).parents[2] / "docs/simd.md").read_text("utf-8")
    code = " ".join(re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", page)))
    assert set(simd.__all__) <= set(re.findall(r"\w+", code))
