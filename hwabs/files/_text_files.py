"""Reading users' text files, and writing files so that nothing is lost."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hwabs.errors import ArgumentError

StrPath = str | os.PathLike[str]


def read_text(path: StrPath) -> str:
    """A UTF-8 file's text, whatever its line endings and with or without a byte order mark."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ArgumentError(
            f"cannot read {path}: it is not UTF-8 text; save it as UTF-8"
        ) from error


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A temporary file to write, which takes the place of `path` once it is whole."""
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():  # such as /dev/stdout
            yield Path(path)
            return
        final = Path(path).resolve()  # a link keeps pointing at the file
        with tempfile.TemporaryDirectory(dir=final.parent, prefix=".hwabs-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if final.is_file():
                shutil.copymode(final, draft)
            draft.replace(final)
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror or error}") from error


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
