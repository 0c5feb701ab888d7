"""The interpreter of encoded programs, compiled once for all kernels and dtypes.

`real` is a pointer that is never read: its dtype is the one to compute in. If that is float64,
every element is twice as wide as the program says, so a 16-bit float is held as float32.
"""

import math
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
    patches: Pointer,
    figures: Pointer,
    figure_count: int,
    bases: Pointer,
    buffer_count: int,
    local_bytes: int,
    faults: Pointer,
    real: Pointer,
) -> None:
    """Each thread takes every `threads`th core.

    A thread's `bases` are the addresses of the buffers, then of the core's own memory, which is
    followed by room for a copy of its lines. A fault is 1 + OPERANDS * line + operand.
    """
    for thread in range(start, stop):
        own_bases = bases + thread * (buffer_count + 1)
        local = simd.pointer(own_bases[buffer_count], "int32")
        own_lines = simd.pointer(own_bases[buffer_count] + local_bytes, "int64")
        for core in range(thread, cores, threads):
            for word in range(0, local_bytes // 4, LANES):
                simd.store(local, word, simd.full(_POISON, local))
            simd.copy(own_lines, lines, 8 * line_count * code.LINE)
            _patch(own_lines, patches, figures + core * figure_count)
            faults[core] = _run_core(own_lines, line_count, steps, own_bases, real)


@simd.function
def _patch(lines: Pointer, patches: Pointer, figures: Pointer) -> None:
    while patches[0] != code.NO_WORD:
        lines[patches[0]] += figures[patches[1]] * patches[2]
        patches += 3


@simd.function
def _run_core(
    lines: Pointer, line_count: int, steps: Pointer, bases: Pointer, real: Pointer
) -> int:
    register = simd.convert(math.nan, real)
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
            register = _read(_operand(line, 0, bases, real), line[code.FORMAT])
        else:
            _execute(line, opcode, bases, register, real)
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
def _stretch(real: Pointer) -> int:
    return int(simd.itemsize(real) // 4)


@simd.function
def _bytes_on(start: Pointer, distance: int) -> Pointer:
    """`distance` is in the program's bytes."""
    return simd.pointer(simd.address(start) + distance * _stretch(start), start)


@simd.function
def _operand(line: Pointer, operand: int, bases: Pointer, real: Pointer) -> Pointer:
    buffer = simd.pointer(bases[line[code.BUFFER + operand]], real)
    return _bytes_on(buffer, line[code.OFFSET + operand])


@simd.function
def _read(source: Pointer, number_format: int) -> Any:
    if number_format == code.FLOAT32:
        return source[0]
    if _stretch(source) == 2:
        return simd.pointer(simd.address(source), "float32")[0]
    if number_format == code.FLOAT16:
        return simd.pointer(simd.address(source), "float16")[0]
    return simd.pointer(simd.address(source), "bfloat16")[0]


@simd.function
def _execute(line: Pointer, opcode: int, bases: Pointer, register: float, real: Pointer) -> None:
    count, out = line[code.COUNT], _operand(line, 0, bases, real)
    left, right = _operand(line, 1, bases, real), _operand(line, 2, bases, real)
    constant = simd.convert(simd.reinterpret(line[code.CONSTANT], "float64"), real)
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
        out = _bytes_on(first_out, row * line[code.PITCH])
        source = _bytes_on(first_source, row * line[code.PITCH + 1])
        if opcode == code.COPY:
            simd.copy(out, source, count * line[code.ITEMSIZE] * _stretch(out))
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
    if _stretch(out) == 2 and line[code.FORMAT] == code.FLOAT32:
        simd.write_row(out, count, _loaded, simd.pointer(from_, "float32"))
    elif _stretch(out) == 2:
        simd.write_row(simd.pointer(to, "float32"), count, _loaded, source)
    elif line[code.FORMAT] == code.FLOAT16:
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
    values = simd.convert(simd.load(source, start, count), "float32")
    nudged = simd.reinterpret(simd.reinterpret(values, "int32") | ties_away, "float32")
    return simd.where(values + values == values, values, nudged)  # zero and infinity stay


@simd.function
def _loaded(source: Pointer, start: int, count: int) -> Vector:
    return simd.load(source, start, count)


@simd.function
def _fill(scalar: float, start: int, count: int) -> Vector:
    return simd.full(scalar, scalar)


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
