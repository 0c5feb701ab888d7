"""Making a failing input smaller and plainer while it goes on failing in the same way."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from attrs import evolve

from hwabs._schema.axes import Axis
from hwabs._schema.inference import axes_of
from hwabs._schema.inputs import Inputs
from hwabs._schema.schema import Schema
from hwabs.conformance._reports.results import Fault, Shrunk
from hwabs.dtypes import is_float
from hwabs.protocols import Array

GLARING = 100.0  # times the bound
_SECONDS = 3.0


def shrink(
    schema: Schema, inputs: Inputs, fault: Fault, attempt: Callable[[Inputs], Fault | None]
) -> Shrunk:
    """`attempt` runs the kernel on an input and gives its fault, if it has one."""
    deadline, least = time.monotonic() + _SECONDS, min(fault.excess / 2, GLARING)

    def exhaust(proposals: Callable[[Inputs], Iterator[Inputs]]) -> None:
        nonlocal inputs, fault
        pending = proposals(inputs)
        while time.monotonic() < deadline and (proposal := next(pending, None)):
            found = attempt(proposal)
            if found and found.kind == fault.kind and found.excess >= least:
                inputs, fault, pending = proposal, found, proposals(proposal)

    axes = axes_of(schema, inputs)
    exhaust(lambda inputs: _with_less(schema, inputs))
    for axis in axes * 2:  # once one axis is short, another may be able to follow
        exhaust(lambda inputs, axis=axis: _shorter(inputs, axis))  # type: ignore[misc]
    exhaust(_plainer)
    return Shrunk(schema.arrays, inputs, fault)


def _with_less(schema: Schema, inputs: Inputs) -> Iterator[Inputs]:
    if inputs.fresh:
        for arrays in (inputs.arrays, inputs.fresh, (inputs.arrays[0], *inputs.fresh[1:])):
            yield evolve(inputs, arrays=arrays, fresh=None)
    if inputs.layout != "contiguous":
        yield evolve(inputs, layout="contiguous")
    for name in inputs.attrs:
        yield evolve(inputs, attrs={k: v for k, v in inputs.attrs.items() if k != name})
    for position in range(schema.required, len(inputs.arrays)):
        if inputs.arrays[position] is not None and not inputs.fresh:
            yield _replaced(inputs, position, None)


def _shorter(inputs: Inputs, axis: Axis) -> Iterator[Inputs]:
    """Either end of the axis, from very short to nearly whole; then all but one slice."""
    length = axis.length(inputs)
    every = np.arange(length)
    kept = {1, 2, 3, *(length - (length >> power) for power in range(1, length.bit_length()))}
    for count in sorted(count for count in kept if count < length):
        yield axis.take(inputs, every[:count])
        yield axis.take(inputs, every[-count:])
    if length <= 16:
        for dropped in every[1:-1]:
            yield axis.take(inputs, np.delete(every, dropped))


def _plainer(inputs: Inputs) -> Iterator[Inputs]:
    """Values with fewer digits, which are easier to read and to type."""
    for position, array in enumerate(inputs.arrays):
        if array is None or not is_float(array.dtype):
            continue
        for decimals in (0, 1, 2):
            with np.errstate(all="ignore"):
                rounded = array.astype(np.float64).round(decimals) + 0.0  # and no -0.0
                rounded = np.asarray(rounded).astype(array.dtype)
            if rounded.tobytes() == array.tobytes():
                break
            yield _replaced(inputs, position, rounded)


def _replaced(inputs: Inputs, position: int, array: Array | None) -> Inputs:
    arrays = inputs.arrays
    return evolve(inputs, arrays=(*arrays[:position], array, *arrays[position + 1 :]))
