"""Memory for results."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hwabs.errors import CapacityError
from hwabs.protocols import Array
from hwabs.specs import ArraySpec
from hwabs.text import bytes_text

ALIGNMENT = 64  # a cache line, and what JAX needs to take an array without a copy
_ALIGN_FROM = 32 << 10  # below this, aligning costs more than it saves
_CHECK_FROM = 256 << 20


def allocator(spec: ArraySpec) -> Callable[[], Array]:
    """A function that makes an uninitialised array, with all choices made beforehand."""
    if spec.nbytes < _ALIGN_FROM:
        return partial(np.empty, spec.shape, spec.dtype)
    return partial(allocate_aligned, spec)


def allocate_aligned(spec: ArraySpec) -> Array:
    check_fits_machine(spec)
    memory = np.empty(spec.nbytes + ALIGNMENT, np.uint8)
    return np.ndarray(spec.shape, spec.dtype, memory, -memory.ctypes.data % ALIGNMENT)


def check_fits_machine(spec: ArraySpec, name: str = "the result") -> None:
    """Refuse now what the system would grant, and then kill the process for using."""
    if spec.nbytes < _CHECK_FROM:
        return
    import psutil

    memory = psutil.virtual_memory().total
    if spec.nbytes > memory:
        raise CapacityError(
            f"{name} ({spec}) needs {bytes_text(spec.nbytes)}, "
            f"and this machine has {bytes_text(memory)} of memory"
        )
