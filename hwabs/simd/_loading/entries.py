"""The entry points of compiled code: a Python builtin, or a plain C function."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hwabs.errors import ArgumentError, HwabsError
from hwabs.simd._norms import narrow
from hwabs.simd._pool import atomics
from hwabs.simd._pool.jobs import BYTES_PER_THREAD, emit_job, external
from hwabs.simd._toolchain import compiler, numba_api, numpy_abi
from hwabs.simd._toolchain.arguments import Fixed, Kind, Layout, Strided, element_bytes
from hwabs.simd._toolchain.numba_api import cgutils, types
from hwabs.simd._toolchain.symbols import ARRAY_TYPE_SYMBOL, ENTRY_SYMBOL
from hwabs.simd._toolchain.values import (
    ADDRESS,
    I8,
    I32,
    I64,
    Code,
    Pointer,
    PointerType,
    Value,
    Vector,
)
from hwabs.simd._vectors import exponential, modes
from hwabs.simd._vectors.memory import load
from hwabs.simd._vectors.rows import write_row

# These import the whole toolkit. Numba would not see a name that first loads while it compiles.
_TOOLKIT = (atomics, exponential, modes, narrow)

_SWAPPED = ">" if sys.byteorder == "little" else "<"


def build(form: str, function: Callable[..., Any], details: tuple[Any, ...]) -> compiler.Built:
    """`function` as a "native" or a "callback", in one optimised module."""
    try:
        return _build(form, function, details)
    except HwabsError:
        raise
    except Exception:
        # The fault is the kernel's, unless one that is known to be right fails too.
        with numba_api.blaming_numba():
            _build("native", _trial, ("float32",))
        raise


def _trial(start: int, stop: int, row: Pointer) -> None:
    write_row(row + start, stop - start, _doubled, row + start)


@compiler.function
def _doubled(row: Pointer, start: int, count: int) -> Vector:
    return load(row, start, count) * 2


def _build(form: str, function: Callable[..., Any], details: tuple[Any, ...]) -> compiler.Built:
    define = _define_builtin if form == "native" else _define_callback
    with numba_api.compiling(ENTRY_SYMBOL) as (context, library):
        module = context.create_module(ENTRY_SYMBOL)
        define(context, module, function, details)
        library.add_ir_module(module)
        built = compiler.optimise(library)
    built.source_files.add(function.__code__.co_filename)
    return built


def _begin(context: Any, module: Any, result: Any, parameters: list[Any]) -> Code:
    entry = ir.Function(module, ir.FunctionType(result, parameters), ENTRY_SYMBOL)
    return Code(context, ir.IRBuilder(entry.append_basic_block()))


def _define_callback(
    context: Any, module: Any, factory: Callable[..., Any], constants: tuple[Fixed, ...]
) -> None:
    function = factory(*(constant.value for constant in constants))
    count = len(inspect.signature(function).parameters)
    lowered = compiler.lower(function, (types.int64,) * count)
    code = _begin(context, module, I64, [I64] * count)
    status, result = compiler.call_lowered(code, lowered, code.builder.function.args)
    returned = Value(lowered.signature.return_type, result)
    word = I64(0) if returned.type == types.none else code.index(returned)
    code.builder.ret(code.builder.select(status.is_error, I64(-1), word))


def _define_builtin(
    context: Any, module: Any, function: Callable[..., Any], kinds: tuple[Kind, ...]
) -> None:
    """`entry(self, arguments, count)`, called as `(max_threads, items, item_bytes, *arguments)`."""
    names = list(inspect.signature(function).parameters)[2:]
    if not 0 <= len(names) - len(kinds) <= len(function.__defaults__ or ()):
        raise ArgumentError(
            f"{function.__name__}: expected a kind for each of ({', '.join(names)}), "
            f"got {len(kinds)}"
        )
    code = _begin(context, module, ADDRESS, [ADDRESS, ADDRESS.as_pointer(), I64])
    builder, reader = code.builder, _Arguments(code, function.__name__)
    passed = [name for name, kind in zip(names, kinds, strict=False) if not isinstance(kind, Fixed)]
    reader.require(
        builder.icmp_signed("==", builder.function.args[2], I64(3 + len(passed))),
        f"expected the arguments (items, item_bytes, {', '.join(passed)})",
    )
    max_threads, items, item_bytes = (reader.read("", int).ir for _ in range(3))
    arguments = list(map(reader.read, names, kinds))

    # Taking the GIL back can cost a short call more than its work.
    long = builder.icmp_signed(">=", builder.mul(items, item_bytes), I64(2 * BYTES_PER_THREAD))
    thread_state = cgutils.alloca_once(builder, ADDRESS)
    with builder.if_then(long):
        builder.store(code.call("PyEval_SaveThread", ADDRESS), thread_state)
    raised = emit_job(code, function, (max_threads, items, item_bytes), arguments)
    with builder.if_then(long):
        code.call("PyEval_RestoreThread", ir.VoidType(), builder.load(thread_state))
    reader.require(builder.not_(raised), "the kernel raised an exception", "PyExc_RuntimeError")
    builder.ret(reader.python.make_none())


class _Arguments:
    """Emits the code that checks and unpacks each Python argument in turn."""

    def __init__(self, code: Code, function_name: str) -> None:
        self.code = code
        self.builder = code.builder
        self.python = code.context.get_python_api(code.builder)
        self.function_name = function_name
        self.position = 0

    def require(self, condition: Any, message: str, error: str = "PyExc_TypeError") -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            variable = self.builder.bitcast(external(self.builder.module, error), ADDRESS)
            self.python.err_set_string(
                self._field(variable, 0, ADDRESS), f"{self.function_name}: {message}"
            )
            self.builder.ret(ADDRESS(None))

    def read(self, name: str, kind: Kind) -> Value:
        context, builder = self.code.context, self.builder
        if isinstance(kind, Fixed):
            numba_type = numba_api.typeof(kind.value)
            return Value(
                numba_type, lambda b: context.get_constant_generic(b, numba_type, kind.value)
            )
        given = builder.load(builder.gep(builder.function.args[1], [I64(self.position)]))
        self.position += 1
        if isinstance(kind, Strided):
            return self._layout(self._checked_array(name, given, kind.dtype, 0), kind.dtype)
        if isinstance(kind, str):
            array = self._checked_array(name, given, kind, numpy_abi.C_CONTIGUOUS)
            return Value(PointerType(kind), self._field(array, numpy_abi.DATA, ADDRESS))
        if kind is int:
            number = Value(types.int64, self.python.long_as_longlong(given))
            suspect = builder.icmp_signed("==", number.ir, I64(-1))
        else:
            number = Value(types.float64, self.python.float_as_double(given))
            suspect = builder.fcmp_ordered("==", number.ir, number.ir.type(-1))
        with cgutils.if_unlikely(builder, suspect), builder.if_then(self.python.c_api_error()):
            builder.ret(ADDRESS(None))
        return number

    def _field(self, owner: Any, offset: int, llvm_type: Any) -> Any:
        address = self.builder.gep(owner, [I64(offset)])
        return self.builder.load(self.builder.bitcast(address, llvm_type.as_pointer()))

    def _checked_array(self, name: str, given: Any, element: str, flags: int) -> Any:
        builder = self.builder
        message = f"{name} must be a {'C-contiguous ' if flags else ''}NumPy array of {element}"
        array_type = builder.bitcast(external(builder.module, ARRAY_TYPE_SYMBOL), ADDRESS)
        is_array = self.code.call(
            "PyType_IsSubtype", I32, self._field(given, numpy_abi.TYPE, ADDRESS), array_type
        )
        self.require(cgutils.is_not_null(builder, is_array), message)
        dtype = self._field(given, numpy_abi.DTYPE, ADDRESS)
        kind = "V" if element == "bfloat16" else element[0]
        checks = [
            ("==", self._field(dtype, numpy_abi.KIND, I8), ord(kind)),
            ("==", self._field(dtype, numpy_abi.ITEMSIZE, I64), element_bytes(element)),
            ("!=", self._field(dtype, numpy_abi.BYTE_ORDER, I8), ord(_SWAPPED)),
            ("==", builder.and_(self._field(given, numpy_abi.FLAGS, I32), I32(flags)), flags),
        ]
        fits = cgutils.true_bit
        for relation, found, wanted in checks:
            fits = builder.and_(fits, builder.icmp_signed(relation, found, found.type(wanted)))
        self.require(fits, message)
        return given

    def _layout(self, array: Any, element: str) -> Value:
        sizes = PointerType("int64")
        numba_type = types.NamedTuple((PointerType(element), types.int64, sizes, sizes), Layout)
        fields = [
            self._field(array, numpy_abi.DATA, ADDRESS),
            self.builder.sext(self._field(array, numpy_abi.NDIM, I32), I64),
            self._field(array, numpy_abi.SHAPE, ADDRESS),
            self._field(array, numpy_abi.STRIDES, ADDRESS),
        ]
        return Value(numba_type, self.code.context.make_tuple(self.builder, numba_type, fields))
