"""A plain case of an op, and what it suggests about the op's domain."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from hwabs._schema.axes import Axis
from hwabs._schema.inputs import Inputs, agree, results_of
from hwabs._schema.reference import widened
from hwabs._schema.schema import Schema
from hwabs.conformance._cases.domains import Domain
from hwabs.conformance._cases.relations import Relation, relation_of
from hwabs.conformance._cases.resizing import Lengths, Resizer, resize
from hwabs.dtypes import finfo, is_float, is_inexact
from hwabs.protocols import Array

# What a backward op is given of the forward one, when it is no simple statistic of an input.
_SAVED = ("o", "out", "out_", "output", "lse", "logsumexp")


class Example:
    def __init__(self, schema: Schema, inputs: Inputs) -> None:
        self.schema, self.inputs = schema, inputs
        self.arrays = {at: a for at, a in enumerate(inputs.arrays) if a is not None}
        self.attributes: Mapping[str, Any] = {**schema.defaults, **inputs.attrs}
        self.results = results_of(schema, inputs) or ()
        self.axes = Resizer(schema, inputs).axes
        self.indices = {at: axis for axis in self.axes.values() for at in axis.indices}
        self.notes: list[str] = []
        self._relations = self._find_relations()
        self.domains = self._find_domains()
        self._distinct = [at for at in self.indices if self._must_be_distinct(at)]

    def resized(self, lengths: Lengths, rng: Generator) -> Inputs:
        """The example in other lengths, with new values wherever its own have no structure."""
        inputs = resize(self.inputs, lengths, rng)
        drawn = {
            at: domain.draw(np.shape(array), rng).astype(domain.dtype)
            for at, domain in self.domains.items()
            if (array := inputs.arrays[at]) is not None
        }
        for at in self._distinct:
            ids: Any = inputs.arrays[at]
            order = rng.permutation(self.indices[at].length(inputs))
            drawn[at] = np.resize(order, ids.shape).astype(ids.dtype)
        for at, before in self.arrays.items():
            if at not in drawn and before.ndim and (after := inputs.arrays[at]) is not None:
                drawn[at] = _with_no_hidden_row(before, after)
        return self.consistent(inputs.replacing(drawn))

    def consistent(self, inputs: Inputs) -> Inputs:
        """The inputs, with each array that follows from another worked out again."""
        for at, (source, formula) in self._relations.items():
            array, origin = inputs.arrays[at], inputs.arrays[source]
            if array is not None and origin is not None and origin.size:
                with np.errstate(all="ignore"):
                    found = formula(widened(origin))
                    if found.size == array.size:
                        inputs = inputs.replacing(
                            {at: found.reshape(array.shape).astype(array.dtype)}
                        )
        return inputs

    def is_fair(self, inputs: Inputs) -> bool:
        """Whether the op takes the inputs, and its results are as well defined as the example's."""
        for at in self._distinct:
            if (ids := inputs.arrays[at]) is not None and len(np.unique(ids)) < ids.size:
                return False
        if (results := results_of(self.schema, inputs)) is None:
            return False
        outputs = inputs.call(self.schema).outputs
        usual = self.results if len(self.results) == len(results) else results
        return all(map(_is_defined, results, usual, (spec.dtype for spec in outputs)))

    @cached_property
    def saved(self) -> list[int]:
        """The arrays that seem to follow from the others in a way that cannot be redone."""
        floats = [at for at, array in self.arrays.items() if is_float(array.dtype)]
        unexplained = [at for at in floats[1:] if at not in self._relations]
        if len(floats) < 3:
            return []
        return [
            at
            for at in unexplained
            if (len(floats) > 4 and self.schema.arrays[at] in _SAVED)
            # The reference works it out again, where a kernel may use it.
            or (at < self.schema.required and self._is_unused(at))
        ]

    def _is_unused(self, position: int) -> bool:
        array = self.arrays[position]
        other = default_rng(0).uniform(0.5, 9, array.shape).astype(array.dtype)
        return agree(
            results_of(self.schema, self.inputs.replacing({position: other})), self.results
        )

    def _find_relations(self) -> dict[int, Relation]:
        floats = {at: widened(a) for at, a in self.arrays.items() if is_float(a.dtype)}
        floats = {at: a for at, a in floats.items() if a.size and np.isfinite(a).all()}
        eps = self.attributes.get("eps")
        found = {at: relation_of(at, floats, eps if type(eps) is float else None) for at in floats}
        return {at: relation for at, relation in found.items() if relation}

    def _find_domains(self) -> dict[int, Domain]:
        """Those of the arrays whose values may be changed."""
        if self.saved:
            name = self.schema.arrays[self.saved[0]]
            self.notes.append(f"Values are not varied, as {name} seems to follow from the others.")
            return {}
        positions = {at for axis in self.axes.values() for at in (*axis.indices, *axis.offsets)}
        positions |= {at for at, relation in self._relations.items() if relation.source != at}
        domains = {}
        for at, array in self.arrays.items():
            if at not in positions and (domain := Domain.of(self.schema.arrays[at], array)):
                domains[at] = domain
            elif at not in positions and is_inexact(array.dtype):
                name = self.schema.arrays[at]
                self.notes.append(f"{name} keeps the example's values, which have a structure.")
        return domains

    def _must_be_distinct(self, position: int) -> bool:
        """Whether these are indices to write to, where a repeated one has no defined result."""
        ids = self.arrays.get(position)
        own = [a for a in self.axes.values() if any(p.position == position for p in a.places)]
        if ids is None or not own or len(np.unique(ids)) < ids.size:
            return False
        repeated = self.inputs.replacing({position: np.full_like(ids, ids.max())})
        first, last = (
            results_of(self.schema, own[0].take(repeated, np.array(order)))
            for order in ([0, own[0].length(repeated) - 1], [own[0].length(repeated) - 1, 0])
        )
        is_a_gather = not first or [r.shape for r in first] != [r.shape for r in self.results]
        return not is_a_gather and not agree(first, last)

    def can_resize(self, axis: Axis) -> bool:
        """Slices of saved arrays agree with the others only along an axis that all of them have."""
        return not self.saved or {p.position for p in axis.places} >= self.arrays.keys()


