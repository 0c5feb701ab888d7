"""The most threads that one call may use. threadpoolctl can read and set that number."""

import ctypes
import operator
import os
import re
import sys

import threadpoolctl  # type: ignore[import-untyped, unused-ignore]

from hwabs._system.resources import usable_cores
from hwabs.errors import ArgumentError, ConfigError

MAX_THREADS = 256

_limit = ctypes.c_int64()  # 0 until its first use
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_limit))  # compiled code reads it to the very end


def get_num_threads() -> int:
    """The most threads that one call may use, the calling thread included."""
    if not _limit.value:
        default = _default_count()
        _limit.value = _limit.value or default  # another thread may have set it meanwhile
    return _limit.value


def set_num_threads(count: int | None) -> None:
    """Set that number for the whole process.

    None restores the default: HWABS_NUM_THREADS, or else the lesser of OMP_NUM_THREADS and the
    cores that the process may use.
    """
    if count is not None and not (hasattr(count, "__index__") and 1 <= count <= MAX_THREADS):
        raise ArgumentError(f"count: expected 1 to {MAX_THREADS} threads or None, got {count!r}")
    _limit.value = _default_count() if count is None else operator.index(count)


def limit_address() -> int:
    """Where compiled code finds the number, as a 64-bit integer."""
    get_num_threads()
    return ctypes.addressof(_limit)


def _default_count() -> int:
    text = os.environ.get("HWABS_NUM_THREADS", "").strip()
    if not text:
        return min(usable_cores(), _openmp_count() or MAX_THREADS, MAX_THREADS)
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ConfigError(f"HWABS_NUM_THREADS: expected 1 to {MAX_THREADS}, got {text!r}")
    return int(text)


def _openmp_count() -> int | None:
    """OpenMP takes a count for each level of nesting, and ignores a list with a bad one."""
    counts = os.environ.get("OMP_NUM_THREADS", "").split(",")
    is_valid = all(re.fullmatch(r"\s*\+?0{0,9}[1-9][0-9]{0,17}\s*", count) for count in counts)
    return int(counts[0]) if is_valid else None


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "hwabs"
    # threadpoolctl finds a pool through a loaded library. This pool has none of its own, and must
    # be found before its first kernel loads, so it names the C library, whose threads it uses.
    filename_prefixes = ("libc.so", "libc-2.", "ld-musl", "libsystem.b.")

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(min(max(num_threads, 1), MAX_THREADS))

    def get_version(self) -> str:
        return str(sys.modules["hwabs"].__version__)


threadpoolctl.register(_Controller)
