"""The structures of XLA's typed FFI, as jaxlib's `xla/ffi/api/c_api.h` lays them out."""

from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import Pointer

# Positions, in 64-bit words. An enum fills only the first half of its word.
_EXTENSION, _API, _ARGUMENTS, _RESULTS = 1, 2, 7, 12  # in a call frame
_COUNT, _KINDS, _ITEMS = 0, 1, 2  # in a list of arguments or results
_DTYPE, _DATA, _RANK, _DIMENSIONS = 2, 3, 4, 5  # in a buffer
_EXTENSION_TYPE, _METADATA = 1, 3  # in an extension
_VERSION = 3  # in metadata: the major and minor version, then the traits
_CREATE_ERROR = 6  # in the table of functions

_IS_METADATA, _INVALID_ARGUMENT = 1, 3
_ERROR_REQUEST_BYTES, _LONGEST_MESSAGE = 28, 128

_CODED_FROM_1 = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)
DTYPE_CODES = {name: code for code, name in enumerate(_CODED_FROM_1, 1)} | {"bfloat16": 16}


class Buffer(NamedTuple):
    dtype: int
    address: int
    size: int


@simd.function
def _words(address: int) -> Pointer:
    return simd.pointer(address, "int64")


@simd.function
def _halves(words: Pointer) -> Pointer:
    return simd.pointer(simd.address(words), "int32")


@simd.function
def answer_handshake(frame: Pointer) -> bool:
    """Whether this call only asks which version of the FFI we speak, as registration does."""
    if frame[_EXTENSION] == 0:
        return False
    extension = _words(frame[_EXTENSION])
    if _halves(extension + _EXTENSION_TYPE)[0] != _IS_METADATA:
        return False
    version = _halves(_words(extension[_METADATA]) + _VERSION)
    version[0], version[1], version[2] = 0, 1, 0
    return True


@simd.function
def has_counts(frame: Pointer, arguments: int, results: int) -> bool:
    return bool(frame[_ARGUMENTS + _COUNT] == arguments and frame[_RESULTS + _COUNT] == results)


@simd.function
def argument(frame: Pointer, position: int) -> Buffer:
    return _buffer(frame + _ARGUMENTS, position)


@simd.function
def result(frame: Pointer, position: int) -> Buffer:
    return _buffer(frame + _RESULTS, position)


@simd.function
def _buffer(buffers: Pointer, position: int) -> Buffer:
    buffer = _words(_words(buffers[_ITEMS])[position])
    size = 1
    for axis in range(buffer[_RANK]):
        size *= _words(buffer[_DIMENSIONS])[axis]
    return Buffer(_halves(buffer + _DTYPE)[0] + 0, buffer[_DATA], size)


@simd.function
def error(frame: Pointer, message: Any) -> int:
    """An error for the handler to return. The caller sees the bytes `message` in an exception."""
    text, length = simd.stack("uint8", _LONGEST_MESSAGE), min(len(message), _LONGEST_MESSAGE - 1)
    for position in range(length):
        text[position] = message[position]
    text[length] = 0
    request = simd.stack("int64", 4)
    request[0], request[1] = _ERROR_REQUEST_BYTES, 0
    request[2], request[3] = simd.address(text), _INVALID_ARGUMENT
    return int(simd.call(_words(frame[_API])[_CREATE_ERROR], simd.address(request)))
