"""Letting a command finish even if what it prints cannot be delivered."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any


@contextmanager
def forgiving_output() -> Iterator[None]:
    """Discard what goes to a closed pipe, as after `| head`, and escape what cannot be encoded.

    This holds whoever prints: hwabs, a plugin or a library.
    """
    with (
        _forgiving(sys.stdout, sys.__stdout__) as stdout,
        _forgiving(sys.stderr, sys.__stderr__) as stderr,
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        yield


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except ConnectionError:
            return len(data)


@contextmanager
def _forgiving(stream: Any, original: Any) -> Iterator[Any]:
    is_original = stream is not None and stream is original
    if is_original and stream.encoding != "utf-8":
        stream.reconfigure(errors="backslashreplace")
    if not (is_original and _has_reader(stream.fileno())):
        yield stream
        return
    stream.flush()
    pipe = _Pipe(stream.fileno(), "w", closefd=False)
    text = io.TextIOWrapper(
        pipe if stream.write_through else io.BufferedWriter(pipe),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering,
        write_through=stream.write_through,
    )
    try:
        yield text
    finally:
        text.flush()


def _has_reader(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
