"""Running a route on host memory. Copies are decided here, once, from the arrays' layout."""

from collections.abc import Callable
from functools import partial
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np

from hwabs._allocation import allocator
from hwabs._dispatch.outs import check_distinct, is_fillable
from hwabs._dispatch.routes import Route
from hwabs.protocols import Array

Operands = tuple[Any, ...]  # the op's arrays, then those of `out` if it was given
Runner = Callable[[Operands], Any]


def host_runner(route: Route, operands: Operands) -> Runner:
    """A function that runs the route on any operands with the same flags as these."""
    inputs = len(route.call.specs)
    outs = operands[inputs:]
    run = _into_given(route, operands) if outs else _into_new(route)
    converters = [
        (position, convert)
        for position, array in enumerate(() if route.call.is_empty else operands[:inputs])
        if (convert := _converter(route, position, array))
    ]
    if not converters:
        return run

    def run_converted(operands: Any) -> Any:
        operands = list(operands)
        for position, convert in converters:
            operands[position] = convert(operands[position])
        return run(tuple(operands))

    return run_converted


def _converter(route: Route, position: int, array: Array | None) -> Callable[[Any], Array] | None:
    spec = route.verdict.specs[position]
    if spec is None:
        return None
    if array is None:
        filler = _copy(allocator(spec), route.call.fillers[position])
        filler.flags.writeable = False  # every later call gets it too
        return lambda _: filler
    is_usable = (
        array.dtype == spec.dtype
        and (array.flags.aligned or route.entry.kernel.unaligned)
        and (array.flags.c_contiguous or route.takes_strided(position))
    )
    return None if is_usable else partial(_copy, allocator(spec))


def _copy(allocate: Callable[[], Array], array: Array) -> Array:
    copy = allocate()
    copy[...] = array
    return copy


def _into_new(route: Route) -> Runner:
    launch, container = route.launch, route.call.container
    allocators = [allocator(spec) for spec in route.call.outputs]
    allocate, pack = allocators[0], tuple.__new__

    def run_for_one(arrays: Operands) -> Any:
        out = allocate()
        if (returned := launch(*arrays, out)) is not None:
            route.check_returned(returned, (out,))
        return out

    def run_for_several(arrays: Operands) -> Any:
        outs: Operands = ()
        for each in allocators:  # quicker than `map` or a comprehension
            outs += (each(),)
        if (returned := launch(*arrays + outs)) is not None:
            route.check_returned(returned, outs)
        return pack(container, outs)

    return run_for_one if container is None else run_for_several


def _into_given(route: Route, operands: Operands) -> Runner:
    """Fill `out` in place where the kernel can, and otherwise by way of a temporary."""
    call, launch = route.call, route.launch
    inputs = len(call.specs)
    allocators = [allocator(spec) for spec in call.outputs]
    usable = list(map(is_fillable, operands[inputs:]))
    # Two arrays that each own their memory overlap only by being the same array.
    are_owners = all(array is None or array.flags.owndata for array in operands)
    overlap = is_ if are_owners else np.may_share_memory

    def run(operands: Operands) -> Any:
        arrays, outs = operands[:inputs], operands[inputs:]
        check_distinct(call.op, outs)
        filled = [
            out if is_usable and not any(map(overlap, arrays, repeat(out))) else allocate()
            for out, is_usable, allocate in zip(outs, usable, allocators, strict=True)
        ]
        if (returned := launch(*arrays, *filled)) is not None:
            route.check_returned(returned, filled)
        for position, out in enumerate(outs):
            if out is not None and out is not filled[position]:
                out[...] = filled[position]
                filled[position] = out
        return call.pack(filled)

    def run_in_place(operands: Operands) -> Any:
        out = operands[-1]
        for array in operands[:-1]:
            if overlap(array, out):
                return run(operands)
        if (returned := launch(*operands)) is not None:
            route.check_returned(returned, (out,))
        return out

    return run_in_place if usable == [True] else run
