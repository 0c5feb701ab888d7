"""Python files that are edited while a process runs, or just after one has read them."""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from pathlib import Path

_STARTED = time.time()

# For each file of a registered plugin, all of that plugin's files: its kernels may use any of them.
plugin_files: dict[Path, set[Path]] = {}
# Each empties a cache of what was worked out from source files.
cache_clearers: list[Callable[[], None]] = []


def clear_caches() -> None:
    """Any file may have been edited: look at it again when it is next needed."""
    for clear in cache_clearers:
        clear()


def changed_while_running(file: Path) -> bool:
    """If so, the code in memory may be older than the file."""
    return _STARTED <= file.stat().st_ctime <= time.time()


def drop_stale_bytecode(file: Path) -> bool:
    """Delete a .pyc that Python would run although its source differs. True if there was one.

    Python misses an edit that keeps the file's size and falls within one second of the last.
    """
    with suppress(OSError, SyntaxError, ValueError, EOFError, ImportError):
        bytecode = Path(cache_from_source(str(file)))
        if bytecode.stat().st_ctime_ns <= file.stat().st_ctime_ns:
            loader = SourceFileLoader(file.stem, str(file))
            if loader.get_code(file.stem) != loader.source_to_code(file.read_bytes(), str(file)):
                with suppress(OSError):
                    bytecode.unlink()
                return True
    return False
