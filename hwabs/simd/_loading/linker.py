"""From a function's name to the address of its machine code, through the cache.

One thread at a time compiles or links, and no child is forked half-way through that. Signals are
held meanwhile, and delivered between its steps.
"""

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable
from functools import cache as once
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from hwabs._system import sources
from hwabs._system.forking import no_fork
from hwabs._system.signals import deliver_signals, holding_signals
from hwabs.errors import ArgumentError
from hwabs.simd._pool import threads
from hwabs.simd._toolchain import cache, machine, numpy_abi
from hwabs.simd._toolchain.symbols import ARRAY_TYPE_SYMBOL, ENTRY_SYMBOL, POOL_SYMBOL

if TYPE_CHECKING:
    from hwabs.simd._toolchain.compiler import Built

Source: TypeAlias = str | Callable[..., Any]

_lock = threading.RLock()
_library_numbers = itertools.count()


def load(form: str, source: Source, details: tuple[Any, ...]) -> int:
    """The address of `source` as a "native" or a "callback". The code is never unloaded."""
    with no_fork, _lock, holding_signals():
        numpy_abi.check()
        pool = _pool()
        return _link(_object_code(form, source, details), pool)


def assembly(form: str, source: Source, details: tuple[Any, ...]) -> str:
    with no_fork, _lock, holding_signals():
        return str(machine.target_machine().emit_assembly(_build(form, source, details).module))


@once
def _pool() -> int:
    share, serve = (
        _link(_object_code("callback", f"hwabs.simd._pool.pool:{name}", ()), pool=0)
        for name in ("share", "serve")
    )
    return threads.new_pool(share, serve)


@once
def _link(code: bytes, pool: int) -> int:
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    builder.add_current_process().export_symbol(ENTRY_SYMBOL)
    builder.import_symbol(POOL_SYMBOL, pool).import_symbol(ARRAY_TYPE_SYMBOL, id(np.ndarray))
    library = builder.link(_jit(), f"hwabs{next(_library_numbers)}")
    address = int(library[ENTRY_SYMBOL])
    library.detach()
    return address


def _object_code(form: str, source: Source, details: tuple[Any, ...]) -> bytes:
    if not isinstance(source, str):
        return _assemble(_build(form, source, details))
    origin = _module_of(source).origin or ""
    toolchain = (__file__, llvmlite.__version__, machine.processor(), sys.version)
    key = repr((form, source, origin, details, toolchain))
    if code := cache.read(key):
        return code
    file = Path(origin).resolve()
    stale = [each for each in file.parent.glob("*.py") if sources.drop_stale_bytecode(each)]
    built = _build(form, source, details)
    code = _assemble(built)
    if not stale:  # or else the old code may have been imported already
        cache.write(key, code, [*built.source_files, *sources.plugin_files.get(file, ())])
    return code


def _build(form: str, source: Source, details: tuple[Any, ...]) -> "Built":
    deliver_signals()
    from hwabs.simd._loading import entries

    deliver_signals()
    return entries.build(form, _resolve(source), details)


def _assemble(built: "Built") -> bytes:
    deliver_signals()
    return bytes(machine.target_machine().emit_object(built.module))


def _resolve(source: Source) -> Callable[..., Any]:
    if not isinstance(source, str):
        return source
    function = getattr(import_module(_module_of(source).name), source.partition(":")[2], None)
    if not callable(function):
        raise _not_found(source)
    return cast(Callable[..., Any], function)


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
    # LLVM's older linker maps each section apart, further than Arm's relocations can reach.
    jit = llvm.create_lljit_compiler(machine.target_machine(), use_jit_link=not machine.is_x86())
    # Worker threads may still be spinning in its code while the interpreter shuts down.
    jit._owned = True
    return jit
