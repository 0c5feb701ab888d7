"""Letting a command clean up before SIGTERM or SIGHUP ends it."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 5.0
_ENDING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_EXIT_STATUS_BASE = 128  # a shell reports death by a signal as this plus its number


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """Treat those signals as Ctrl-C, so that `finally` blocks run, and then die of the signal."""
    if threading.current_thread() is not threading.main_thread():  # it cannot set handlers
        yield
        return
    interrupt = _Interrupt()
    for number in _ENDING:
        if signal.getsignal(number) == signal.SIG_DFL:  # under nohup, SIGHUP stays ignored
            signal.signal(number, interrupt)
    try:
        with _deadline():
            yield
    finally:
        _restore_handlers()
        if interrupt.received:
            signal.raise_signal(interrupt.received)
            raise SystemExit(_EXIT_STATUS_BASE + interrupt.received)  # process 1 survives that


class _Interrupt:
    received = 0

    def __call__(self, number: int, frame: object) -> None:
        if not self.received:  # a signal often comes twice, and must not cut the cleaning short
            self.received = number
            raise KeyboardInterrupt


def _handled() -> list[signal.Signals]:
    return [number for number in _ENDING if isinstance(signal.getsignal(number), _Interrupt)]


def _restore_handlers() -> None:
    for number in _handled():
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def _deadline() -> Iterator[None]:
    """Python runs no handler while a native kernel runs, so a thread ends a command that stalls."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    threading.Thread(target=_exit_after_grace, args=(receiver,), daemon=True).start()
    previous = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        sender.close()


def _exit_after_grace(receiver: socket.socket) -> None:
    with receiver:
        while numbers := receiver.recv(1):
            if numbers[0] in _handled():
                time.sleep(GRACE_SECONDS)
                os._exit(_EXIT_STATUS_BASE + numbers[0])


def _leave_child_alone() -> None:
    """A signal to a forked child, as when a pool ends its workers, is not one to the command."""
    if _handled():
        signal.set_wakeup_fd(-1)
        _restore_handlers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_child_alone)
