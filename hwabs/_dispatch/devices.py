"""Running a route on a target that owns its memory."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from numpy import ndarray

from hwabs._dispatch.arguments import check_distinct, overlaps_itself
from hwabs._dispatch.host import Operands
from hwabs._dispatch.routes import Route
from hwabs._specs import ArraySpec
from hwabs._system.allocation import allocator
from hwabs.errors import ArgumentError
from hwabs.protocols import Device, Placement

Placements = Sequence[Placement | None]


def run_on_device(
    device: Device, route: Route, operands: Operands, placements: Placements | None = None
) -> Any:
    """Use in place the operands that `placements` finds on the device, and copy the others.

    New results stay on the device if any operand is there.
    """
    request, inputs = route.request, len(route.request.specs)
    placements = placements or [None] * len(operands)
    arrays = [_input(device, route, n, operands[n], placements[n]) for n in range(inputs)]
    absent = [None] * len(request.outputs)
    outs, out_placements = operands[inputs:] or absent, placements[inputs:] or absent
    if len(operands) > inputs:
        _check_outs(request.op, outs, out_placements)
    filled = [
        out if _is_usable_out(placement, placements[:inputs]) else device.allocate(spec)
        for out, placement, spec in zip(outs, out_placements, request.outputs, strict=True)
    ]
    if (returned := route.launch(*arrays, *filled)) is not None:
        route.check_returned(returned, filled)
    for position, (out, spec) in enumerate(zip(outs, request.outputs, strict=True)):
        if out_placements[position] is None and (out is not None or not any(placements)):
            filled[position] = _to_host(device, filled[position], spec, out)
        elif out is not None and out is not filled[position]:
            device.copy_in(out, filled[position])
            filled[position] = out
    return request.pack(filled)


def _input(
    device: Device, route: Route, position: int, array: Any, placement: Placement | None
) -> Any:
    spec = route.verdict.specs[position]
    if spec is None:
        return None
    if placement and placement.spec == spec:
        if route.takes_strided(position) or _is_contiguous(placement):
            return array
    elif array is None:
        return _filler(device, route, position, spec)
    return _to_device(device, array, spec)


def _filler(device: Device, route: Route, position: int, spec: ArraySpec) -> Any:
    if position not in route.device_fillers:
        filler = _to_device(device, route.request.fillers[position], spec)
        device.wait()  # later calls may be queued on other streams
        route.device_fillers[position] = filler
    return route.device_fillers[position]


def _to_device(device: Device, array: Any, spec: ArraySpec) -> Any:
    if isinstance(array, ndarray) and not array.dtype.isnative:
        array = array.astype(spec.dtype)
    copy = device.allocate(spec)
    device.copy_in(copy, array)
    return copy


def _to_host(device: Device, result: Any, spec: ArraySpec, out: Any) -> Any:
    is_usable = out is not None and out.flags.carray and out.dtype.isnative
    copy = out if is_usable else allocator(spec)()
    device.copy_out(copy, result)
    if out is None or is_usable:
        return copy
    out[...] = copy
    return out


def _check_outs(op: str, outs: Sequence[Any], placements: Placements) -> None:
    on_host = [out for out, at in zip(outs, placements, strict=True) if at is None]
    check_distinct(op, [out for out in on_host if out is not None])
    on_device = list(filter(None, placements))
    if any(overlaps_itself(p.spec.shape, p.strides, p.spec.dtype.itemsize) for p in on_device):
        raise ArgumentError(f"{op}: out has elements that share memory, as a broadcast does")
    # Strided arrays may interleave without touching, which their extents cannot show.
    if any(_overlap(*pair) for pair in combinations(filter(_is_contiguous, on_device), 2)):
        raise ArgumentError(f"{op}: the arrays of out overlap each other")


def _is_usable_out(out: Placement | None, inputs: Placements) -> bool:
    if out is None or not _is_contiguous(out):
        return False
    return not any(_overlap(out, array) for array in inputs if array)


def _is_contiguous(placement: Placement) -> bool:
    expected = placement.spec.dtype.itemsize
    for size, stride in zip(placement.spec.shape[::-1], placement.strides[::-1], strict=True):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def _overlap(first: Placement, second: Placement) -> bool:
    (start, end), (other_start, other_end) = _extent(first), _extent(second)
    return max(start, other_start) < min(end, other_end)


def _extent(placement: Placement) -> tuple[int, int]:
    spec, address, strides = placement
    if 0 in spec.shape:
        return address, address
    steps = [(size - 1) * stride for size, stride in zip(spec.shape, strides, strict=True)]
    below, above = sum(s for s in steps if s < 0), sum(s for s in steps if s > 0)
    return address + below, address + above + spec.dtype.itemsize
