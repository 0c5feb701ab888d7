"""The memory through which the pool's threads talk (see pool.py), and how many there may be."""

import ctypes
import os
from functools import partial

from hwabs._system.resources import usable_cores as usable_cores
from hwabs._system.thread_count import MAX_THREADS, limit_address
from hwabs._system.thread_count import get_num_threads as get_num_threads
from hwabs._system.thread_count import set_num_threads as set_num_threads

# The pool is an array of 64-bit words in blocks of two cache lines, so that no two threads write
# to neighbouring lines. The first block holds the settings,
BLOCK = 16
SHARE, SERVE, LIMIT_AT = range(3)
# the second what only the calling thread touches,
BUSY, WORKERS, NAP_LOCK, BURST_BYTES, BURST_END = range(BLOCK, BLOCK + 5)
# and each further one a thread's seat, whose first line is its whole job. Seat 0 is the caller's.
SEATS = 2 * BLOCK
STATE, CURSOR, END, TASK, FRAME, CHUNK, THREADS, FLOAT_MODE, WAKE_LOCK, INDEX = range(10)
_WORDS = SEATS + MAX_THREADS * BLOCK


def new_pool(share: int, serve: int) -> int:
    """The address of a pool with no workers yet, given the addresses of its two functions."""
    settings = {SHARE: share, SERVE: serve, LIMIT_AT: limit_address()}
    # Never freed: workers read it until the process ends.
    prototype = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t)
    memory: int = prototype(("PyMem_RawCalloc", ctypes.pythonapi))(_WORDS + BLOCK, 8)
    address = memory + -memory % (8 * BLOCK)
    pool = (ctypes.c_int64 * _WORDS).from_address(address)
    for word, value in settings.items():
        pool[word] = value
    # Not a Python function, which a Ctrl-C during the fork would cut short.
    forget_workers = partial(ctypes.memset, address + 8 * BUSY, 0, 8 * (_WORDS - BUSY))
    os.register_at_fork(after_in_child=forget_workers)
    return address
