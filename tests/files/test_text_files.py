import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import hwabs
from hwabs.files import read_text


def npy_bytes():
    file = io.BytesIO()
    np.save(file, np.ones(3))
    return file.getvalue()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_line_endings_and_a_byte_order_mark_make_no_difference(ending, encoding):
    Path("a.toml").write_bytes(f"é{ending}\tb{ending}".encode(encoding))
    assert read_text("a.toml") == "é\n\tb\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "cp1252", "shift_jis"])
def test_text_in_another_encoding_gets_advice(encoding):
    Path("a.toml").write_bytes("# 20°\n".encode(encoding))
    with pytest.raises(hwabs.ArgumentError, match="save it as UTF-8"):
        read_text("a.toml")


@pytest.mark.parametrize(
    "data",
    [npy_bytes(), gzip.compress(b"text"), pickle.dumps([1]), bytes(8)],
    ids=["npy", "gzip", "pickle", "zeros"],
)
def test_a_binary_file_is_called_one(data):
    Path("a.toml").write_bytes(data)
    with pytest.raises(hwabs.ArgumentError, match=r"a\.toml: it is a binary file, not UTF-8 text$"):
        read_text("a.toml")
