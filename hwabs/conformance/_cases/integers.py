"""An example with other indices, masks and integer values."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from hwabs._schema.axes import Axis
from hwabs._schema.inputs import Inputs, agree, results_of
from hwabs._schema.reference import run_reference
from hwabs.conformance._cases.domains import Sign
from hwabs.conformance._cases.example import Example, Variant
from hwabs.conformance._cases.lengths import Sizer
from hwabs.conformance._cases.resizing import Lengths
from hwabs.dtypes import is_inexact
from hwabs.protocols import Array

Change = Callable[[Array, Inputs, Generator], Any]


def integer_variants(sizer: Sizer) -> Iterator[Variant]:
    example, small = sizer.example, sizer.fitted()
    offsets = {at for axis in example.axes.values() for at in axis.offsets}
    for at, array in example.arrays.items() if not example.saved else ():
        name = example.schema.arrays[at]
        if at in example.indices:
            changes = _index_changes(example, at)
        elif at in offsets:
            changes = {"empty-pieces": _empty_pieces}
        elif array.dtype == bool:
            changes = _MASKS
        else:
            continue
        own = [a for a in sizer.axes.values() if any(p.position == at for p in a.places)]
        long = sizer.fitted(own[-1], 2100) if own else small
        for change_name, change in changes.items():
            build = partial(_changed, example, at, change)
            yield Variant(f"{name}-{change_name}", "quick", partial(build, small))
            if long != small and sizer.cost(long) <= 1 << 17:
                yield Variant(f"{name}-long-{change_name}", "standard", partial(build, long))
        yield from _other_dtypes(example, at)
    yield from _data_variants(sizer)


def _changed(example: Example, at: int, change: Change, lengths: Lengths, rng: Generator) -> Inputs:
    inputs = example.resized(lengths, rng)
    array: Any = inputs.arrays[at]
    values = np.broadcast_to(change(array, inputs, rng), array.shape)
    return inputs.replacing({at: values.astype(array.dtype)})


def _index_changes(example: Example, at: int) -> dict[str, Change]:
    axis: Axis = example.indices[at]
    highest = np.iinfo(example.arrays[at].dtype).max
    changes: dict[str, Change] = {
        "all-first": lambda ids, inputs, rng: 0,
        "all-last": lambda ids, inputs, rng: min(axis.length(inputs) - 1, highest),
        "repeated": lambda ids, inputs, rng: _in_same_order(
            rng.choice(ids.flat[:3], ids.shape), ids
        ),
    }
    for name, value in example.attributes.items():
        is_marker = name.startswith(("ignore", "pad")) and type(value) is int
        if is_marker and value >= np.iinfo(example.arrays[at].dtype).min:
            changes[f"some-{name}"] = partial(_some_marked, value)
    return changes


def _in_same_order(new: Array, old: Array) -> Array:
    return np.sort(new) if old.ndim == 1 and (np.sort(old) == old).all() else new


def _some_marked(marker: int, ids: Array, inputs: Inputs, rng: Generator) -> Array:
    return np.where(np.arange(ids.size).reshape(ids.shape) % 3 == 1, marker, ids)


def _empty_pieces(offsets: Array, inputs: Inputs, rng: Generator) -> Array:
    """The first piece is empty, and so is every other one after it."""
    moved = offsets.copy()
    moved[..., 1:-1:2] = moved[..., :-2:2]
    return moved


def _from_end(mask: Array) -> Any:
    return np.arange(mask.shape[-1])[::-1] if mask.ndim else 0


_MASKS: dict[str, Change] = {
    "all-true": lambda mask, inputs, rng: True,
    "all-false": lambda mask, inputs, rng: False,
    "only-last-true": lambda mask, inputs, rng: _from_end(mask) == 0,
    "only-last-false": lambda mask, inputs, rng: _from_end(mask) != 0,
}


def _other_dtypes(example: Example, at: int) -> Iterator[Variant]:
    """Only an op that describes its arrays says which types it takes."""
    name, array = example.schema.arrays[at], example.arrays[at]
    if not example.schema.declaration or array.dtype == bool:
        return
    taken = example.schema.declaration.arrays[name].allowed_dtypes(None)
    for dtype in ("int32", "int64", "uint8", "int16"):
        if dtype in taken and dtype != array.dtype and np.array_equal(array.astype(dtype), array):
            inputs = example.inputs.replacing({at: array.astype(dtype)})
            yield Variant(f"{name}-{dtype}", "standard", lambda rng, i=inputs: i, conjectured=True)  # type: ignore[misc]


def _data_variants(sizer: Sizer) -> Iterator[Variant]:
    """Integers that are values and not positions, at the ends of their range and beyond it."""
    example = sizer.example
    data = {at: d for at, d in example.domains.items() if not is_inexact(d.dtype)}
    if not data:
        return

    def made(choose: Callable[..., Any], lengths: Lengths, rng: Generator) -> Inputs:
        inputs = example.resized(lengths, rng)
        arrays: Any = inputs.arrays
        return inputs.replacing(
            {at: choose(d, arrays[at], rng).astype(d.dtype) for at, d in data.items()}
        )

    def ends(domain: Any, array: Array, rng: Generator) -> Any:
        return rng.choice(domain.samples[[0, -1]], array.shape)

    def highest(domain: Any, array: Array, rng: Generator) -> Any:
        return rng.choice(domain.samples[-1 - len(domain.samples) // 8 :], array.shape)

    def wide(bits: int, domain: Any, array: Array, rng: Generator) -> Any:
        if domain.sign is not Sign.ANY:  # it may be a count or a shift
            return array
        limit = 2 ** min(bits, 8 * array.itemsize - 1)
        return rng.integers(-limit, limit, array.shape)

    yield Variant("extreme-integers", "quick", partial(made, ends, sizer.fitted()))
    for bits in (14, 26, 56) if any(d.sign is Sign.ANY for d in data.values()) else ():
        build = partial(made, partial(wide, bits), sizer.fitted())
        yield Variant(f"{bits}-bit-integers", "standard", build, partial(_has_no_wrap, list(data)))
    for name, axis in sizer.axes.items():
        if sizer.cost(lengths := sizer.fitted(axis, 4099)) <= 1 << 17:
            yield Variant(f"{name}-4099-high-integers", "standard", partial(made, highest, lengths))


def _has_no_wrap(positions: list[int], example: Example, inputs: Inputs) -> bool:
    """Whether the reference gives much the same in floats, and so overflows no integer."""
    floats = inputs.replacing({at: np.asarray(inputs.arrays[at], float) for at in positions})
    try:
        attributes = inputs.call(example.schema).attributes
        inexact = run_reference(example.schema.op, *floats.arrays, **attributes)
    except Exception:
        return False
    return example.is_fair(inputs) and agree(results_of(example.schema, inputs), inexact)
