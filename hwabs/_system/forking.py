"""Making `fork` wait while another thread imports, loads plugins or compiles for hwabs.

A child would inherit that thread's locks, held for ever, and hang on its first call.
"""

import logging  # noqa: F401  # so that its handler runs after ours: compilers need its lock
import os
import threading

_PATIENCE_SECONDS = 60  # past this the thread is stuck, and must not stop the parent too


class _Guard:
    """A context that any number of threads may be in, and in which no other thread forks."""

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._inside: list[int] = []  # thread ids, once for each level of nesting

    def __enter__(self) -> None:
        with self._changed:
            self._inside.append(threading.get_ident())

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._inside.remove(threading.get_ident())
            self._changed.notify_all()

    def before_fork(self) -> None:
        self._changed.acquire()
        if threading.get_ident() not in self._inside:  # the others may be waiting for this one
            self._changed.wait_for(lambda: not self._inside, _PATIENCE_SECONDS)

    def after_fork_in_parent(self) -> None:
        self._changed.release()

    def after_fork_in_child(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._inside = [thread for thread in self._inside if thread == threading.get_ident()]


no_fork = _Guard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.before_fork,
        after_in_parent=no_fork.after_fork_in_parent,
        after_in_child=no_fork.after_fork_in_child,
    )
