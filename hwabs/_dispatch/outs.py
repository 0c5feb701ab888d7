"""The arrays that a caller gives as `out`, on the host or on a device."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from hwabs._dispatch.placements import are_overlapping, is_contiguous, overlaps_itself
from hwabs._frameworks.library import UNTYPED, Library
from hwabs._frameworks.views import library_of
from hwabs._schema.schema import CallSpec
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError
from hwabs.protocols import Array, Placement


def outs_of(out: Any) -> tuple[Any, ...]:
    if isinstance(out, list) and out and type(out[0]) not in UNTYPED:
        return tuple(out)
    return () if out is None else tuple(out) if isinstance(out, tuple) else (out,)


def view_outs(outs: Sequence[Any]) -> tuple[Any, ...]:
    """Each array of `out` as a NumPy view. Specs and None stay as they are."""
    return tuple(
        out
        if out is None or type(out) is ArraySpec
        else library_of(type(out)).view_to_write(out_name(position, len(outs)), out)
        for position, out in enumerate(outs)
    )


def hand_back(results: Any, outs: Sequence[Any], library: Library, like: Any = None) -> Any:
    """The caller's own `out` objects, and new results as arrays of `library`."""
    if not outs and not isinstance(results, tuple):
        return library.wrap(results, like)
    parts = list(results) if isinstance(results, tuple) else [results]
    for position, out in enumerate(outs or [None] * len(parts)):
        if out is None:
            parts[position] = library.wrap(parts[position], like)
        else:
            library_of(type(out)).mark_written(out)
            parts[position] = out
    return tuple.__new__(type(results), parts) if isinstance(results, tuple) else parts[0]


def out_name(position: int, count: int) -> str:
    return "out" if count == 1 else f"out[{position}]"


def check_outs(call: CallSpec, outs: Sequence[Any]) -> None:
    """`out` must be writable, and what the op would have allocated. A None in it is allocated."""
    if len(outs) != len(call.outputs):
        count = len(call.outputs)
        expected = "one array" if count == 1 else f"a tuple of {count} arrays"
        raise ArgumentError(f"{call.op}: out must be {expected}, got {len(outs)}")
    for position, (out, result) in enumerate(zip(outs, call.outputs, strict=True)):
        name = f"{call.op}: {out_name(position, len(outs))}"
        if out is not None and (spec := ArraySpec.of(out)) != result:
            raise ArgumentError(
                f"{name} must have shape {result.shape} and dtype {result.dtype}, "
                f"got {spec.shape} and {spec.dtype}"
            )
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ArgumentError(f"{name} is read-only")


def check_distinct(op: str, outs: Sequence[Array | Placement | None]) -> None:
    """No two results, and no two elements of one, may land on the same memory."""
    given = [out for out in outs if out is not None]
    if any(map(_overlaps_itself, given)):
        raise ArgumentError(f"{op}: out has elements that share memory, as a broadcast does")
    if any(_share_memory(first, second) for first, second in combinations(given, 2)):
        raise ArgumentError(f"{op}: the arrays of out overlap each other")


def _overlaps_itself(out: Array | Placement) -> bool:
    if isinstance(out, Placement):
        return overlaps_itself(out.spec.shape, out.strides, out.spec.dtype.itemsize)
    return not out.flags.forc and overlaps_itself(out.shape, out.strides, out.itemsize)


def _share_memory(first: Array | Placement, second: Array | Placement) -> bool:
    if isinstance(first, Placement) and isinstance(second, Placement):
        # Strided arrays may interleave without touching, which their extents cannot show.
        return is_contiguous(first) and is_contiguous(second) and are_overlapping(first, second)
    is_on_host = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return is_on_host and bool(np.shares_memory(first, second))


def is_fillable(out: Array | None) -> bool:
    """Whether a kernel, or a device's copy, can write straight into a host array."""
    return out is not None and out.flags.carray and out.dtype.isnative
