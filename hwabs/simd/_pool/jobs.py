"""Handing a function and its arguments to the thread pool, from compiled code."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from hwabs.simd._pool import threads
from hwabs.simd._toolchain import compiler
from hwabs.simd._toolchain.numba_api import cgutils, intrinsic, types
from hwabs.simd._toolchain.symbols import POOL_SYMBOL
from hwabs.simd._toolchain.values import I64, Code, Value

# Less work than this does not repay the hand-off to another thread.
BYTES_PER_THREAD = 96 * 1024


def emit_job(
    code: Code,
    function: Callable[..., Any],
    sizes: tuple[Any, Any, Any],
    arguments: Sequence[Value],
) -> Any:
    """Run `function` over a range, given (max_threads, items, item_bytes). True if it raised.

    An argument whose `ir` is a function is a constant, which that function emits.
    """
    builder = code.builder
    passed = [argument.ir for argument in arguments if not callable(argument.ir)]
    # The frame holds the arguments, then a flag that any thread may set.
    frame = cgutils.alloca_once_value(
        builder, cgutils.make_anonymous_struct(builder, [*passed, I64(0)])
    )
    task = _define_task(code, function, arguments, frame.type)
    max_threads, items, item_bytes = sizes
    work = builder.mul(items, item_bytes)
    handle = builder.ptrtoint(frame, I64)
    large = builder.icmp_signed(">=", work, I64(2 * BYTES_PER_THREAD))
    with builder.if_else(large) as (shared, alone):
        with shared:
            pool = external(builder.module, POOL_SYMBOL)
            job = builder.ptrtoint(pool, I64), builder.ptrtoint(task, I64), handle
            call_address(
                code,
                builder.load(builder.gep(pool, [I64(threads.SHARE)])),
                *job,
                items,
                work,
                max_threads,
            )
        with alone, builder.if_then(builder.icmp_signed(">", items, I64(0))):
            builder.call(task, [handle, I64(0), items])
    return cgutils.is_not_null(builder, builder.load(cgutils.gep(builder, frame, 0, len(passed))))


def _define_task(
    caller: Code, function: Callable[..., Any], arguments: Sequence[Value], frame_type: Any
) -> Any:
    """The C function `task(frame, start, stop)`."""
    lowered = compiler.lower(function, (types.int64, types.int64, *(a.type for a in arguments)))
    module = caller.builder.module
    task = ir.Function(module, ir.FunctionType(I64, [I64] * 3), module.get_unique_name("task"))
    task.linkage = "internal"
    # llvmlite's own `add` does not know the second, which keeps short loops from calling memset.
    set.update(task.attributes, ["noinline", '"no-builtins"'])
    builder = ir.IRBuilder(task.append_basic_block())
    frame = builder.inttoptr(task.args[0], frame_type)
    fields = (cgutils.gep(builder, frame, 0, field) for field in range(len(arguments) + 1))
    values = [a.ir(builder) if callable(a.ir) else builder.load(next(fields)) for a in arguments]
    status, _ = compiler.call_lowered(
        Code(caller.context, builder), lowered, [*task.args[1:], *values]
    )
    with builder.if_then(status.is_error):
        builder.store_atomic(I64(1), next(fields), "monotonic", 8)
    builder.ret(I64(0))
    return task


def external(module: Any, name: str) -> Any:
    """The address of data that the linker supplies."""
    return module.globals.get(name) or ir.GlobalVariable(module, I64, name)


def call_address(code: Code, address: Any, *words: Any) -> Any:
    prototype = ir.FunctionType(I64, [I64] * len(words))
    return code.builder.call(code.builder.inttoptr(address, prototype.as_pointer()), words)


def _parallel(_: Any, task: Any, items: Any, item_bytes: Any, arguments: Any) -> Any:
    """`parallel(task, items, item_bytes, arguments)` runs `task(start, stop, *arguments)` over
    `range(items)` on the pool, as a `Native` does. It is for the body of a `callback`.
    """
    argument_types = [types.unliteral(each) for each in arguments]

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given = list(map(Value, argument_types, cgutils.unpack_tuple(builder, values[3])))
        sizes = I64(0), values[1], values[2]
        with builder.if_then(emit_job(Code(context, builder), task.typing_key, sizes, given)):
            context.call_conv.return_user_exc(builder, RuntimeError)
        return context.get_dummy_value()

    return types.none(task, types.int64, types.int64, arguments), emit


parallel: Callable[..., None] = intrinsic(_parallel)
