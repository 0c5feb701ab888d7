"""`function`, and the step from Numba's output to one optimised LLVM module.

`numba.njit` optimises and assembles a helper, then again inside each of its callers. Here Numba
only lowers each function, and LLVM runs once over the whole kernel, in a fraction of the time.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import llvmlite.binding as llvm

from hwabs._system.signals import deliver_signals
from hwabs.simd._toolchain import machine, numba_api
from hwabs.simd._toolchain.numba_api import types
from hwabs.simd._toolchain.symbols import ENTRY_SYMBOL
from hwabs.simd._toolchain.values import Code

_Function = TypeVar("_Function", bound=Callable[..., Any])
_lowered: dict[tuple[Any, tuple[Any, ...]], Any] = {}
_source_files: dict[Any, str] = {}


class Built(NamedTuple):
    module: Any
    source_files: set[str]


def function(python_function: _Function) -> _Function:
    """Mark a function as kernel code: Numba's subset of Python, less allocation.

    It is inlined into its callers, which pass arguments by position. Arithmetic is IEEE's:
    nothing is reordered or fused, and division by zero does not raise.
    """

    def type_call(argument_types: tuple[Any, ...]) -> Any:
        whole = lower(python_function, argument_types).signature
        return whole.return_type(*whole.args[: len(argument_types)])

    def emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lowered = lower(python_function, signature.args)
        status, result = call_lowered(Code(context, builder), lowered, arguments)
        with builder.if_then(status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    numba_api.implement(python_function, type_call, emit_call, [(types.VarArg(types.Any),)])
    return python_function


def lower(python_function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Numba's result for these argument types, not yet optimised."""
    rest = list(inspect.signature(python_function).parameters.values())[len(argument_types) :]
    omitted = [types.Omitted(each.default) for each in rest if each.default is not each.empty]
    key = python_function, (*map(_without_number, argument_types), *omitted)
    if key not in _lowered:
        deliver_signals()
        _lowered[key] = numba_api.lower(*key)
        _source_files[_lowered[key].library] = python_function.__code__.co_filename
        deliver_signals()
    return _lowered[key]


def _without_number(numba_type: Any) -> Any:
    """Constant strings name dtypes. Constant numbers are left to LLVM: one lowering serves all."""
    return (
        numba_type if isinstance(numba_type, types.StringLiteral) else types.unliteral(numba_type)
    )


def call_lowered(code: Code, lowered: Any, arguments: Sequence[Any]) -> tuple[Any, Any]:
    """Emit a call. Gives Numba's status, which tells whether it raised, and the result."""
    numba_api.link_later(code.context, lowered.library)
    omitted = map(code.context.get_constant_null, lowered.signature.args[len(arguments) :])
    status, result = code.context.call_internal_no_propagate(
        code.builder, lowered.fndesc, lowered.signature, [*arguments, *omitted]
    )
    return status, result


def optimise(library: Any) -> Built:
    """Link a library with all that it calls, keeping only the entry point visible."""
    libraries = list(dict.fromkeys(numba_api.with_callees(library)))
    module = llvm.parse_assembly(library.get_llvm_str())
    for callee in libraries[1:]:
        part = llvm.parse_assembly(callee.get_llvm_str())
        _set_linkage(part, "weak_odr")
        module.link_in(part)
    _set_linkage(module, "internal")
    module.get_function(ENTRY_SYMBOL).linkage = "external"

    deliver_signals()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    passes = llvm.create_pass_builder(machine.optimising_machine(), options)
    passes.getModulePassManager().run(module, passes)
    files = {_source_files[each] for each in libraries if each in _source_files}
    return Built(module, files | {numba_api.NUMBA_FILE})


def _set_linkage(module: Any, linkage: str) -> None:
    for symbol in (*module.functions, *module.global_variables):
        private = symbol.linkage in (llvm.Linkage.internal, llvm.Linkage.private)
        if not (symbol.is_declaration or private):
            symbol.linkage = linkage
