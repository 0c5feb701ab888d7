"""A toolkit for CPU kernels written in Numba: vectors, 16-bit floats, threads and a disk cache.

Names load on first use, so a process that finds its kernels in the cache never imports Numba.
"""

import lazy_loader

from hwabs._system import sources as _sources  # noqa: F401  # notes the time, before any kernel
from hwabs._system.forking import no_fork as _no_fork
from hwabs._system.signals import holding_signals as _holding_signals

# `__init__.pyi` gives type checkers the same names.
_public, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "_norms.narrow": ["narrow_moments", "normalize_narrow"],
        "_norms.rows": [
            "group_moments",
            "inverse_roots",
            "normalize_group",
            "normalize_row",
            "row_moments",
        ],
        "_pool.atomics": ["call"],
        "_pool.jobs": ["parallel"],
        "_pool.threads": ["get_num_threads", "set_num_threads", "usable_cores"],
        "_toolchain.arguments": ["Fixed", "Layout", "Strided"],
        "_toolchain.compiler": ["function"],
        "_loading.loader": ["Native", "callback", "native"],
        "_toolchain.machine": ["LANES"],
        "_toolchain.values": ["Pointer", "Vector"],
        "_vectors.arithmetic": [
            "convert",
            "count",
            "fma",
            "full",
            "lanes",
            "reinterpret",
            "running_total",
            "sqrt",
            "total",
            "where",
        ],
        "_vectors.exponential": ["exp"],
        "_vectors.memory": [
            "address",
            "copy",
            "first_lanes",
            "itemsize",
            "load",
            "pointer",
            "prefetch",
            "spill",
            "stack",
            "store",
            "store_selected",
            "stream",
        ],
        "_vectors.modes": ["flush_subnormals", "set_float_mode"],
        "_vectors.rows": ["write_row"],
    },
)


def __getattr__(name: str) -> object:
    with _no_fork, _holding_signals():
        globals()[name] = _public(name)
    return globals()[name]
