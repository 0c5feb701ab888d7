"""What stands between a kernel and the suite: a time limit, and its exceptions as faults."""

import faulthandler
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hwabs.conformance._reports.results import Fault
from hwabs.errors import PluginError
from hwabs.text import cause_text

PACKAGE = Path(__file__).parents[2]
HOW_TO_REFUSE = ". To refuse a call, give the Kernel a `declines` function that returns the reason"
_FIRST_FRAMES, _LAST_FRAMES = 2, 4
_log: list[int] = []  # a worker's own descriptor of its log; the user's process has none


def arm_watchdog(log: int) -> None:
    _log.append(log)


def is_worker() -> bool:
    return bool(_log)


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """End a worker if the block takes too long, even while C code holds the interpreter."""
    if not _log:
        yield
        return
    faulthandler.dump_traceback_later(seconds, exit=True, file=_log[0])
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def fault_from(error: BaseException, kind: str, subject: str) -> Fault:
    """An exception, with the author's frames and the last of those of the libraries below them."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = [frame for frame in frames if not Path(frame.filename).is_relative_to(PACKAGE)]
    lines = traceback.format_list(foreign)
    if (between := len(lines) - _FIRST_FRAMES - _LAST_FRAMES) > 1:
        lines[_FIRST_FRAMES:-_LAST_FRAMES] = [f"  ... {between} more frames\n"]
    is_ours = kind == "exception" and isinstance(error, PluginError) and not foreign
    message = str(error) if is_ours else f"{subject} raised {cause_text(error)}"
    if is_refusal := kind == "exception" and isinstance(error, NotImplementedError):
        message = (
            f"{subject} raised {type(error).__name__}: {str(error).rstrip('.')}{HOW_TO_REFUSE}"
        )
    return Fault(kind, message, detail="".join(lines), is_refusal=is_refusal)


@contextmanager
def kernel_call(timeout: float) -> Iterator[None]:
    """Raises `Failed` for whatever the kernel raises, `sys.exit` included."""
    try:
        with watchdog(timeout), np.errstate(all="ignore"):  # the cases hold NaN on purpose
            yield
    except BaseException as error:
        if not is_worker() and isinstance(error, KeyboardInterrupt | BdbQuit):
            raise
        raise Failed(fault_from(error, "exception", "the kernel")) from None


class Failed(Exception):
    """Ends a trial at its first fault, which is its argument."""
