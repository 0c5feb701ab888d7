"""Memory for results."""

import _thread
import contextlib
import ctypes
import mmap
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from hwabs._specs import ArraySpec
from hwabs._system.resources import usable_memory
from hwabs.errors import CapacityError
from hwabs.protocols import Array
from hwabs.text import bytes_text

ALIGNMENT = 64  # a cache line, and what JAX needs to take an array without a copy
_ALIGN_FROM = 32 << 10  # below this, aligning costs more than it saves
_CHECK_FROM = 256 << 20

# From this size on, malloc hands freed memory back to the system, and clearing fresh pages takes
# longer than most kernels do. So a little of it is kept for the next result of about that size.
_REUSE_FROM = 30 << 20
_MAX_IDLE_BYTES = 512 << 20
_HUGE_PAGE = 2 << 20
_BYTE = np.dtype(np.uint8)

# Changed only by single deque operations: a finalizer may run anywhere, even under a lock.
_idle: deque[mmap.mmap] = deque()


def allocator(spec: ArraySpec) -> Callable[[], Array]:
    """A function that makes an uninitialised array, with all choices made beforehand."""
    nbytes = spec.nbytes
    if nbytes < _ALIGN_FROM:
        return partial(np.empty, spec.shape, spec.dtype)
    if nbytes >= _REUSE_FROM and hasattr(mmap, "MADV_FREE"):
        return partial(_allocate_mapped, spec)
    check_fits_machine(spec)
    shape, dtype, padded = spec.shape, spec.dtype, nbytes + ALIGNMENT
    address, first_byte = ctypes.addressof, ctypes.c_char.from_buffer  # quicker than `.ctypes`

    def allocate_aligned() -> Array:
        memory = np.empty(padded, _BYTE)
        return np.ndarray(shape, dtype, memory, -address(first_byte(memory.data)) % ALIGNMENT)

    return allocate_aligned


def check_fits_machine(spec: ArraySpec, name: str = "the result") -> None:
    """Refuse now what the system would grant, and then kill the process for using."""
    if spec.nbytes >= _CHECK_FROM and spec.nbytes > usable_memory():
        raise CapacityError(
            f"{name} ({spec}) needs {bytes_text(spec.nbytes)}, "
            f"and this machine has {bytes_text(usable_memory())} of memory for this process"
        )


def _allocate_mapped(spec: ArraySpec) -> Array:
    check_fits_machine(spec)
    mapping = _take_idle(spec.nbytes) or _new_mapping(spec)
    # Every view of the result keeps `owner` alive, so the mapping is idle once it has gone.
    owner = np.frombuffer(mapping, _BYTE, spec.nbytes)
    weakref.finalize(owner, _keep_idle, mapping).atexit = False
    return np.ndarray(spec.shape, spec.dtype, owner)


def _take_idle(nbytes: int) -> mmap.mmap | None:
    """An idle mapping that fits. If none does, all go, so that they never add to a peak."""
    for mapping in reversed(_idle.copy()):
        if nbytes <= len(mapping) <= nbytes * 1.25:
            with contextlib.suppress(ValueError, IndexError):  # another thread came first
                _idle.remove(mapping)
                return mapping
    _idle.clear()
    return None


def _new_mapping(spec: ArraySpec) -> mmap.mmap:
    try:
        mapping = mmap.mmap(-1, spec.nbytes + -spec.nbytes % _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {bytes_text(spec.nbytes)} for {spec}") from error
    with contextlib.suppress(AttributeError, OSError):  # not every system has huge pages
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def _keep_idle(mapping: mmap.mmap) -> None:
    try:
        if len(mapping) <= _MAX_IDLE_BYTES:
            mapping.madvise(mmap.MADV_FREE)  # the system may take the pages whenever it needs them
            _idle.append(mapping)
        while sum(map(len, _idle.copy())) > _MAX_IDLE_BYTES:
            _idle.popleft()
    except (OSError, IndexError):
        pass
    except KeyboardInterrupt:  # a finalizer's exception is lost, so send Ctrl-C again from outside
        _thread.start_new_thread(_thread.interrupt_main, ())
