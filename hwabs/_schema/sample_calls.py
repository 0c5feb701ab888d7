"""Calls of any op that are made up from a few sizes: for the command line, and for timing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from hwabs._schema import shapes
from hwabs._schema.arrays import Described, Floats, Integers
from hwabs._schema.declaration import Declaration
from hwabs._schema.members import own_member
from hwabs._schema.schema import CallSpec, Schema
from hwabs._specs import ArraySpec
from hwabs._system.signals import preload
from hwabs.dtypes import as_dtype, is_float
from hwabs.errors import ArgumentError
from hwabs.protocols import Array
from hwabs.targets import TargetSpec

Attributes = Mapping[str, Any]
Given = tuple[tuple[int, ...], Any]  # an array's shape, and its dtype or None


@lru_cache(maxsize=16)
def _declaration(schema: Schema) -> Declaration:
    """The op's own, or what its first case suggests. It is empty if there is no such case."""
    if schema.declaration:
        return schema.declaration
    preload("hwabs._schema.authored")
    preload("hwabs._schema.inference")
    from hwabs._schema.authored import first_example
    from hwabs._schema.inference import declaration_for

    with suppress(Exception):  # the suite reports a fault in the cases; here they only save typing
        return declaration_for(schema, first_example(schema, TargetSpec("example")))
    return Declaration({})


def usual_dtype(schema: Schema, name: str, leading: np.dtype[Any]) -> np.dtype[Any]:
    """An array's dtype in a call whose first float array has the dtype `leading`."""
    if name == schema.arrays[0] and not is_float(leading):
        return leading
    own = own_member(schema.op, "list_dtype")
    if own and (needed := own(name, leading)) is not None:
        return as_dtype(needed)
    return _declaration(schema).arrays.get(name, Floats("[]")).usual_dtype(leading)


def specs_from_shapes(
    schema: Schema, given: Sequence[Given], leading: np.dtype[Any], attributes: Attributes
) -> list[ArraySpec]:
    """The first few arrays as given, and the other required ones as far as their axes are known."""
    specs: list[ArraySpec] = []
    for position, name in enumerate(schema.arrays[: max(schema.required, len(given))]):
        shape, dtype = given[position] if position < len(given) else (None, None)
        if shape is None and (shape := _shape_beside(schema, name, specs, attributes)) is None:
            raise ArgumentError(f"{schema.op.name} needs a SIZE for {name} too")
        specs.append(ArraySpec(shape, dtype or usual_dtype(schema, name, leading)))
        if is_float(specs[-1].dtype) and not any(is_float(spec.dtype) for spec in specs[:-1]):
            leading = specs[-1].dtype
    return specs


def _shape_beside(
    schema: Schema, name: str, earlier: list[ArraySpec], attributes: Attributes
) -> tuple[int, ...] | None:
    if name in getattr(schema.op, "per_row", ()):
        return earlier[0].shape[:-1]
    declaration, attributes = _declaration(schema), {**schema.defaults, **attributes}
    try:
        lengths = declaration.match(earlier, attributes).lengths
    except ArgumentError as error:
        if schema.declaration:
            raise ArgumentError(f"{schema.op.name}: {error}") from None
        return None
    array = declaration.arrays.get(name)
    return shapes.shape_of(array.patterns(attributes)[0], lengths) if array else None


def specs_from_axes(
    schema: Schema, sizes: Mapping[str, Any], leading: np.dtype[Any], attributes: Attributes
) -> list[ArraySpec]:
    """The required arrays, with the op's usual length for each axis that `sizes` leaves out."""
    if (declaration := schema.declaration) is None:
        raise ArgumentError(f"{schema.op.name} does not name its axes; give a SIZE for each array")
    attributes, specs = {**schema.defaults, **attributes}, []
    lengths = {shapes.BATCH: 0} | declaration.lengths(sizes, attributes)
    for name in schema.arrays[: schema.required]:
        if (spec := declaration.spec_of(name, lengths, leading, attributes)) is None:
            shape = declaration.arrays[name].shape_text(attributes)
            raise ArgumentError(f"{schema.op.name} needs a length for each axis of {name}, {shape}")
        specs.append(ArraySpec(spec.shape, usual_dtype(schema, name, leading)))
    return specs


def work(call: CallSpec) -> int:
    """Roughly how many steps of arithmetic the call takes."""
    sizes = [spec.size for spec in (*call.specs, *call.outputs) if spec]
    with suppress(ArgumentError):  # inferred axes need not fit every call
        declaration = _declaration(call.schema)
        sizes.append(declaration.work(declaration.match(call.specs, call.attributes)))
    return max(sizes)


def random_arrays(
    schema: Schema, specs: Sequence[ArraySpec], attributes: Attributes, seed: int = 0
) -> list[Array]:
    """Values in each array's usual range, and indices that are inside their axes."""
    declaration, lengths = _declaration(schema), {}
    with suppress(ArgumentError):
        lengths = declaration.match(specs, {**schema.defaults, **attributes}).lengths
    rng = np.random.default_rng(seed)
    return [
        _random_array(declaration.arrays.get(name, Floats("[]")), spec, lengths, rng)
        for name, spec in zip(schema.arrays, specs, strict=False)
    ]


def _random_array(array: Described, spec: ArraySpec, lengths: shapes.Lengths, rng: Any) -> Array:
    low, high = array.usual_range
    values: Array = np.asarray(rng.random(spec.shape, np.float32))
    if spec.dtype.kind == "b":
        return values < 0.5
    if spec.dtype.kind not in "iu":
        values *= high - low
        values += low
        return values.astype(spec.dtype, copy=False)
    integers = array if isinstance(array, Integers) else Integers("[]")
    if integers.indexes:  # an inferred axis may be unknown, and 0 is then the one safe index
        low, high = 0, lengths.get(integers.indexes, 1) - (not integers.offsets)
    limits = np.iinfo(spec.dtype)
    low, high = max(int(low), limits.min), min(int(high), limits.max)
    drawn: Array = np.asarray(rng.integers(low, max(low, high), spec.shape, spec.dtype, True))
    if integers.offsets and drawn.size:
        drawn.sort()
        drawn[..., 0], drawn[..., -1] = 0, high
    if integers.padding is not None:
        drawn[values < 0.5] = np.array(integers.padding).astype(spec.dtype)
    return drawn
