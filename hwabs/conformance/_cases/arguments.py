"""An example with other attributes, other optional arrays, and other ranks."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, get_args, get_type_hints

import numpy as np
from attrs import evolve
from numpy.random import Generator, default_rng

from hwabs._schema.arrays import Floats
from hwabs._schema.axes import Axis
from hwabs._schema.inputs import Inputs, agree, results_of
from hwabs._schema.schema import specs_of
from hwabs._specs import ArraySpec
from hwabs.conformance._cases.example import Example, Variant
from hwabs.conformance._cases.values import Values
from hwabs.dtypes import is_float

Build = Callable[[Generator], Inputs | None]

# An optional array whose shape can be guessed from its name.
_WEIGHTS = ("bias", "scale", "weight", "gamma", "beta", "residual")


def attribute_variants(values: Values) -> Iterator[Variant]:
    """Each other value of each attribute, in several shapes and beside hard values."""
    example, sizer = values.example, values.sizer
    lengths = {axis.attribute for axis in example.axes.values()}
    attributes = {name: v for name, v in example.attributes.items() if name not in lengths}
    if not attributes or example.saved:
        return
    bases = [Variant("", "quick", partial(example.resized, values.lengths)), *sizer.ragged()]
    for name, value in attributes.items():
        others = [v for v in dict.fromkeys(_other_values(example, name, value)) if v != value]
        taken = [v for v in others if example.is_fair(_with(example.inputs, name, v))]
        if not taken:
            example.notes.append(f"{name} stays at {value!r}.")
        # A flag or a word may choose another algorithm, with faults of its own.
        is_choice = isinstance(value, bool | str)
        hard = [v for v in values.of_all_arrays() if is_choice or v.name in ("tiny", "very-large")]
        for other, base in product(taken, [*bases, *hard]):
            build = partial(_with_attribute, base.build, name, other)
            label, level = f"{name}-{other}-{base.name}", "standard" if base.name else "quick"
            yield Variant(label.removesuffix("-"), level, build, conjectured=True)


def _with(inputs: Inputs, name: str, value: Any) -> Inputs:
    return evolve(inputs, attrs={**inputs.attrs, name: value})


def _with_attribute(base: Build, name: str, value: Any, rng: Generator) -> Inputs | None:
    inputs = base(rng)
    return inputs and _with(inputs, name, value)


def _other_values(example: Example, name: str, value: Any) -> Iterator[Any]:
    default = example.schema.defaults[name]
    if isinstance(default, bool | int | float | str | None):
        yield default
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, str):
        yield from _other_words(example, name)
    elif isinstance(value, int) and name in ("axis", "dim"):
        yield from range(-1, example.arrays[0].ndim)
    elif isinstance(value, int) and name.startswith(("ignore", "pad")):
        yield from (0, 1)
    elif isinstance(value, int):
        yield from (n for n in (1, value - 1, value + 1, 2 * value, 3) if n > 0 and value >= 0)
    elif isinstance(value, float) and 0 < value < 0.01:
        yield from (0.1, float(f"{value / 100:.3g}"))
    elif isinstance(value, float) and np.isfinite(value):
        # A value below 1 may be a probability or a decay, and 1 itself may be the most.
        yield from (0.25, 0.625) if 0 <= value <= 1 else (value * 0.75, value * 2)
    elif value is None and "scale" in name:
        yield 0.25


def _other_words(example: Example, name: str) -> Iterator[str]:
    """Those in the attribute's annotation or the reference's code that the reference acts upon."""
    op = example.schema.op
    function = inspect.unwrap(getattr(op, "framework_reference", (None, op.reference))[1])
    with suppress(Exception):  # an annotation may name what cannot be imported
        yield from (w for w in get_args(get_type_hints(function).get(name)) if isinstance(w, str))
    constants = getattr(getattr(function, "__code__", None), "co_consts", ())
    words = [w for c in constants for w in (c if isinstance(c, tuple | frozenset) else [c])]
    unknown = results_of(example.schema, _with(example.inputs, name, "no such word"))
    for word in sorted(w for w in words if isinstance(w, str) and w.isidentifier()):
        if not agree(results_of(example.schema, _with(example.inputs, name, word)), unknown):
            yield word


def optional_variants(values: Values) -> Iterator[Variant]:
    """Each optional array that the example gives, left out; and each that it omits, given."""
    example, schema = values.example, values.example.schema
    for at, name in list(enumerate(schema.arrays))[schema.required :]:
        if at in example.arrays:
            for suffix, lengths in (
                ("", values.lengths),
                ("-ragged", values.sizer.together("ragged")),
            ):
                build = partial(_without, partial(example.resized, lengths), at)
                yield Variant(f"no-{name}{suffix}", "quick", build)
        elif spec := next(_specs_for(example, at), None):
            given = partial(_given, example.inputs, at, spec)
            yield Variant(f"with-{name}", "quick", given, conjectured=not schema.declaration)
        else:
            example.notes.append(f"{name} is always omitted.")


def _without(base: Build, at: int, rng: Generator) -> Inputs | None:
    inputs = base(rng)
    return inputs and inputs.replacing({at: None})


def _given(inputs: Inputs, at: int, spec: ArraySpec, rng: Generator) -> Inputs:
    return inputs.replacing({at: np.asarray(rng.uniform(0.25, 1, spec.shape)).astype(spec.dtype)})


def _specs_for(example: Example, at: int) -> Iterator[ArraySpec]:
    name, declaration = example.schema.arrays[at], example.schema.declaration
    dtype = next((a.dtype for a in example.arrays.values() if is_float(a.dtype)), None)
    specs: list[ArraySpec | None] = []
    if dtype and declaration and isinstance(declaration.arrays[name], Floats):
        lengths = declaration.match(specs_of(example.inputs.arrays), example.attributes).lengths
        specs = [declaration.spec_of(name, lengths, dtype, example.attributes)]
    elif dtype and name in _WEIGHTS and example.results:
        shape = example.results[0].shape
        specs = [ArraySpec(shape if name == "residual" else shape[-1:], dtype)]
    for spec in filter(None, specs):
        if example.is_fair(_given(example.inputs, at, spec, default_rng(0))):
            yield spec


def rank_variants(values: Values) -> Iterator[Variant]:
    """The first axis split into two or three, or left out."""
    example, axis = values.example, next(iter(values.sizer.axes.values()), None)
    is_leading = axis and axis.places and all(p[1:] == (0, 1, 0) for p in axis.places)
    if not (axis and is_leading) or axis.attribute or axis.indices or axis.offsets:
        return
    rank = example.arrays[axis.places[0].position].ndim
    lowest = min(np.ndim(example.arrays.get(place.position, [[]])) for place in axis.places)
    for parts in ((), (2, 3), (3, 1, 2)):
        if lowest + len(parts) > 1:  # no array becomes a scalar
            lengths = values.sizer.fitted(axis, int(np.prod(parts)))
            build = partial(_split, partial(example.resized, lengths), axis, parts)
            name, suits = f"rank-{rank - 1 + len(parts)}", partial(_is_same_call, axis, len(parts))
            yield Variant(name, "quick", build, suits, conjectured=True)


def _reshaped(inputs: Inputs, axis: Axis, parts: tuple[int, ...], dimensions: int) -> Inputs:
    """The axis, which now spans that many dimensions, in these parts."""
    arrays = {place.position: inputs.arrays[place.position] for place in axis.places}
    return inputs.replacing(
        {at: a.reshape(parts + a.shape[dimensions:]) for at, a in arrays.items() if a is not None}
    )


def _split(base: Build, axis: Axis, parts: tuple[int, ...], rng: Generator) -> Inputs | None:
    inputs = base(rng)
    return inputs and _reshaped(inputs, axis, parts, 1)


def _is_same_call(axis: Axis, dimensions: int, example: Example, inputs: Inputs) -> bool:
    """A reference that names an axis by its number may take another rank and mean another thing."""
    flat = _reshaped(inputs, axis, (-1,), dimensions)
    results = (results_of(example.schema, one) for one in (inputs, flat))
    return example.is_fair(inputs) and agree(*results)
