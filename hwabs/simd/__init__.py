"""A toolkit for CPU kernels written in Numba: vectors, 16-bit floats, threads and a disk cache.

Names load on first use, so a process that finds its kernels in the cache never imports Numba.
"""

import lazy_loader

from hwabs._system.forking import no_fork
from hwabs.simd._toolchain import cache  # noqa: F401  # notes the time before any kernel's source is read

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with no_fork:
        globals()[name] = _public(name)
    return globals()[name]
