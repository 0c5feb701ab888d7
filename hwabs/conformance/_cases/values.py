"""An example with hard values: shifted, tiny, huge, tied, masked and the like."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hwabs._schema.inputs import Inputs, results_of
from hwabs._schema.precision import Precision
from hwabs._schema.reference import widened
from hwabs.conformance._cases.domains import Sign
from hwabs.conformance._cases.example import Example, Variant
from hwabs.conformance._cases.lengths import Sizer
from hwabs.conformance._cases.resizing import Lengths
from hwabs.dtypes import is_float, is_inexact
from hwabs.protocols import Array


class Draw(NamedTuple):
    """What a kind of values is made from."""

    x: Array  # like the example's values
    rng: Generator
    rounding: float  # the relative error of storing a value
    turn: int  # how many arrays before this one get the same kind
    is_last: bool  # of those arrays
    place: Any  # for each element, its index along the long axis, or else along the last

    @property
    def length(self) -> int:
        return int(np.size(self.place))

    @property
    def far(self) -> float:
        """A shift that swamps a one-pass variance, and beside which values still differ."""
        return 1e8 if self.rounding < 1e-10 else min(0.25 / self.rounding, 3000)


Kind = Callable[[Draw], Any]

_ANY_LENGTH: dict[str, tuple[str, Kind]] = {
    "shifted": ("quick", lambda d: d.x + d.far),
    "shifted-100": ("standard", lambda d: d.x + 100),
    # These two make the products of the first two arrays, such as attention's scores, far from 0.
    "shifted-together": ("standard", lambda d: d.x + 12 * (d.turn < 2)),
    "shifted-apart": ("standard", lambda d: d.x + 64 * (-1) ** d.turn * (d.turn < 2)),
    "all-negative": ("quick", lambda d: -abs(d.x) - 1),
    "far-negative": ("quick", lambda d: d.x - 200),
    "very-negative": ("standard", lambda d: d.x * 64 - 30_000),
    "positive": ("standard", lambda d: abs(d.x) + 0.5),
    "tiny": ("quick", lambda d: d.x * 1e-3),
    "very-tiny": ("standard", lambda d: d.x * 1e-7),
    "large": ("standard", lambda d: d.x * 5),
    "very-large": ("quick", lambda d: d.x * 40),
    "huge": ("quick", lambda d: d.x * 400),
    "very-huge": ("standard", lambda d: d.x * 1e5),
    "mixed-sizes": ("standard", lambda d: d.x * 10 ** d.rng.uniform(-3, 2, d.x.shape)),
    "unequal-rows": ("standard", lambda d: d.x * 10 ** d.rng.uniform(-3, 2, _one_per_row(d.x))),
    "tied": ("quick", lambda d: np.round(d.x * 2) / 2),
    "constant": ("standard", lambda d: np.full(d.x.shape, 0.7)),
    "zeros": ("standard", lambda d: 0 * d.x),
    "zero-rows": ("standard", lambda d: d.x * d.rng.integers(2, size=_one_per_row(d.x))),
}
_EACH_ARRAY = ("shifted", "far-negative", "tiny", "very-large", "huge", "zeros")

# A worst-case bound on a long sum is tight only on data such as these.
_LONG: dict[str, tuple[int, Kind]] = {
    "all-positive": (4099, lambda d: 1 + abs(d.x) / 8),
    "constant": (4099, lambda d: np.full(d.x.shape, 0.7)),
    "stalling": (1030, lambda d: _stalling(d, 0.9) if d.turn == 0 else 1.0),
    "stalling-blocks": (4099, lambda d: _stalling(d, 1 / 40) if d.is_last else 1.0),
    "sparse": (1024, lambda d: d.x * np.isin(d.place, (0, d.length // 2, d.length - 1))),
    "heavy-tail": (4099, lambda d: d.x * np.where(d.place == d.length - 1, 8, 1 / 64)),
    "climbing": (
        128,
        lambda d: (abs(d.x) + 4) * (1 - 2 * (d.turn == 0) * (2 * d.place >= d.length)),
    ),
    "rising": (300, lambda d: abs(d.x) / 4 + d.place / 64),
    "falling": (300, lambda d: abs(d.x) / 4 + (d.length - d.place) / 2),
    "late-peak": (1100, lambda d: d.x + 120 * (d.turn == 0) * (d.place == d.length - 40)),
    "negative-tail": (67, lambda d: (-1) ** (d.turn == 0) * (abs(d.x) + 3)),
}


def _stalling(draw: Draw, share: float) -> Array:
    """One large term, and then terms that a 16-bit total rounds away, alone or in blocks."""
    return np.where(draw.place == 0, 64.0, 64 * share * max(draw.rounding, 2.0**-11))


def _one_per_row(x: Array) -> tuple[int, ...]:
    return (*x.shape[:-1], 1)[: x.ndim]


class Values:
    def __init__(self, sizer: Sizer) -> None:
        self.sizer, self.example = sizer, sizer.example
        self.names, self.lengths = self.example.schema.arrays, sizer.fitted()
        self.floats = [at for at, d in self.example.domains.items() if is_inexact(d.dtype)]

    def of_all_arrays(self) -> Iterator[Variant]:
        for name, (level, kind) in _ANY_LENGTH.items() if self.floats else ():
            yield Variant(name, level, partial(self.made, kind, self.floats, self.lengths))

    def variants(self) -> Iterator[Variant]:
        yield from self.of_all_arrays()
        for at in self.floats[:4] if len(self.floats) > 1 else ():
            for name in _EACH_ARRAY:
                build = partial(self.made, _ANY_LENGTH[name][1], [at], self.lengths)
                yield Variant(f"{self.names[at]}-{name}", "standard", build)
        for at in self.floats[:4]:
            if self.example.domains[at].sign is Sign.ANY and is_float(
                self.example.arrays[at].dtype
            ):
                yield from self._special(at)

    def long_variants(self) -> Iterator[Variant]:
        for axis_name, axis in self.sizer.axes.items():
            dimensions = {p.position: p.dimension for p in axis.places if p.position in self.floats}
            for name, (length, kind) in _LONG.items() if dimensions else ():
                lengths = self.sizer.fitted(axis, length)
                if self.sizer.cost(lengths) <= 1 << 17:
                    build = partial(self.made, kind, list(dimensions), lengths, along=dimensions)
                    yield Variant(f"{axis_name}-{length}-{name}", "standard", build)

    def made(
        self,
        kind: Kind,
        positions: Sequence[int],
        lengths: Lengths,
        rng: Generator,
        along: dict[int, int] | None = None,
    ) -> Inputs | None:
        """None if no array's domain has room for such values."""
        inputs, changed = self.example.resized(lengths, rng), {}
        for turn, at in enumerate(positions):
            domain, shape = self.example.domains[at], np.shape(inputs.arrays[at])  # type: ignore[arg-type]
            rounding, is_last = Precision.of(domain.dtype).rounding, at == positions[-1]
            dimension = (along or {}).get(at, -1)
            place = np.indices(shape, sparse=True)[dimension] if shape else 0
            draw = Draw(domain.draw(shape, rng), rng, rounding, turn, is_last, place)
            if (values := domain.confined(np.broadcast_to(kind(draw), shape))) is not None:
                changed[at] = values
        return self.example.consistent(inputs.replacing(changed)) if changed else None

    def _special(self, at: int) -> Iterator[Variant]:
        name, suits = self.names[at], partial(_ignores_masked, at)
        yield Variant(f"{name}-masked", "quick", partial(self._masked, at, self.lengths), suits)
        last = (at, self.example.arrays[at].ndim - 1)
        for axis in self.sizer.axes.values():
            if any(place[:2] == last for place in axis.places):
                build = partial(self._masked, at, self.sizer.fitted(axis, 1100))
                yield Variant(f"{name}-first-blocks-masked", "standard", build, suits)
        if at == self.floats[0]:
            yield Variant(f"{name}-nan", "standard", partial(self._nan, at), partial(_spreads, at))

    def _masked(self, at: int, lengths: Lengths, rng: Generator) -> Inputs | None:
        """-inf at random, and in most of a long row's start. A row's last element stays."""
        if self.sizer.cost(lengths) > 1 << 17 or not self.example.arrays[at].ndim:
            return None
        inputs = self.example.resized(lengths, rng)
        array: Any = np.array(inputs.arrays[at])
        hidden = rng.random(array.shape) < 0.2
        hidden[..., :1030] |= array.shape[-1] > 1030
        hidden[..., -1] = False
        array[hidden] = -np.inf
        return self.example.consistent(inputs.replacing({at: array}))

    def _nan(self, at: int, rng: Generator) -> Inputs:
        inputs = self.example.resized(self.lengths, rng)
        array: Any = np.array(inputs.arrays[at])
        array.flat[0] = np.nan
        return self.example.consistent(inputs.replacing({at: array}))


