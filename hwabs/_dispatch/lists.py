"""Arguments that come as lists, and so have no dtype of their own."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hwabs._dispatch.current_target import TargetLike, current
from hwabs._dispatch.selection import suits_first_choice
from hwabs._frameworks.library import UNTYPED
from hwabs._frameworks.views import library_of
from hwabs._plugins.table import DispatchTable
from hwabs._schema.schema import Schema, specs_of
from hwabs._specs import ArraySpec
from hwabs.dtypes import as_dtype, is_float
from hwabs.errors import ArgumentError, HwabsError
from hwabs.protocols import Array

_NUMBERS, _SEQUENCES = frozenset({int, float, bool}), (list, tuple)
_list_dtype = lru_cache(maxsize=256)(Schema.list_dtype)


def with_lists_converted(
    table: DispatchTable,
    schema: Schema,
    arrays: Sequence[Any],
    values: Sequence[Any],
    target: TargetLike | None,
) -> tuple[Any, ...]:
    """A list as the first array becomes float64, or float32 where its target lacks that."""
    if UNTYPED.isdisjoint(map(type, arrays)):
        return tuple(arrays)
    *preferred, last = _leading_dtypes(schema, arrays)
    for dtype in preferred:
        converted = _converted(schema, arrays, dtype)
        call = schema.check(specs_of(converted), values)
        if suits_first_choice(table, call, current(table, target)):
            return converted
    return _converted(schema, arrays, last)


def _leading_dtypes(schema: Schema, arrays: Sequence[Any]) -> list[np.dtype[Any]]:
    """The first array's dtype; if that does not decide, those that could lead, best first."""
    if type(arrays[0]) not in UNTYPED and arrays[0] is not None:
        first = as_dtype(arrays[0].dtype)
        if is_float(first) or schema.declaration is None:
            return [first]
    typed = [as_dtype(array.dtype) for array in arrays if hasattr(array, "dtype")]
    floats = sorted(filter(is_float, typed), key=lambda dtype: dtype.itemsize)
    return floats[:1] or [np.dtype(np.float64), np.dtype(np.float32)]


def _converted(schema: Schema, arrays: Sequence[Any], leading: np.dtype[Any]) -> tuple[Any, ...]:
    return tuple(
        _convert(name, array, _list_dtype(schema, name, leading), leading)
        if type(array) in UNTYPED
        else array
        for name, array in zip(schema.arrays, arrays, strict=True)
    )


def _convert(name: str, value: Any, needed: np.dtype[Any] | None, first: np.dtype[Any]) -> Array:
    try:
        array = np.asarray(_with_arrays_viewed(name, value))
    except HwabsError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{name} must be a rectangular list of numbers: {error}") from error
    if array.dtype.kind not in "biuf" and not is_float(array.dtype):
        raise ArgumentError(f"{name} must hold real numbers of up to 64 bits, got {array.dtype}")
    if needed is None and array.size == 0:
        return array.astype(np.int64)  # no value says otherwise, and floats would be refused as ids
    if needed is None and not is_float(array.dtype):
        return array
    return array.astype(first if needed is None else needed)


def _with_arrays_viewed(name: str, value: Any) -> Any:
    """Arrays inside a list are read with the same care as those outside one."""
    if isinstance(value, _SEQUENCES):
        if _NUMBERS.issuperset(map(type, value)):
            return value
        return [_with_arrays_viewed(name, item) for item in value]
    view: Any = library_of(type(value)).view(name, value)
    if isinstance(view, ArraySpec):
        raise ArgumentError(f"{name} is a list of arrays that have no values yet; stack them")
    return view
