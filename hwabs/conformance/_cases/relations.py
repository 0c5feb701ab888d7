"""Arrays of an example that follow from another, or whose rows are normalised."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from hwabs.protocols import Array

Formula = Callable[[Array], Array]

_TOLERANCE = 0.02  # an example may have been rounded to bfloat16


class Relation(NamedTuple):
    """An array is `formula` of the one at `source`, which may be the array itself."""

    source: int
    formula: Formula


def relation_of(position: int, floats: Mapping[int, Array], eps: float | None) -> Relation | None:
    """The relation that fits the array best, if any does. The arrays are in float64."""
    array, best, least = floats[position], None, _TOLERANCE
    if array.size < 2 or np.ptp(array) == 0:
        return None
    for source, other in floats.items():
        for formula in _NORMALISED if source == position else _formulas(other, array, eps):
            with np.errstate(all="ignore"):
                found = formula(other)
            if found.size != array.size:
                continue
            # A formula of the array itself would also fit one whose rows vary little.
            spread = np.abs(array).max() if source != position else min(np.ptp(array), 1)
            misfit = np.abs(found.reshape(array.shape) - array).max() / spread
            if misfit < least and (source != position or array.size > array.shape[-1] > 1):
                best, least = Relation(source, formula), misfit
    return best


def _logsumexp(x: Array, axis: int | tuple[int, ...] = -1) -> Array:
    largest = x.max(axis, keepdims=True)
    total: Array = largest + np.log(np.exp(x - largest).sum(axis, keepdims=True))
    return total


_NORMALISED: list[Formula] = [
    lambda x: np.abs(x) / np.abs(x).sum(-1, keepdims=True),
    lambda x: x - _logsumexp(x),
    lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
]
_ACTIVATIONS: list[Formula] = [
    lambda x: np.exp(x - _logsumexp(x)),
    lambda x: x - _logsumexp(x),
    lambda x: 1 / (1 + np.exp(-x)),
    lambda x: np.maximum(x, 0),
    np.tanh,
    np.exp,
]


def _formulas(source: Array, array: Array, eps: float | None) -> Iterator[Formula]:
    if source.shape == array.shape and source.ndim:
        yield from _ACTIVATIONS
    every = range(source.ndim)
    others = [tuple(at for at in every if at != kept) for kept in every]
    for axis in dict.fromkeys([(source.ndim - 1,), *others]) if source.size > array.size else ():
        if np.prod([n for at, n in enumerate(source.shape) if at not in axis]) == array.size:
            yield from _statistics(axis, eps)


def _statistics(axis: tuple[int, ...], eps: float | None) -> Iterator[Formula]:
    statistics: list[Callable[..., Array]] = [np.mean, np.sum, np.max, np.var, np.std, _logsumexp]
    for statistic in statistics:
        yield partial(statistic, axis=axis)
    yield lambda x: np.abs(x).max(axis)
    for added in (1e-5, 1e-6, 1e-8, 1e-12) if eps is None else (eps,):
        yield partial(lambda x, eps: (x.var(axis) + eps) ** -0.5, eps=added)
        yield partial(lambda x, eps: ((x * x).mean(axis) + eps) ** -0.5, eps=added)
