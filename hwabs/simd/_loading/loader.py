"""Kernels as Python calls them."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import attrs

from hwabs._system import sources
from hwabs.simd._loading import linker
from hwabs.simd._loading.linker import Source
from hwabs.simd._toolchain.arguments import Fixed, Kind, as_kind

_METH_FASTCALL = 0x80


@attrs.frozen
class Native:
    """A compiled kernel: `run(items, item_bytes, *arguments)` covers `range(items)`.

    `item_bytes` is roughly the memory that one item moves. It decides how many threads are worth
    starting and whether the GIL is released.
    """

    source: Source
    kinds: tuple[Kind, ...]
    _entry: Callable[..., None] = attrs.field(repr=False)

    def __call__(self, items: int, item_bytes: int, *arguments: object) -> None:
        self._entry(0, items, item_bytes, *arguments)

    def bind(
        self, items: int, item_bytes: int, *leading: object, max_threads: int = 0
    ) -> Callable[..., None]:
        """A function of the remaining arguments that runs no Python code."""
        return functools.partial(self._entry, max_threads, items, item_bytes, *leading)

    def assembly(self) -> str:
        """The kernel's assembly, compiled afresh."""
        return linker.assembly("native", self.source, self.kinds)


@functools.cache
def native(source: Source, *kinds: Any) -> Native:
    """Compile `function(start, stop, *arguments)`, given one kind for each of its arguments.

    A kind is `int`, `float`, a dtype (a C-contiguous array, received as a pointer), `Strided` or
    `Fixed`. Code named as "module:function" is cached on disk; a function object is not.
    """
    checked = tuple(map(as_kind, kinds))
    address = linker.load("native", source, checked)
    return Native(source, checked, _builtin(address))


def callback(factory: Source, *constants: Any) -> int:
    """The address of a C function of 64-bit integers, for native callers.

    `factory(*constants)` returns the function, which may close over the constants and may call
    `parallel`. The C function returns its integer result, 0 for None, or -1 if it raised.
    """
    return _callback(factory, tuple(map(Fixed, constants)))


@functools.cache
def _callback(factory: Source, constants: tuple[Fixed, ...]) -> int:
    return linker.load("callback", factory, constants)


sources.cache_clearers.extend([native.cache_clear, _callback.cache_clear])


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _builtin(address: int) -> Callable[..., None]:
    definition = _MethodDef(b"kernel", address, _METH_FASTCALL, None)
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    # As the function's `self`, the definition lives as long as the function that points to it.
    builtin: Callable[..., None] = new_function(ctypes.addressof(definition), definition, None)
    return builtin
