"""The shapes of a plain reference's results, for inputs that do not exist yet.

The reference is run on stand-ins. That could take gigabytes for a size which the suite only asks
about, so where the shapes grow in step with the axes, a few small runs give the rule.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hwabs._schema.axes import Axis
from hwabs._schema.inference import axes_of
from hwabs._schema.inputs import Inputs
from hwabs._schema.reference import run_reference
from hwabs._schema.schema import Schema, Specs, specs_of
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError
from hwabs.protocols import Array
from hwabs.text import cause_text

Shapes = list[tuple[int, ...]]

_MOST_TRIED_ELEMENTS, _LONGEST_TRIED_AXIS = 1 << 21, 4200


class ResultShapes:
    def __init__(self, op: Any, example: Inputs) -> None:
        self._op, self._example = op, example
        self._shapes = self._run(example)
        self._slopes: dict[Axis, Array] | None = None  # how all the results' dimensions grow
        self._tried: dict[object, Shapes] = {}

    def of(self, specs: Sequence[ArraySpec], attributes: Mapping[str, Any]) -> Shapes:
        if (shapes := self._by_rule(tuple(specs), attributes)) is not None:
            return shapes
        key = (*(spec.shape for spec in specs), repr(attributes))
        if key not in self._tried:
            self._tried[key] = self._by_trying(specs, attributes)
        return self._tried[key]

    def fit(self) -> None:
        """Find each axis's slope, and keep them if they foretell a change of all axes at once."""
        example = changed = self._example
        axes = axes_of(Schema.of(self._op, "check"), example)
        try:
            slopes = {axis: self._growth(axis.longer(example, 1)) for axis in axes}
            for number, axis in enumerate(axes):
                changed = axis.longer(changed, 11 + 2 * number)
            actual = self._run(changed)
        except Exception:
            return
        self._slopes = slopes
        if self._by_rule(specs_of(changed.arrays), changed.attrs) != actual:
            self._slopes = None

    def _growth(self, inputs: Inputs) -> Array:
        growth: Array = _flat(self._run(inputs)) - _flat(self._shapes)
        return growth

    def _by_rule(self, specs: Specs, attributes: Mapping[str, Any]) -> Shapes | None:
        """None unless the call is the example with some of its axes resized."""
        expected, example = specs_of(self._example.arrays), self._example
        if self._slopes is None or [s and s.ndim for s in specs] != [
            e and e.ndim for e in expected
        ]:
            return None
        given, changed = Inputs(specs, attributes), example.attrs  # type: ignore[arg-type]
        dims = _flat(self._shapes)
        for axis, slope in self._slopes.items():
            length = axis.length(given)
            dims = dims + slope * (length - axis.length(example))
            expected, changed = axis.specs(expected, length), axis.attributes(changed, length)
        is_resized = [s and s.shape for s in specs] == [e and e.shape for e in expected]
        if not (is_resized and repr(dict(changed)) == repr(dict(attributes))) or (dims < 0).any():
            return None
        ends = np.cumsum([len(shape) for shape in self._shapes])
        return [tuple(map(int, shape)) for shape in np.split(dims, ends[:-1])]

    def _by_trying(self, specs: Sequence[ArraySpec], attributes: Mapping[str, Any]) -> Shapes:
        examples = [np.asarray(array) for array in self._example.arrays]
        for spec, example in zip(specs, examples, strict=True):
            longest = max(_LONGEST_TRIED_AXIS, 4 * max(example.shape, default=0))
            if (
                spec.size > max(_MOST_TRIED_ELEMENTS, 4 * example.size)
                or max(spec.shape, default=0) > longest
            ):
                raise ArgumentError(f"{spec} is too large to try the reference on")
        try:
            arrays = (
                _stand_in(*pair, specs, examples) for pair in zip(specs, examples, strict=True)
            )
            return self._run(Inputs(tuple(arrays), attributes))
        except Exception as error:
            raise ArgumentError(f"the reference raised {cause_text(error)}") from error

    def _run(self, inputs: Inputs) -> Shapes:
        return [result.shape for result in run_reference(self._op, *inputs.arrays, **inputs.attrs)]


def _flat(shapes: Shapes) -> Array:
    return np.array([size for shape in shapes for size in shape], np.int64)


def _stand_in(
    spec: ArraySpec, example: Array, specs: Sequence[ArraySpec], examples: Sequence[Array]
) -> Array:
    """Values that a reference is likely to take: the example's, or the safest of indices."""
    if spec.shape == example.shape and [s.shape for s in specs] == [e.shape for e in examples]:
        return example
    if example.dtype.kind not in "iu":
        return np.resize(example, spec.shape)
    if example.ndim == spec.ndim == 1 and len(example) > 2 and example[0] == 0:
        for other, before in zip(specs, examples, strict=True):
            is_ordered = (np.sort(example) == example).all()
            if (
                is_ordered
                and before is not example
                and before.shape[:1] == (example[-1],)
                and other.ndim
            ):
                return np.linspace(0, other.shape[0], spec.size).astype(spec.dtype)  # offsets
    return np.zeros(spec.shape, spec.dtype)
