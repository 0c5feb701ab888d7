"""A toolkit for CPU kernels written in Numba: vectors, 16-bit floats, threads and a disk cache.

Names load on first use, so a process that finds its kernels in the cache never imports Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hwabs.simd import cache as _cache  # noqa: F401  (notes the time before any kernel is read)

if TYPE_CHECKING:
    from hwabs.simd.arguments import Fixed, Layout, Strided
    from hwabs.simd.atomics import call
    from hwabs.simd.compiler import function
    from hwabs.simd.exponential import exp
    from hwabs.simd.loader import Native, callback, native
    from hwabs.simd.machine import LANES
    from hwabs.simd.memory import (
        address,
        copy,
        first_lanes,
        itemsize,
        load,
        pointer,
        prefetch,
        spill,
        stack,
        store,
        store_selected,
        stream,
    )
    from hwabs.simd.rows import (
        group_moments,
        normalize_group,
        normalize_row,
        row_moments,
        write_row,
    )
    from hwabs.simd.tasks import parallel
    from hwabs.simd.threads import get_num_threads, set_num_threads
    from hwabs.simd.values import Pointer, Vector
    from hwabs.simd.vectors import (
        convert,
        count,
        fma,
        full,
        lanes,
        reinterpret,
        running_total,
        sqrt,
        total,
        where,
    )

__all__ = [
    "LANES",
    "Fixed",
    "Layout",
    "Native",
    "Pointer",
    "Strided",
    "Vector",
    "address",
    "call",
    "callback",
    "convert",
    "copy",
    "count",
    "exp",
    "first_lanes",
    "fma",
    "full",
    "function",
    "get_num_threads",
    "group_moments",
    "itemsize",
    "lanes",
    "load",
    "native",
    "normalize_group",
    "normalize_row",
    "parallel",
    "pointer",
    "prefetch",
    "reinterpret",
    "row_moments",
    "running_total",
    "set_num_threads",
    "spill",
    "sqrt",
    "stack",
    "store",
    "store_selected",
    "stream",
    "total",
    "where",
    "write_row",
]

# The modules that need no Numba come first.
_HOMES = (
    *("arguments", "machine", "loader", "threads"),
    *("values", "compiler", "vectors", "memory", "tasks", "atomics", "exponential", "rows"),
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home in _HOMES if name in __all__ else ():
            module = import_module(f"{__name__}.{home}")
            if name in vars(module):
                globals()[name] = vars(module)[name]
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
