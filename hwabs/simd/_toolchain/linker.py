"""From a function's name to the address of its machine code, through the cache."""

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache as once
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any, TypeAlias, cast

import llvmlite
import llvmlite.binding as llvm

from hwabs._system.forking import no_fork
from hwabs.errors import ArgumentError
from hwabs.simd._toolchain import cache, machine

Source: TypeAlias = str | Callable[..., Any]

ENTRY_SYMBOL = "hwabs_entry"
POOL_SYMBOL = "hwabs_pool"
ARRAY_TYPE_SYMBOL = "hwabs_array_type"

_lock = threading.RLock()
_library_numbers = itertools.count()


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """One thread at a time compiles or links, and no child is forked half-way through that."""
    with no_fork, _lock:
        yield


def load(form: str, source: Source, details: tuple[Any, ...], symbols: Mapping[str, int]) -> int:
    """The address of `source` as a "native" or a "callback". The code is never unloaded."""
    with exclusive():
        builder = llvm.JITLibraryBuilder().add_object_img(_object_code(form, source, details))
        builder.add_current_process().export_symbol(ENTRY_SYMBOL)
        for name, address in symbols.items():
            builder.import_symbol(name, address)
        library = builder.link(_jit(), f"hwabs{next(_library_numbers)}")
        address = int(library[ENTRY_SYMBOL])
        library.detach()
        return address


def resolve(source: Source) -> Callable[..., Any]:
    if not isinstance(source, str):
        return source
    function = getattr(import_module(_module_of(source).name), source.partition(":")[2], None)
    if not callable(function):
        raise _not_found(source)
    return cast(Callable[..., Any], function)


def _object_code(form: str, source: Source, details: tuple[Any, ...]) -> bytes:
    key = _key(form, source, details) if isinstance(source, str) else None
    if key and (code := cache.read(key)):
        return code
    from hwabs.simd._toolchain import entries

    built = entries.build(form, resolve(source), details)
    code = bytes(machine.target_machine().emit_object(built.module))
    if key:
        cache.write(key, code, built.source_files)
    return code


def _key(form: str, source: str, details: tuple[Any, ...]) -> str:
    toolchain = (__file__, llvmlite.__version__, machine.processor(), sys.version)
    return repr((form, source, _module_of(source).origin, details, toolchain))


def _module_of(source: str) -> ModuleSpec:
    """Found without running the module, which would import Numba."""
    module, _, name = source.partition(":")
    with contextlib.suppress(ModuleNotFoundError, ValueError):
        if name and (spec := find_spec(module)):
            return spec
    raise _not_found(source)


def _not_found(source: str) -> ArgumentError:
    return ArgumentError(f"expected an importable 'module:function', got {source!r}")


@once
def _jit() -> Any:
    jit = llvm.create_lljit_compiler(machine.target_machine(), use_jit_link=not machine.is_x86())
    # Worker threads may still be spinning in its code while the interpreter shuts down.
    jit._owned = True
    return jit
