"""The life of a worker process: it answers requests, whatever its kernels do to it."""

import faulthandler
import os
import pickle
import sys
from contextlib import suppress
from io import FileIO, TextIOWrapper

from hwabs.conformance._judging.guards import arm_watchdog, fault_from


def serve() -> None:
    """Answer each `(function, arguments)` on standard input with its result or a `Fault`."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Kernels may print and read as they like: the channel is no longer on those descriptors.
    log = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable(log)
    arm_watchdog(log)
    sys.breakpointhook = _pass_over_breakpoint
    while requests.peek(1):
        _reopen_output(log)
        try:
            function, arguments = pickle.load(requests)
            reply = pickle.dumps(function(*arguments), pickle.HIGHEST_PROTOCOL)
        except (Exception, SystemExit) as error:
            reply = pickle.dumps(fault_from(error, "error", "preparing or judging the case"))
        replies.write(reply)
        replies.flush()


def _reopen_output(log: int) -> None:
    """A kernel may have closed or replaced standard output or standard error."""
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        os.dup2(log, descriptor)
        raw = FileIO(descriptor, "w", closefd=False)
        setattr(sys, name, TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True))


def _pass_over_breakpoint(*arguments: object, **keywords: object) -> None:
    with suppress(OSError, ValueError):
        print("breakpoint() has no terminal in a worker: run the case with --in-process")
