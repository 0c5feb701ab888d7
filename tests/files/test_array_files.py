import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hwabs
from hwabs.files import load_arrays, save_arrays

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    "names", [["y"], ["file", "allow_pickle", "args"], ["a", "a.npy"], ["é/b", "fresh.x"]]
)
def test_an_npz_file_holds_exactly_the_arrays_given(names):
    arrays = {name: X + index for index, name in enumerate(names)}
    save_arrays("a.npz", arrays)
    with np.load("a.npz") as saved:
        assert saved.files == names
        assert_array_equal(saved[names[0]], X, strict=True)
    np.testing.assert_equal(dict(load_arrays("a.npz")), arrays)


def test_a_compressed_npz_file_is_read():
    np.savez_compressed("a.npz", x=X)
    assert_array_equal(load_arrays("a.npz")["x"], X, strict=True)


@pytest.mark.parametrize("stored", ["F8_E4M3", "F8_E5M2"])
def test_a_float8_tensor_is_refused_by_name_and_its_neighbours_are_read(stored):
    header = {
        "x": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "w": {"dtype": stored, "shape": [4], "data_offsets": [24, 28]},
    }
    text = json.dumps(header).encode().ljust(256)
    data = len(text).to_bytes(8, "little") + text + X.tobytes() + bytes(4)
    Path("a.safetensors").write_bytes(data)
    arrays = load_arrays("a.safetensors")
    assert_array_equal(arrays["x"], X, strict=True)
    with pytest.raises(
        hwabs.ArgumentError, match=rf"'w' in a.safetensors: it is float8 \({stored}"
    ):
        arrays["w"]


@pytest.mark.parametrize("path", ["objects.npy", "objects.npz", "plain.npy"])
def test_a_pickle_is_refused_as_one(path):
    np.save("objects.npy", np.array([{}]))
    np.savez("objects.npz", x=np.zeros(1, [("field", object)]))
    Path("plain.npy").write_bytes(pickle.dumps(X))
    with pytest.raises(hwabs.ArgumentError, match="holds pickled Python objects"):
        dict(load_arrays(path))


@pytest.mark.parametrize("kept", [0, 7, 40, -9])
@pytest.mark.parametrize("path", ["a.npy", "a.npz", "a.safetensors"])
def test_a_damaged_file_is_not_blamed_on_pickles(path, kept):
    save_arrays(path, {"x": X})
    Path(path).write_bytes(Path(path).read_bytes()[:kept])
    with pytest.raises(hwabs.ArgumentError, match=f"cannot read {path} as a") as refusal:
        dict(load_arrays(path))
    assert "pickle" not in str(refusal.value)


def test_a_dtype_that_a_format_lacks_is_named_and_nothing_is_written():
    with pytest.raises(hwabs.ArgumentError, match=r"cannot write a\.safetensors: .*complex128"):
        save_arrays("a.safetensors", {"x": X.astype(np.complex128)})
    assert list(Path().iterdir()) == []
