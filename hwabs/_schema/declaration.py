"""An op's description of its arrays, and the checks, shapes and sizes that follow from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from numbers import Integral
from typing import Any, NamedTuple

import attrs
import numpy as np

from hwabs._schema import shapes
from hwabs._schema.arrays import SAME, Described, Integers
from hwabs._schema.shapes import BATCH, Lengths, Pattern
from hwabs._specs import ArraySpec, cached_spec
from hwabs.dtypes import FLOATS, name_of
from hwabs.errors import ArgumentError, PluginError
from hwabs.text import did_you_mean

Attributes = Mapping[str, Any]


class Match(NamedTuple):
    """A call's arrays in the op's own terms."""

    lengths: Lengths
    dims: dict[str, Pattern]  # for each array that was given, what each of its dimensions is
    leading: str | None  # the dtype of the first float array


@attrs.frozen
class Declaration:
    """`results` is None where the op's own `outputs` gives them."""

    arrays: Mapping[str, Described]
    results: Described | tuple[Described, ...] | None = None
    usual_sizes: Lengths = attrs.Factory(dict)
    # By the arrays' ranks and dtypes: a match that had them, and each of its dimensions' axes.
    _earlier: dict[Any, tuple[Match, list[str]]] = attrs.field(factory=dict, init=False, eq=False)

    def match(self, specs: Sequence[ArraySpec | None], attributes: Attributes) -> Match:
        """Check each array's dtype and shape. A decoder brings a new length with each token."""
        kind = tuple([spec and (len(spec.shape), spec.dtype) for spec in specs])
        if earlier := self._earlier.get(kind):
            found, axes = earlier
            sizes = [size for spec in specs if spec for size in spec.shape]
            lengths = self._attribute_lengths(attributes)
            lengths.update(zip(axes, sizes, strict=True), **found.lengths)
            if [lengths[axis] for axis in axes] == sizes:
                return Match(lengths, found.dims, found.leading)
        found = self._match_anew(specs, attributes)
        is_plain = all(array.is_plain for array in self.arrays.values())
        if is_plain and attributes.keys().isdisjoint(self.axes({})):
            batch = {axis: n for axis, n in found.lengths.items() if axis == BATCH}
            self._earlier[kind] = (
                found._replace(lengths=batch),
                [str(d.axis) for dims in found.dims.values() for d in dims],
            )
        return found

    def _match_anew(self, specs: Sequence[ArraySpec | None], attributes: Attributes) -> Match:
        lengths, leading = self._attribute_lengths(attributes), None
        dims: dict[str, Pattern] = {}
        for (name, array), spec in zip(self.arrays.items(), specs, strict=False):
            if spec is None:
                continue
            dtype = name_of(spec.dtype)
            if dtype not in array.allowed_dtypes(leading):
                raise ArgumentError(f"{name} must be {array.dtypes_text(leading)}, got {dtype}")
            if leading is None and dtype in FLOATS and SAME in array.dtypes:
                leading = dtype
            dims[name] = self._match_shape(name, spec.shape, lengths, dims, attributes)
        return Match(lengths, dims, leading)

    def _attribute_lengths(self, attributes: Attributes) -> Lengths:
        """An axis with an attribute's name has that attribute's value for its length."""
        return {
            name: int(value)
            for name, value in attributes.items()
            if type(value) is not float and isinstance(value, Integral)
        }

    def _match_shape(
        self,
        name: str,
        shape: tuple[int, ...],
        lengths: Lengths,
        earlier: Mapping[str, Pattern],
        attributes: Attributes,
    ) -> Pattern:
        array = self.arrays[name]
        for pattern in array.patterns(attributes):
            dims = shapes.match(pattern, shape, lengths, broadcast=array.broadcast)
            if dims is not None:
                return dims
        verb = "broadcast to" if array.broadcast else "have"
        expected = _expected_shape(array.shape_text(attributes), lengths, earlier)
        raise ArgumentError(f"{name} must {verb} shape {expected}, got {shape}")

    def result_specs(self, found: Match, attributes: Attributes) -> Any:
        """A spec, or a tuple of them of the same type as `results`."""
        if isinstance(self.results, tuple):
            specs = [_result_spec(result, found, attributes) for result in self.results]
            return tuple.__new__(type(self.results), specs)
        assert self.results is not None
        return _result_spec(self.results, found, attributes)

    def spec_of(
        self, name: str, lengths: Lengths, leading: np.dtype[Any], attributes: Attributes
    ) -> ArraySpec | None:
        """An array in its usual dtype, or None if `lengths` lacks one of its axes."""
        array = self.arrays[name]
        shape = shapes.shape_of(array.patterns(attributes)[0], lengths)
        return None if shape is None else ArraySpec(shape, array.usual_dtype(leading))

    def lengths(self, sizes: Mapping[str, Any], attributes: Attributes) -> Lengths:
        """The usual lengths of the axes, with `sizes` in place of some."""
        axes = list(dict.fromkeys(self.axes(attributes)))
        for axis in sizes:
            if axis in attributes:
                raise ArgumentError(f"{axis} is an attribute; set it with --attr")
            if axis not in axes:
                raise ArgumentError(f"there is no axis {axis!r}. {did_you_mean(axis, axes)}")
        return self.usual_sizes | self._attribute_lengths(attributes) | shapes.as_lengths(sizes)

    def axes(self, attributes: Attributes) -> Iterator[str]:
        for array in self.arrays.values():
            yield from (d.axis for pattern in array.patterns(attributes) for d in pattern if d.axis)

    def work(self, found: Match) -> int:
        """Roughly the steps of a call: each element of one array meets its part of another.

        An indexed axis adds none, because the indices choose from it.
        """
        indices = {n: a for n, a in self.arrays.items() if isinstance(a, Integers) and a.indexes}
        indexed = {array.indexes for array in indices.values() if not array.offsets}
        spans = [
            {dim.axis for dim in dims if dim.axis and dim.axis not in indexed}
            for name, dims in found.dims.items()
            if not (name in indices and indices[name].offsets)
        ]
        pairs = combinations_with_replacement(spans, 2)
        return max((math.prod(found.lengths[a] for a in x | y) for x, y in pairs), default=0)


