"""Running a route on a target that owns its memory."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from hwabs._allocation import allocator
from hwabs._dispatch.host import Operands
from hwabs._dispatch.outs import check_distinct, is_fillable
from hwabs._dispatch.placements import are_overlapping, is_contiguous
from hwabs._dispatch.routes import Route
from hwabs._specs import ArraySpec
from hwabs.protocols import Device, Placement

Placements = Sequence[Placement | None]


def run_on_device(
    device: Device, route: Route, operands: Operands, placements: Placements | None = None
) -> Any:
    """Use in place the operands that `placements` finds on the device, and copy the others.

    New results stay on the device if any operand is there.
    """
    call, inputs = route.call, len(route.call.specs)
    placements = placements or [None] * len(operands)
    arrays = [_input(device, route, n, operands[n], placements[n]) for n in range(inputs)]
    absent = [None] * len(call.outputs)
    outs, out_placements = operands[inputs:] or absent, placements[inputs:] or absent
    if len(operands) > inputs:
        check_distinct(call.op, [at or out for out, at in zip(outs, out_placements, strict=True)])
    filled = [
        out if _is_usable_out(placement, placements[:inputs]) else device.allocate(spec)
        for out, placement, spec in zip(outs, out_placements, call.outputs, strict=True)
    ]
    if (returned := route.launch(*arrays, *filled)) is not None:
        route.check_returned(returned, filled)
    for position, (out, spec) in enumerate(zip(outs, call.outputs, strict=True)):
        if out_placements[position] is None and (out is not None or not any(placements)):
            filled[position] = _to_host(device, filled[position], spec, out)
        elif out is not None and out is not filled[position]:
            device.copy_in(out, filled[position])
            filled[position] = out
    return call.pack(filled)


def _input(
    device: Device, route: Route, position: int, array: Any, placement: Placement | None
) -> Any:
    spec = route.verdict.specs[position]
    if spec is None:
        return None
    if placement and placement.spec == spec:
        if route.takes_strided(position) or is_contiguous(placement):
            return array
    elif array is None:
        return _filler(device, route, position, spec)
    return _to_device(device, array, spec)


def _filler(device: Device, route: Route, position: int, spec: ArraySpec) -> Any:
    if position not in route.device_fillers:
        filler = _to_device(device, route.call.fillers[position], spec)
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
    is_usable = is_fillable(out)
    copy = out if is_usable else allocator(spec)()
    device.copy_out(copy, result)
    if out is None or is_usable:
        return copy
    out[...] = copy
    return out


def _is_usable_out(out: Placement | None, inputs: Placements) -> bool:
    if out is None or not is_contiguous(out):
        return False
    return not any(are_overlapping(out, array) for array in inputs if array)
