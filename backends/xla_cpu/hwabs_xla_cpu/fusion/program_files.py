"""Reading a program's text, and saying what a file holds if it is not text."""

import re
from pathlib import Path

import hwabs
from hwabs.files import decode_text
from hwabs.text import bytes_text

MAX_FILE_BYTES = 256 * 2**20

_ARRAYS = "holds arrays, not a program (inputs go after --run)"
_FIRST_BYTES = {
    rb"\x93NUMPY": _ARRAYS,
    rb"PK\x03\x04.{26,280}?\.npy": _ARRAYS,
    rb'.{4}\0{4}\{"': _ARRAYS,  # safetensors: the length of a JSON header, then the header
    rb"ML\xefR": "is MLIR bytecode",
}


def read_program(path: Path) -> str:
    """The file is read only once, because it may be a pipe."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise hwabs.ArgumentError(f"cannot read {path}: {error.strerror}") from error
    for start, kind in _FIRST_BYTES.items():
        if re.match(start, data, re.DOTALL):
            raise _no_program(path, kind)
    if len(data) > MAX_FILE_BYTES:
        raise hwabs.ArgumentError(
            f"{path} is too large; the limit is {bytes_text(MAX_FILE_BYTES)}. "
            "If it is a program, make its large constants parameters"
        )
    return decode_text(data, path)


def _no_program(path: Path, kind: str) -> hwabs.ArgumentError:
    return hwabs.ArgumentError(
        f"{path} {kind}. hwabs fuse needs a program as HLO or StableHLO text, "
        "such as jax.jit(f).lower(...).as_text() gives"
    )
