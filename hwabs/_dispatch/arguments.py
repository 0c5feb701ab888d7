"""What users pass, as NumPy arrays: lists, other libraries' arrays, and `out`."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from hwabs._frameworks.views import NUMPY, UNTYPED, library_of
from hwabs._schema.binding import Form, Request
from hwabs._specs import ArraySpec
from hwabs.dtypes import as_dtype, is_float
from hwabs.errors import ArgumentError
from hwabs.protocols import Array


def convert_lists(form: Form, values: Sequence[Any], first: np.dtype[Any]) -> tuple[Any, ...]:
    """Each list in the dtype that its argument needs when the first array's is `first`."""
    needs = getattr(form.op, "list_dtype", lambda name, first: None)
    converted = list(values)
    for position, (name, value) in enumerate(zip(form.arrays, values, strict=True)):
        if type(value) in UNTYPED:
            needed = needs(name, first)
            needed = first if needed is None and position == 0 else needed
            converted[position] = _convert(name, value, needed, first)
    return tuple(converted)


def first_dtypes(values: Sequence[Any]) -> list[np.dtype[Any]]:
    """The first array's dtype; if it is a list, those that it could take, best first."""
    if type(values[0]) not in UNTYPED and values[0] is not None:
        return [as_dtype(values[0].dtype)]
    typed = [as_dtype(value.dtype) for value in values if hasattr(value, "dtype")]
    floats = sorted(filter(is_float, typed), key=lambda dtype: dtype.itemsize)
    return floats[:1] or [np.dtype(np.float64), np.dtype(np.float32)]


def _convert(name: str, value: Any, needed: np.dtype[Any] | None, first: np.dtype[Any]) -> Array:
    for item in value if isinstance(value, list | tuple) else ():
        if type(item) in UNTYPED:
            break
        NUMPY.check(name, item)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{name} must be a rectangular list of numbers: {error}") from error
    if array.dtype.kind not in "biuf" and not is_float(array.dtype):
        raise ArgumentError(f"{name} must hold real numbers of up to 64 bits, got {array.dtype}")
    if needed is None and array.size == 0:
        return array.astype(np.int64)  # no value says otherwise, and floats would be refused as ids
    if needed is None and not is_float(array.dtype):
        return array
    return array.astype(first if needed is None else needed)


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


def hand_back(results: Any, outs: Sequence[Any], wrap: Callable[[Any], Any]) -> Any:
    """The caller's own `out` objects, and new results as `wrap` makes them."""
    parts = list(results) if isinstance(results, tuple) else [results]
    for position, out in enumerate(outs or [None] * len(parts)):
        if out is None:
            parts[position] = wrap(parts[position])
        else:
            library_of(type(out)).mark_written(out)
            parts[position] = out
    return tuple.__new__(type(results), parts) if isinstance(results, tuple) else parts[0]


def out_name(position: int, count: int) -> str:
    return "out" if count == 1 else f"out[{position}]"


def check_outs(request: Request, outs: Sequence[ArraySpec | None]) -> None:
    """`out` must be what the op would have allocated. None in a tuple is allocated."""
    if len(outs) != len(request.outputs):
        count = len(request.outputs)
        expected = "one array" if count == 1 else f"a tuple of {count} arrays"
        raise ArgumentError(f"{request.op}: out must be {expected}, got {len(outs)}")
    for position, (out, result) in enumerate(zip(outs, request.outputs, strict=True)):
        if out is not None and out != result:
            raise ArgumentError(
                f"{request.op}: {out_name(position, len(outs))} must have shape {result.shape} "
                f"and dtype {result.dtype}, got {out.shape} and {out.dtype}"
            )


def check_writable(op: str, outs: Sequence[Array | None]) -> None:
    for position, out in enumerate(outs):
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ArgumentError(f"{op}: {out_name(position, len(outs))} is read-only")


def check_distinct(op: str, outs: Sequence[Array]) -> None:
    """No two results, and no two elements of one, may land on the same memory."""
    for out in outs:
        if not out.flags.forc and overlaps_itself(out.shape, out.strides, out.itemsize):
            raise ArgumentError(f"{op}: out has elements that share memory, as a broadcast does")
    if any(np.shares_memory(first, second) for first, second in combinations(outs, 2)):
        raise ArgumentError(f"{op}: the arrays of out overlap each other")


def overlaps_itself(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    reach = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < reach and 0 not in shape:
            return True
        reach += stride * (size - 1)
    return False