def _result_spec(result: Described, found: Match, attributes: Attributes) -> ArraySpec:
    pattern = result.patterns(attributes)[0]
    shape = shapes.shape_of(pattern, found.lengths)
    if shape is not None and (not shape or min(shape) >= 0):
        return cached_spec(shape, result.dtype_beside(found.leading))
    for axis, *_ in pattern:
        if axis and axis in attributes and found.lengths.get(axis, -1) < 0:
            raise ArgumentError(f"{axis} must be an integer, 0 or more, got {attributes[axis]!r}")
    raise PluginError(f"no array of this call has every axis of the result {result.shape}")


def _expected_shape(text: str, lengths: Lengths, earlier: Mapping[str, Pattern]) -> str:
    """A shape as the op writes it, with the lengths that earlier arrays have settled."""
    patterns = shapes.parse(text)
    shape = shapes.shape_of(patterns[0], lengths) if len(patterns) == 1 else None
    for name, dims in earlier.items():
        if shape is not None and dims and patterns[0] == dims[-1:]:
            return f"{shape}, that of {'a row of ' if dims[1:] else ''}{name}"
    known = []
    for axis in dict.fromkeys(d.axis for pattern in patterns for d in pattern if d.axis):
        if axis in lengths:
            holders = (n for n, dims in earlier.items() if any(_is_on(d.axis, axis) for d in dims))
            source = next((f" as in {name}" for name in holders), "")
            size = shapes.shape_of((shapes.Dim(axis),), lengths) if axis == BATCH else lengths[axis]
            known.append(f"{axis} = {size}{source}")
    if not known:
        return text
    return f"{'' if shape is None else f'{shape}, which is '}{text} with {' and '.join(known)}"


def _is_on(dim: str | None, axis: str) -> bool:
    return dim == axis or (axis == BATCH and (dim or "").startswith(BATCH))