def _instead(example: Example, inputs: Inputs, at: int, value: float) -> tuple[Array, ...]:
    """The results with a number in place of each NaN or infinity of one array."""
    array: Any = np.array(inputs.arrays[at])
    array[~np.isfinite(array)] = value
    changed = example.consistent(inputs.replacing({at: array}))
    return tuple(map(widened, results_of(example.schema, changed) or ()))


def _ignores_masked(at: int, example: Example, inputs: Inputs) -> bool:
    """Whether -inf only hides elements, as in a softmax or a maximum, rather than spreading."""
    results = tuple(map(widened, results_of(example.schema, inputs) or ()))
    visible = _instead(example, inputs, at, 5.0)
    if not (results and visible) or any(np.isnan(result).any() for result in results):
        return False
    pairs = zip(results, visible, strict=True)
    return any((np.isfinite(masked) & (masked != seen)).any() for masked, seen in pairs)


def _spreads(at: int, example: Example, inputs: Inputs) -> bool:
    """Whether a NaN reaches just the results that depend on its element, as it must in any kernel.

    An elementwise op must depend on it at either sign, since a relu may be written to drop NaN.
    """
    results = tuple(map(widened, results_of(example.schema, inputs) or ()))
    low, lower, high, higher = (_instead(example, inputs, at, v) for v in (-3.5, -4.5, 3.5, 4.5))
    if not (results and low and lower and high and higher):
        return False
    for result, *others in zip(results, low, lower, high, higher, strict=True):
        below, above = others[0] != others[1], others[2] != others[3]
        is_elementwise = result.size >= np.size(inputs.arrays[at])  # type: ignore[arg-type]
        depends = below & above if is_elementwise else below | above
        if not np.array_equal(np.isnan(result), depends) or ((below | above) & ~depends).any():
            return False
    return True
