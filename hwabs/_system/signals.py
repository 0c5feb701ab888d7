"""Holding Ctrl-C back from work that could not be done again if it stopped half-way.

An import that stops half-way leaves its package broken, and may leave Python's import lock held.
Numba and llvmlite leave their own locks held, or swallow the exception. Any signal's handler may
raise, as a timeout's does, so all of them wait.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from types import FrameType
from typing import Any

from hwabs._system.forking import no_fork

_PATIENCE_SECONDS = 5  # past this the work may be stuck, so a repeated signal is not held
_SIGACTION_BYTES = 256  # more than any system's `struct sigaction`

_Handler = Callable[[int, FrameType | None], Any]


class _Hold:
    """Stands in for the program's handlers, and notes the signals that arrive."""

    def __init__(self) -> None:
        installed = {number: signal.getsignal(number) for number in range(1, signal.NSIG)}
        self.handlers = {number: each for number, each in installed.items() if callable(each)}
        self.arrivals: dict[int, float] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        waited = now - self.arrivals.setdefault(number, now)
        if self is not _state.hold or waited > _PATIENCE_SECONDS:
            self.arrivals.pop(number, None)
            self.handlers[number](number, frame)

    def deliver(self) -> None:
        if self.arrivals:
            number = next(iter(self.arrivals))
            del self.arrivals[number]
            try:
                self.handlers[number](number, sys._getframe())
            finally:
                self.deliver()


class _State(threading.local):
    hold: _Hold | None = None  # only ever set in the main thread, where handlers run


_state = _State()
if hasattr(os, "register_at_fork"):  # a child may never leave the block in which it was forked
    os.register_at_fork(after_in_child=partial(setattr, _state, "hold", None))


@contextmanager
def holding_signals() -> Iterator[None]:
    """Run the handlers of the signals that arrive in this block only once it has ended."""
    if _state.hold or threading.get_ident() != threading.main_thread().ident:
        yield
        return
    hold = _Hold()
    try:
        _state.hold = hold
        with suppress(ValueError):  # a program that embeds Python may run no handlers here
            for number in hold.handlers:
                _install(number, hold)
        yield
    finally:
        try:
            for number, handler in hold.handlers.items():
                if signal.getsignal(number) is hold:  # the block may have set another
                    _install(number, handler)
        finally:
            _state.hold = None
            hold.deliver()


def deliver_signals() -> None:
    """Run the handlers that have been held so far. Long work calls this where it can stop."""
    if _state.hold:
        _state.hold.deliver()


@cache
def preload(module: str) -> None:
    """Import a module with signals held. Call this before an `import` that stands in a function.

    Unlike `holding_signals`, it costs nothing after the first time.
    """
    with no_fork, holding_signals():
        import_module(module)


def _install(number: int, handler: _Handler) -> None:
    """As `signal.signal`, but keeps the flags, and any C handler that a library has put first."""
    if os.name != "posix":
        signal.signal(number, handler)
        return
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    ctypes.pythonapi.sigaction(number, None, action)
    try:
        signal.signal(number, handler)
    finally:
        ctypes.pythonapi.sigaction(number, action, None)
