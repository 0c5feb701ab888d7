import gc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hwabs
from hwabs._frameworks.conversion import FRAMEWORKS, to_framework, to_numpy
from tests.tiny import X

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

pytestmark = pytest.mark.filterwarnings("error")

DTYPES = ["bool", "uint16", "int64", "float16", "float64", "complex128"]
DTYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
LAYOUTS = {
    "transposed": X.T,
    "strided": X[1:, ::2],
    "broadcast": np.broadcast_to(X[1], (5, 4)),
    "scalar": X[1, 1, ...],
    "reversed": X[::-1],
    "swapped": X.astype(">f4"),
    "unaligned": np.frombuffer(b"." + X.tobytes(), "f4", offset=1),
    "empty": X[:0],
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("dtype", list(map(np.dtype, DTYPES)), ids=str)
def test_each_dtype_goes_there_and_back(framework, dtype):
    array = X.astype(dtype)
    converted = to_framework(array, framework, "cpu")
    assert str(converted.dtype).removeprefix("torch.") == dtype.name
    assert_array_equal(to_numpy(converted), array, strict=True)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_goes_there_and_back(framework, layout):
    assert_array_equal(to_numpy(to_framework(LAYOUTS[layout], framework)), LAYOUTS[layout])


@pytest.mark.parametrize("layout", ["transposed", "strided", "broadcast", "scalar"])
def test_a_tensor_shares_memory_and_strides(layout):
    array = LAYOUTS[layout]
    back = to_numpy(to_framework(array, "torch"))
    assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)


def test_shared_memory_outlives_its_first_owner():
    array = np.full(1 << 23, 7, "f8")  # large, so that freeing it would unmap it
    array.flags.writeable = False
    view = to_numpy(to_framework(array, "torch"))
    del array
    gc.collect()
    assert view[-1] == 7


def test_a_tensor_is_detached_and_resolved():
    z = torch.tensor([1 + 2j], requires_grad=True).conj()
    assert (to_numpy(z).tolist(), to_numpy(z.imag).tolist()) == ([1 - 2j], [-2])


def test_what_cannot_be_converted():
    for words, arguments in {
        "cannot hold int4": (np.ones(2, ml_dtypes.int4), "torch"),
        "cannot hold <U1": (np.array(["a"]), "jax"),
        "Did you mean 'torch'": (X, "pytorch"),
        "no device 'cpu:99'": (X, "jax", "cpu:99"),
        "cannot be on the device": (X, "numpy", "cuda"),
    }.items():
        with pytest.raises(hwabs.ArgumentError, match=words):
            to_framework(*arguments)
