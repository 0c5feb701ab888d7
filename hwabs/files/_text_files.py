"""Text files, which are always UTF-8."""

import codecs
import re
from pathlib import Path

from hwabs.errors import ArgumentError
from hwabs.files._writing import StrPath, replacing

_UTF_16_OR_32 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_NEVER_IN_TEXT = rb"[\0-\x08]"


def read_text(path: StrPath) -> str:
    """A UTF-8 file's text, whatever its line endings and with or without a byte order mark."""
    try:
        return decode_text(Path(path).read_bytes(), path)
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from error


def decode_text(data: bytes, path: StrPath) -> str:
    """`read_text` for bytes that have already been read from `path`."""
    if re.search(_NEVER_IN_TEXT, data) and not data.startswith(_UTF_16_OR_32):
        raise ArgumentError(f"cannot read {path}: it is a binary file, not UTF-8 text")
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ArgumentError(
            f"cannot read {path}: it is not UTF-8 text; save it as UTF-8"
        ) from error


def write_text(path: StrPath, text: str) -> None:
    """Write `text` as UTF-8, by way of `replacing`."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
