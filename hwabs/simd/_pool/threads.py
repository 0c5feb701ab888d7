"""The thread count, and the memory through which the pool's threads talk (see pool.py)."""

import ctypes
import operator
import os
from functools import cache

from hwabs.errors import ArgumentError, ConfigError
from hwabs.simd._toolchain import linker

MAX_THREADS = 256

# The pool is an array of 64-bit words in blocks of two cache lines, so that no two threads write
# to neighbouring lines. The first block holds the settings,
BLOCK = 16
SHARE, SERVE, LIMIT = range(3)
# the second what only the calling thread touches,
BUSY, WORKERS, NAP_LOCK, BURST_BYTES, BURST_END = range(BLOCK, BLOCK + 5)
# and each further one a thread's seat, whose first line is its whole job. Seat 0 is the caller's.
SEATS = 2 * BLOCK
STATE, CURSOR, END, TASK, FRAME, CHUNK, THREADS, FLOAT_MODE, WAKE_LOCK, INDEX = range(10)
_WORDS = SEATS + MAX_THREADS * BLOCK


def get_num_threads() -> int:
    """The most threads that one call may use, the calling thread included."""
    return int(_pool()[LIMIT])


def set_num_threads(count: int | None) -> None:
    """Set that number for the whole process.

    None restores the default: HWABS_NUM_THREADS, or else the cores that the process may run on.
    """
    if count is not None and not (hasattr(count, "__index__") and 1 <= count <= MAX_THREADS):
        raise ArgumentError(f"count: expected 1 to {MAX_THREADS} threads or None, got {count!r}")
    _pool()[LIMIT] = _default_count() if count is None else operator.index(count)


def pool_address() -> int:
    with linker.exclusive():
        pool = _pool()
        if not pool[SHARE]:
            pool[SERVE] = linker.load("callback", "hwabs.simd._pool.pool:serve", (), {})
            pool[SHARE] = linker.load("callback", "hwabs.simd._pool.pool:share", (), {})
        return ctypes.addressof(pool)


def _default_count() -> int:
    text = os.environ.get("HWABS_NUM_THREADS", "").strip()
    if not text:
        affinity = getattr(os, "sched_getaffinity", None)
        return min(len(affinity(0)) if affinity else os.cpu_count() or 1, MAX_THREADS)
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ConfigError(f"HWABS_NUM_THREADS: expected 1 to {MAX_THREADS}, got {text!r}")
    return int(text)


def _pool() -> ctypes.Array[ctypes.c_int64]:
    with linker.exclusive():
        return _new_pool()


@cache
def _new_pool() -> ctypes.Array[ctypes.c_int64]:
    limit = _default_count()
    # Never freed: workers read it until the process ends.
    prototype = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t)
    memory = prototype(("PyMem_RawCalloc", ctypes.pythonapi))(_WORDS + BLOCK, 8)
    pool = (ctypes.c_int64 * _WORDS).from_address(memory + -memory % (8 * BLOCK))
    pool[LIMIT] = limit

    def forget_workers() -> None:
        ctypes.memset(ctypes.addressof(pool) + 8 * BUSY, 0, 8 * (_WORDS - BUSY))

    os.register_at_fork(after_in_child=forget_workers)
    return pool
