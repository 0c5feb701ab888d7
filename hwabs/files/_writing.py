"""Writing a file so that nothing is lost, even if the program is interrupted."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hwabs.errors import ArgumentError
from hwabs.files._streams import append, is_stream

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A temporary file to write, which takes the place of `path` once it is whole.

    A stream such as /dev/stdout is never replaced: the whole file is appended to it.
    """
    given = Path(path)
    try:
        if is_stream(given):
            with _draft(Path(tempfile.gettempdir()), given.name) as draft:
                yield draft
                append(draft, given)
        else:
            final = given.resolve()  # a link keeps pointing at the file
            with _draft(final.parent, given.name) as draft:
                yield draft
                if final.is_file():
                    shutil.copymode(final, draft)
                draft.replace(final)
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _draft(parent: Path, name: str) -> Iterator[Path]:
    # Named before it is made, so that it is removed even if a signal comes just after `mkdir`.
    folder = parent / f".hwabs-{os.urandom(8).hex()}"
    try:
        folder.mkdir(mode=0o700)
        yield folder / name
    finally:
        shutil.rmtree(folder, ignore_errors=True)
