"""Outputs that must be appended to, not replaced: pipes, devices and files that are held open.

With `>> build.log`, /dev/stdout leads to an ordinary file. To replace that file, or to open it
anew for writing, would lose the log.
"""

import os
import re
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

_STDOUT_AND_STDERR = (1, 2)
_DESCRIPTOR = r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)"


def is_stream(path: Path) -> bool:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        mode = stat.S_IFREG
    is_special = not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return is_special or _named_descriptor(path) is not None or _printed_to(path) is not None


def is_standard_output(path: Path) -> bool:
    return _own_descriptor(path) == 1


def append(draft: Path, stream: Path) -> None:
    """Add the draft's bytes to the stream, after whatever has been printed so far."""
    try:
        for printed in filter(None, (sys.stdout, sys.stderr)):
            printed.flush()
        descriptor = _own_descriptor(stream)
        # Our own descriptor knows its place in the file, and a newly opened one would not.
        sink = stream.open("ab") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
        with sink, draft.open("rb") as source:
            shutil.copyfileobj(source, sink)
    except ConnectionError:
        if _printed_to(stream) is None:  # as with `| head`, a reader of our output may leave early
            raise


def _own_descriptor(path: Path) -> int | None:
    named = _named_descriptor(path)
    if named and named["process"] in (None, str(os.getpid())):
        return int(named["number"])
    return _printed_to(path)


def _named_descriptor(path: Path) -> re.Match[str] | None:
    """Follow links one by one, because the last leads from the descriptor to its file."""
    while True:
        path = path.parent.resolve() / path.name
        if (named := re.fullmatch(_DESCRIPTOR, str(path))) or not path.is_symlink():
            return named
        path = path.parent / path.readlink()


def _printed_to(path: Path) -> int | None:
    """The descriptor of standard output or error, if it is open on this very file."""
    for descriptor in _STDOUT_AND_STDERR:
        with suppress(OSError):  # the descriptor is closed, or there is no such file yet
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
    return None
