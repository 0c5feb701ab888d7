"""The interpreter of encoded programs, compiled once for all kernels and dtypes."""

from typing import Any

from hwabs import simd
from hwabs.simd import LANES, Pointer, Vector
from hwabs_ascend_sim import encoding as code

_POISON = -1  # with every bit set, an element of any float dtype is NaN


@simd.function
def run_cores(
    start: int,
    stop: int,
    threads: int,
    cores: int,
    line_count: int,
    lines: Pointer,
    steps: Pointer,
    bases: Pointer,
    buffer_count: int,
    local_bytes: int,
    faults: Pointer,
) -> None:
    """Each thread takes every `threads`th core.

    A thread's `bases` are the addresses of the buffers, then of the core's own memory, which is
    followed by room for a copy of its lines. A fault is 1 + OPERANDS * line + operand.
    """
    words = line_count * code.LINE
    for thread in range(start, stop):
        own_bases = bases + thread * (buffer_count + 1)
        local = simd.pointer(own_bases[buffer_count], "int32")
        own_lines = simd.pointer(own_bases[buffer_count] + local_bytes, "int64")
        for core in range(thread, cores, threads):
            for word in range(0, local_bytes // 4, LANES):
                simd.store(local, word, simd.full(_POISON, local))
            simd.copy(own_lines, lines + core * words, 8 * words)
            faults[core] = _run_core(own_lines, line_count, steps, own_bases)


@simd.function
def _run_core(lines: Pointer, line_count: int, steps: Pointer, bases: Pointer) -> int:
    register = simd.reinterpret(simd.convert(_POISON, "int32"), "float32")
    number = 0
    while number < line_count:
        line = lines + number * code.LINE
        opcode = line[code.OPCODE]
        if opcode == code.END:
            number = _end_trip(lines, number, steps)
        elif opcode == code.LOOP:
            number = number if line[code.COUNT] > 0 else line[code.PARTNER]
        elif (_slack(line, 0) | _slack(line, 1) | _slack(line, 2)) < 0:
            operand = 0 if _slack(line, 0) < 0 else 1 if _slack(line, 1) < 0 else 2
            return 1 + code.OPERANDS * number + operand
        elif opcode == code.READ:
            register = _read(_address(line, 0, bases), line[code.FORMAT])
        else:
            _execute(line, opcode, bases, register)
        number += 1
    return 0


@simd.function
def _end_trip(lines: Pointer, end: int, steps: Pointer) -> Any:
    """Step the loop's body on to its next trip, or back to its first. Gives the last line done."""
    line = lines + end * code.LINE
    first, trip = line[code.PARTNER], line[code.TRIP]
    if trip + 1 < lines[first * code.LINE + code.COUNT]:
        line[code.TRIP] = trip + 1
        _step(lines, steps + line[code.STEPS], 1)
        return first
    line[code.TRIP] = 0
    _step(lines, steps + line[code.STEPS], -trip)
    return end


@simd.function
def _step(lines: Pointer, steps: Pointer, trips: int) -> None:
    while steps[0] != code.NO_WORD:
        lines[steps[0]] += trips * steps[1]
        steps += 2


@simd.function
def _slack(line: Pointer, operand: int) -> Any:
    """Negative if the operand does not lie within its buffer."""
    count, offset = line[code.COUNT], line[code.OFFSET + operand]
    spare = line[code.LIMIT + operand] - offset - count * line[code.ITEMSIZE + operand]
    return count | offset | spare


@simd.function
def _address(line: Pointer, operand: int, bases: Pointer) -> Any:
    return bases[line[code.BUFFER + operand]] + line[code.OFFSET + operand]


@simd.function
def _read(address: int, number_format: int) -> Any:
    if number_format == code.FLOAT32:
        return simd.pointer(address, "float32")[0]
    if number_format == code.FLOAT16:
        return simd.pointer(address, "float16")[0]
    return simd.pointer(address, "bfloat16")[0]


@simd.function
def _execute(line: Pointer, opcode: int, bases: Pointer, register: float) -> None:
    count = line[code.COUNT]
    out = simd.pointer(_address(line, 0, bases), "float32")
    left = simd.pointer(_address(line, 1, bases), "float32")
    right = simd.pointer(_address(line, 2, bases), "float32")
    constant = simd.convert(simd.reinterpret(line[code.CONSTANT], "float64"), "float32")
    scalar = register if line[code.USES_REGISTER] else constant
    if opcode == code.FILL:
        simd.write_row(out, count, _fill, scalar)
    elif opcode == code.ADDS:
        simd.write_row(out, count, _adds, (left, scalar))
    elif opcode == code.ADD:
        simd.write_row(out, count, _add, (left, right))
    elif opcode == code.SUB:
        simd.write_row(out, count, _sub, (left, right))
    elif opcode == code.MUL:
        simd.write_row(out, count, _mul, (left, right))
    elif opcode == code.DIV:
        simd.write_row(out, count, _div, (left, right))
    elif opcode == code.SQRT:
        simd.write_row(out, count, _sqrt, left)
    elif opcode == code.EXP:
        simd.write_row(out, count, _exp, left)
    elif opcode == code.CAST:
        _cast(line, out, left)
    else:
        _by_rows(line, opcode, out, left)


@simd.function
def _by_rows(line: Pointer, opcode: int, first_out: Pointer, first_source: Pointer) -> None:
    count = line[code.COUNT]
    for row in range(line[code.ROWS]):
        out = simd.pointer(simd.address(first_out) + row * line[code.PITCH], "float32")
        source = simd.pointer(simd.address(first_source) + row * line[code.PITCH + 1], "float32")
        if opcode == code.COPY:
            simd.copy(out, source, count * line[code.ITEMSIZE])
        elif opcode == code.EXPAND:
            simd.write_row(out, count, _fill, source[0])
        else:
            out[0] = _sum(source, count)


@simd.function
def _sum(row: Pointer, count: int) -> Any:
    whole = count & -LANES
    sums = simd.load(row, whole, count - whole)
    for start in range(0, whole, LANES):
        sums += simd.load(row, start)
    return simd.total(sums)


@simd.function
def _cast(line: Pointer, out: Pointer, source: Pointer) -> None:
    count, ties_away = line[code.COUNT], line[code.TIES_AWAY]
    to, from_ = simd.address(out), simd.address(source)
    if line[code.FORMAT] == code.FLOAT16:
        simd.write_row(simd.pointer(to, "float16"), count, _narrowed, (source, ties_away))
    elif line[code.FORMAT] == code.BFLOAT16:
        simd.write_row(simd.pointer(to, "bfloat16"), count, _narrowed, (source, ties_away))
    elif line[code.FORMAT + 1] == code.FLOAT16:
        simd.write_row(out, count, _loaded, simd.pointer(from_, "float16"))
    else:
        simd.write_row(out, count, _loaded, simd.pointer(from_, "bfloat16"))


@simd.function
def _narrowed(operands: Any, start: int, count: int) -> Vector:
    """A store rounds ties to even. Setting the last bit moves a tie outwards, and nothing else."""
    source, ties_away = operands
    values = simd.load(source, start, count)
    nudged = simd.reinterpret(simd.reinterpret(values, "int32") | ties_away, "float32")
    return simd.where(values + values == values, values, nudged)  # zero and infinity stay


@simd.function
def _loaded(source: Pointer, start: int, count: int) -> Vector:
    return simd.load(source, start, count)


@simd.function
def _fill(scalar: float, start: int, count: int) -> Vector:
    return simd.full(scalar, "float32")


@simd.function
def _adds(operands: Any, start: int, count: int) -> Vector:
    return simd.load(operands[0], start, count) + operands[1]


@simd.function
def _add(sources: Any, start: int, count: int) -> Vector:
    return simd.load(sources[0], start, count) + simd.load(sources[1], start, count)


@simd.function
def _sub(sources: Any, start: int, count: int) -> Vector:
    return simd.load(sources[0], start, count) - simd.load(sources[1], start, count)


@simd.function
def _mul(sources: Any, start: int, count: int) -> Vector:
    return simd.load(sources[0], start, count) * simd.load(sources[1], start, count)


@simd.function
def _div(sources: Any, start: int, count: int) -> Vector:
    return simd.load(sources[0], start, count) / simd.load(sources[1], start, count)


@simd.function
def _sqrt(source: Pointer, start: int, count: int) -> Vector:
    return simd.sqrt(simd.load(source, start, count))


@simd.function
def _exp(source: Pointer, start: int, count: int) -> Vector:
    return simd.exp(simd.load(source, start, count))
