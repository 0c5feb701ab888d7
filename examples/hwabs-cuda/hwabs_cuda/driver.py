"""What the CUDA driver says of a card.

The asking is done by this file run as a child process: one that has started CUDA, even only to
ask, can no longer use it after a fork.
"""

import ctypes
import json
import subprocess
import sys
from functools import cache
from typing import Any, NamedTuple

_TIMEOUT_SECONDS = 60
# From CUdevice_attribute, in cuda.h.
_ATTRIBUTES = {
    "multiprocessors": 16,
    "threads_per_multiprocessor": 39,
    "warp_size": 10,
    "shared_bytes": 97,  # the most that one block can opt in to
    "major": 75,
    "minor": 76,
}


class Card(NamedTuple):
    """With a `problem`, the figures are placeholders."""

    problem: str | None = None
    multiprocessors: int = 1
    threads_per_multiprocessor: int = 1
    warp_size: int = 1
    shared_bytes: int = 1
    major: int = 0
    minor: int = 0


@cache
def describe(card: int) -> Card:
    command = [sys.executable, "-I", "-S", __file__, str(card)]
    try:
        child = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS, check=True)
    except (subprocess.SubprocessError, OSError) as error:
        return Card(f"the NVIDIA driver did not answer: {error}")
    return Card(*json.loads(child.stdout))


def ask(driver: Any, card: int) -> Card:
    """`driver` is libcuda, as ctypes loads it."""
    handle, value = ctypes.c_int(), ctypes.c_int()
    figures = {}
    if status := driver.cuInit(0) or driver.cuDeviceGet(ctypes.pointer(handle), card):
        return _refusal(driver, card, status)
    for name, attribute in _ATTRIBUTES.items():
        if status := driver.cuDeviceGetAttribute(ctypes.pointer(value), attribute, handle):
            return _refusal(driver, card, status)
        figures[name] = value.value
    return Card(None, **figures)


def _refusal(driver: Any, card: int, status: int) -> Card:
    message = ctypes.c_char_p()
    driver.cuGetErrorString(status, ctypes.pointer(message))
    reason = message.value.decode() if message.value else f"error {status}"
    return Card(f"the NVIDIA driver cannot open card {card}: {reason}")


def _main() -> None:
    try:
        found = ask(ctypes.CDLL("libcuda.so.1"), int(sys.argv[1]))
    except OSError:
        found = Card("no NVIDIA driver is installed (libcuda.so.1 does not load)")
    print(json.dumps(found))


if __name__ == "__main__":
    _main()
