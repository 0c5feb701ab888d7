"""Every import of Numba, and every use of its compiler's parts that promise no stability.

Other modules see only what Numba hands to an extension: types, contexts and builders.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from hwabs.errors import UnsupportedError
from hwabs.text import cause_text

TESTED_NUMBA = "0.68.1"


@contextmanager
def blaming_numba() -> Iterator[None]:
    """For steps that fail only with an unsuitable Numba: say which release to install."""
    try:
        yield
    except UnsupportedError:
        raise
    except Exception as error:
        version = getattr(sys.modules.get("numba"), "__version__", None)
        raise UnsupportedError(
            f"kernels cannot be compiled with {f'Numba {version}' if version else 'this Numba'} "
            f"({cause_text(error)}); "
            f"install the tested release with: pip install numba=={TESTED_NUMBA}"
        ) from error


with blaming_numba():
    import numba
    from numba import typeof as typeof
    from numba.core import cgutils as cgutils
    from numba.core import compiler
    from numba.core import types as types
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.errors import TypingError as TypingError
    from numba.core.registry import cpu_target
    from numba.core.typing.templates import AbstractTemplate, infer_global
    from numba.core.typing.templates import signature as signature
    from numba.extending import intrinsic as intrinsic
    from numba.extending import lower_builtin, models, register_model

NUMBA_FILE: str = numba.__file__


def target_context() -> Any:
    return cpu_target.target_context


@blaming_numba()
def represent(type_class: type, llvm_type: Callable[[Any, Callable[[Any], Any]], Any]) -> None:
    """Hold values of these Numba types as `llvm_type(numba_type, llvm_type_of)`."""

    class Model(models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Any, numba_type: Any) -> None:
            held = llvm_type(numba_type, lambda other: manager.lookup(other).get_value_type())
            super().__init__(manager, numba_type, held)

    register_model(type_class)(Model)


@blaming_numba()
def implement(
    function: Any,
    type_call: Callable[[tuple[Any, ...]], Any],
    emit_call: Callable[..., Any],
    patterns: Iterable[tuple[Any, ...]],
    prefer_literal: bool = False,
) -> None:
    """Let compiled code call `function`, with positional arguments that fit a pattern.

    `type_call(argument_types)` gives the call's signature, or None to decline it.
    `emit_call(context, builder, signature, arguments)` writes its instructions.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, argument_types: tuple[Any, ...], keywords: Any) -> Any:
            return None if keywords else type_call(argument_types)

    Template.prefer_literal = prefer_literal
    infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(emit_call)


@contextmanager
def compiling(name: str) -> Iterator[tuple[Any, Any]]:
    """Numba's compiler, for this thread alone: its context, and a new library to fill."""
    with global_compiler_lock:
        # NUMBA_DISABLE_JIT is for the user's own functions: kernels cannot run uncompiled.
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            context = target_context()
            context.refresh()
            library = context.codegen().create_library(name)
            with context.push_code_library(library):
                yield context, library
        finally:
            numba.config.DISABLE_JIT = disabled


def lower(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """The function as LLVM code in a library of its own, neither optimised nor assembled."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = True
    flags.nrt = False
    flags.error_model = "numpy"
    target_context().refresh()
    contexts = cpu_target.typing_context, target_context()
    return compiler.compile_extra(*contexts, function, argument_types, None, flags, {})


def link_later(context: Any, callee: Any) -> None:
    """Note that the library being filled calls another."""
    # Not `add_linking_library`, which would optimise and assemble the callee on its own.
    context.active_code_library._linking_libraries.append(callee)


def with_callees(library: Any) -> Iterator[Any]:
    """The library and all that it calls, some more than once."""
    yield library
    for callee in dict.fromkeys(library._linking_libraries):
        yield from with_callees(callee)
