"""Making `fork` wait while another thread imports, loads plugins or compiles for hwabs.

A child would inherit that thread's locks, held for ever, and hang on its first call.
"""

import logging  # noqa: F401  # so that its handler runs after ours: compilers need its lock
import os
import threading
import time
from contextlib import AbstractContextManager, suppress
from operator import attrgetter
from typing import Any
from weakref import WeakSet

_PATIENCE_SECONDS = 60  # past this the thread is stuck, and must not stop the parent too

_locks: WeakSet[Any] = WeakSet()  # one for each thread that has entered `no_fork`
_locks_guard = threading.RLock()


class _Guard(threading.local):
    """A context that any number of threads may be in, and in which no other thread forks.

    Each thread holds a lock of its own while it is inside, and a fork takes all of them.
    """

    def __init__(self) -> None:
        self.lock: Any = threading.RLock()
        with _locks_guard:
            _locks.add(self.lock)

    # The lock's own methods: Ctrl-C can interrupt a Python method before its first line.
    __enter__: Any = property(attrgetter("lock.__enter__"))
    __exit__: Any = property(attrgetter("lock.__exit__"))


_guard = _Guard()
no_fork: AbstractContextManager[object, None] = _guard


def _before_fork() -> None:
    if _guard.lock._is_owned():  # the others may be waiting for this thread
        _locks_guard.acquire()
        return
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (busy := _take_locks()) and (seconds := deadline - time.monotonic()) > 0:
        _release_locks()  # the busy thread may be waiting for one that has yet to enter
        busy.acquire(timeout=seconds)


def _take_locks() -> Any:
    """Take the other threads' locks. Gives the first that is busy, if any is."""
    _locks_guard.acquire()
    others = (lock for lock in _locks if lock is not _guard.lock)
    return next((lock for lock in others if not lock.acquire(blocking=False)), None)


def _release_locks() -> None:
    own = _guard.lock
    with _locks_guard:
        others = [lock for lock in _locks if lock is not own]
    for lock in [*others, _locks_guard]:
        with suppress(RuntimeError):  # this thread does not hold it, or holds it no longer
            while True:
                lock.release()


def _forget_other_threads() -> None:
    _locks.intersection_update([_guard.lock])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_forget_other_threads)
    for _ in range(2):  # a Ctrl-C that arrives during the fork cuts the first run short
        os.register_at_fork(after_in_parent=_release_locks, after_in_child=_release_locks)
