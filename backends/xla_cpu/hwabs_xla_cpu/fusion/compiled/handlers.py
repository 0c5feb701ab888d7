"""The FFI handler: it checks a custom call's operands, then runs the ops' own kernels on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hwabs import simd
from hwabs.simd import LANES, Layout, Pointer
from hwabs_xla_cpu.fusion.compiled import ffi
from hwabs_xla_cpu.fusion.compiled.nest import (
    BAGS,
    BOUNDS,
    COLUMNS,
    EXTENT,
    FIELDS,
    IDS,
    MASK,
    OFFSETS,
    ROWS,
    SLOTS,
    SOURCE,
)
from hwabs_xla_cpu.kernels import policies
from hwabs_xla_cpu.kernels.look_up import look_up_rows
from hwabs_xla_cpu.kernels.policies import Policy, Slots
from hwabs_xla_cpu.kernels.pool import pool_bags

_bag_bytes = simd.function(policies.bag_bytes)
_look_up_bytes = simd.function(policies.look_up_bytes)
_streams = simd.function(policies.streams)


class _Operands(NamedTuple):
    source: Any
    ids: Any
    mask: Any
    out: Any
    nest: Any
    end: int  # of the nest
    bags: int


def handler(
    pools: bool, dtypes: tuple[str, str, str, str], policy: Policy, unit: int
) -> Callable[[int], int]:
    """`unit` is the kernel's constant for the rows' width: its `vectors` or its `piece`."""
    source_code, ids_code, mask_code, out_code = (ffi.DTYPE_CODES[name] for name in dtypes)
    nest_code = ffi.DTYPE_CODES["int64"]
    source_type, ids_type, mask_type, out_type = (name.replace("bool", "uint8") for name in dtypes)
    visit, fits = (_pool, _fits_pool) if pools else (_look_up, _fits_look_up)
    cost = _pool_cost if pools else _look_up_cost

    @simd.function
    def task(start: int, stop: int, operands: _Operands) -> None:
        run = operands.nest[BAGS + EXTENT]
        for group in range(start // run, (stop + run - 1) // run):
            first, last = max(start - group * run, 0), min(stop - group * run, run)
            visit(first, last, _at_group(operands, group), policy, unit)

    def handle(frame_address: int) -> int:
        frame = simd.pointer(frame_address, "int64")
        if ffi.answer_handshake(frame):
            return 0
        if not ffi.has_counts(frame, 4, 1):
            return ffi.error(frame, b"hwabs: expected four operands and one result")
        source, ids, mask = ffi.argument(frame, 0), ffi.argument(frame, 1), ffi.argument(frame, 2)
        nest, out = ffi.argument(frame, 3), ffi.result(frame, 0)
        found = source.dtype, ids.dtype, mask.dtype, nest.dtype, out.dtype
        if found != (source_code, ids_code, mask_code, nest_code, out_code):
            return ffi.error(frame, b"hwabs: a dtype is not the one in the call's target")
        loops = simd.pointer(nest.address, "int64")
        if not _is_within(loops, nest.size, (out.size, source.size, ids.size, mask.size)):
            return ffi.error(frame, b"hwabs: the loops do not fit the operands and the result")
        operands = _Operands(
            simd.pointer(source.address, source_type),
            simd.pointer(ids.address, ids_type),
            simd.pointer(mask.address, mask_type),
            simd.pointer(out.address, out_type),
            loops,
            nest.size,
            out.size // loops[COLUMNS + EXTENT],
        )
        if not fits(operands, policy, unit):
            return ffi.error(frame, b"hwabs: the loops are not of the kind in the call's target")
        simd.parallel(task, operands.bags, cost(operands), (operands,))
        return 0

    return handle


@simd.function
def _is_within(nest: Pointer, end: int, sizes: tuple[int, int, int, int]) -> bool:
    """Whether the loops stay inside each operand and fill the result. Floats cannot overflow."""
    if end <= BAGS or end % FIELDS:
        return False
    written = 1.0
    for loop in range(ROWS, end, FIELDS):
        if nest[loop + EXTENT] < 1:
            return False
        written *= nest[loop + EXTENT] if loop >= COLUMNS else 1
    for operand in range(SOURCE, FIELDS):
        last, least = float(nest[OFFSETS + operand]), nest[OFFSETS + operand]
        for loop in range(ROWS, end, FIELDS):
            last += float(nest[loop + EXTENT] - 1) * nest[loop + operand]
            least = min(least, nest[loop + operand])
        if least < 0 or last >= sizes[operand]:
            return False
    return written == sizes[EXTENT] and nest[COLUMNS + SOURCE] == 1


@simd.function
def _at_group(operands: _Operands, group: int) -> _Operands:
    """The operands from the start of one run of the innermost loop over bags."""
    source, ids, mask, out, nest, end, bags = operands
    out += group * nest[BAGS + EXTENT] * nest[COLUMNS + EXTENT]
    source += nest[OFFSETS + SOURCE]
    ids += nest[OFFSETS + IDS]
    mask += nest[OFFSETS + MASK]
    for loop in range(BAGS + FIELDS, end, FIELDS):
        group, turn = divmod(group, nest[loop + EXTENT])
        source += turn * nest[loop + SOURCE]
        ids += turn * nest[loop + IDS]
        mask += turn * nest[loop + MASK]
    return _Operands(source, ids, mask, out, nest, end, bags)


@simd.function
def _describe(source: Pointer, nest: Pointer, shape: Pointer, strides: Pointer) -> None:
    """The source as [bags, rows, columns], with its strides in bytes."""
    for axis, loop in enumerate((BAGS, ROWS, COLUMNS)):
        shape[axis] = nest[loop + EXTENT]
        strides[axis] = nest[loop + SOURCE] * simd.itemsize(source)


@simd.function
def _pool(start: int, stop: int, operands: _Operands, policy: Policy, vectors: int) -> None:
    source, ids, mask, out, nest, _, _ = operands
    shape, strides = simd.stack("int64", 3), simd.stack("int64", 3)
    _describe(source, nest, shape, strides)
    low, high = nest[BOUNDS], nest[BOUNDS + 1]
    slots = Slots(nest[SLOTS + EXTENT], ids, nest[BAGS + IDS], mask, nest[BAGS + MASK], low, high)
    pool_bags(start, stop, Layout(source, 3, shape, strides), slots, out, policy, vectors)


@simd.function
def _fits_pool(operands: _Operands, policy: Policy, vectors: int) -> bool:
    nest = operands.nest
    if policy.dense and nest[ROWS + EXTENT] != nest[SLOTS + EXTENT]:
        return False
    adjacent = nest[SLOTS + IDS] == 1 and nest[SLOTS + MASK] == 1
    return bool(adjacent and (nest[COLUMNS + EXTENT] >= LANES) == (vectors > 0))


@simd.function
def _pool_cost(operands: _Operands) -> int:
    return _bag_bytes(operands.nest[SLOTS + EXTENT], _row_bytes(operands))


@simd.function
def _look_up(start: int, stop: int, operands: _Operands, policy: Policy, piece: int) -> None:
    source, ids, _, out, nest, _, bags = operands
    shape, strides = simd.stack("int64", 3), simd.stack("int64", 3)
    _describe(source, nest, shape, strides)
    table, streaming = (
        Layout(source, 2, shape + 1, strides + 1),
        _streams(bags * _row_bytes(operands)),
    )
    look_up_rows(start, stop, table, ids, out, policy, piece, streaming)


@simd.function
def _fits_look_up(operands: _Operands, policy: Policy, piece: int) -> bool:
    nest = operands.nest
    return bool(
        nest[BAGS + IDS] == 1 and nest[BAGS + SOURCE] == 0 and piece <= _row_bytes(operands)
    )


@simd.function
def _look_up_cost(operands: _Operands) -> int:
    return _look_up_bytes(_row_bytes(operands))


@simd.function
def _row_bytes(operands: _Operands) -> int:
    return int(operands.nest[COLUMNS + EXTENT] * simd.itemsize(operands.source))
