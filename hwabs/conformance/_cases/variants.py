"""The hard cases that the suite makes from one plain case of an op."""

from collections.abc import Iterator

from hwabs._schema.inputs import Inputs
from hwabs.conformance._cases.arguments import (
    attribute_variants,
    optional_variants,
    rank_variants,
)
from hwabs.conformance._cases.example import Example, Variant
from hwabs.conformance._cases.integers import integer_variants
from hwabs.conformance._cases.lengths import Sizer
from hwabs.conformance._cases.values import Values
from hwabs.protocols import Target


def variants_of(example: Example, target: Target, *, is_model: bool) -> Iterator[Variant]:
    """The model is the op's chief example. Each of the others gets fewer lengths."""
    if not example.results:
        return  # the op's own case will show what is wrong
    sizer = Sizer(example)
    values = Values(sizer)
    yield from sizer.variants(target) if is_model else sizer.ragged()
    yield from values.variants()
    yield from values.long_variants()
    yield from integer_variants(sizer)
    yield from attribute_variants(values)
    yield from optional_variants(values)
    yield from rank_variants(values)


def form_of(inputs: Inputs) -> object:
    """What two examples share if the same cases would be made from both."""
    arrays = tuple(None if a is None else (a.ndim, a.dtype) for a in inputs.arrays)
    return arrays, repr(sorted(inputs.attrs.items()))
