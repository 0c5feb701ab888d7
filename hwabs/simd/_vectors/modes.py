"""A thread's rounding and flush-to-zero mode."""

from llvmlite import ir

from hwabs.simd._toolchain import machine
from hwabs.simd._toolchain.numba_api import cgutils, types
from hwabs.simd._toolchain.values import ADDRESS, I32, I64, Code, Value, primitive

_X86_FLUSH_TO_ZERO = 1 << 15


@primitive
def float_mode(code: Code) -> Value:
    """`float_mode()`: the mode as an integer. It is always 0 but on x86-64 and AArch64."""
    if machine.is_x86():
        register = cgutils.alloca_once(code.builder, I32)
        code.call("llvm.x86.sse.stmxcsr", ir.VoidType(), code.builder.bitcast(register, ADDRESS))
        return Value(types.int64, code.builder.zext(code.builder.load(register), I64))
    return Value(
        types.int64, code.call("llvm.aarch64.get.fpcr", I64) if machine.is_arm() else I64(0)
    )


@primitive
def set_float_mode(code: Code, mode: Value) -> None:
    """`set_float_mode(mode)`: go back to a mode that `flush_subnormals` gave."""
    if machine.is_x86():
        register = cgutils.alloca_once_value(
            code.builder, code.builder.trunc(code.index(mode), I32)
        )
        code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), code.builder.bitcast(register, ADDRESS))
    elif machine.is_arm():
        code.call("llvm.aarch64.set.fpcr", ir.VoidType(), code.index(mode))


@primitive
def flush_subnormals(code: Code) -> Value:
    """`flush_subnormals()`: make subnormal results zero where they are slow, which is on x86.

    Gives the earlier mode, which the kernel must set again before it returns.
    """
    mode: Value = float_mode(code)
    if machine.is_x86():
        set_float_mode(code, Value(types.int64, code.builder.or_(mode.ir, I64(_X86_FLUSH_TO_ZERO))))
    return mode