class Variant(NamedTuple):
    """A case that is made from an example. It is listed only if it `suits` the op."""

    name: str
    level: str
    build: Callable[[Generator], Inputs | None]
    suits: Callable[[Example, Inputs], bool] = Example.is_fair
    conjectured: bool = False
    is_sure: bool = False  # others like it suit the op, so it need not be tried before it runs


def _with_no_hidden_row(before: Array, after: Array) -> Array:
    """A resized mask that hides no whole row, unless the example's mask did."""
    if not (before.size and after.size and (before.dtype == bool or is_float(before.dtype))):
        return after
    # A bool mask may hide with either value, and most likely does with the rarer.
    is_true_shown = before.dtype == bool and 2 * np.count_nonzero(before) >= before.size
    pair: Any = (not is_true_shown, is_true_shown) if before.dtype == bool else (-np.inf, 0)
    hidden, shown = pair
    if (before == hidden).all(-1).any():
        hidden, shown = shown, hidden
        if before.dtype != bool or (before == hidden).all(-1).any():
            return after
    mended = after.copy()
    mended[..., 0] = np.where((after == hidden).all(-1), shown, after[..., 0])
    return mended


def _is_defined(result: Array, usual: Array, dtype: np.dtype[Any]) -> bool:
    """A new NaN or infinity may be 0 / 0 or the reference's overflow, where kernels differ."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        fits = (result >= limits.min) & (result <= limits.max)
        return bool(fits.all())
    if not is_inexact(dtype):
        return True
    result, usual = widened(result), widened(usual)
    # Saturation is part of what a float8 kernel does.
    largest = np.inf if dtype.itemsize == 1 else float(finfo(dtype).max) / 2
    return all(
        test(usual).any() or not test(result).any()
        for test in (np.isnan, np.isinf, lambda values: np.abs(values) > largest)
    )
