"""Functions that only move values. Each value's error moves with it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hwabs.conformance._bounds.bounded import RULES, Bounded, apply, bounded, plain, rule, settled

_MOVES = (
    "reshape ravel transpose matrix_transpose swapaxes moveaxis squeeze expand_dims broadcast_to "
    "copy flip roll repeat tile tril triu diag diagonal take delete atleast_1d atleast_2d "
    "split array_split"
)


def move(function: Any, given: Any, *args: Any, **kwargs: Any) -> Any:
    x, args = bounded(given), tuple(map(settled, args))
    value, error = (function(array, *args, **kwargs) for array in (x.value, x.error))
    if isinstance(value, list):
        return list(map(Bounded, value, error))
    return Bounded(value, error, is_statistic=x.is_statistic)


def _join(function: Any, parts: Any, *args: Any, **kwargs: Any) -> Bounded:
    errors = [bounded(part).error for part in parts]
    return Bounded(*(function(a, *args, **kwargs) for a in ([plain(p) for p in parts], errors)))


def _like(function: Any, x: Bounded, *args: Any, **kwargs: Any) -> Bounded:
    return bounded(function(x.value, *map(settled, args), **kwargs))


@rule("take_along_axis")
def _take_along_axis(given: Any, indices: Any, axis: int = -1) -> Bounded:
    taken: Bounded = move(np.take_along_axis, given, plain(indices), axis)
    return Bounded(taken.value, np.where(bounded(indices).error > 0, np.inf, taken.error))


@rule("put_along_axis")
def _put_along_axis(x: Bounded, indices: Any, given: Any, axis: int) -> None:
    np.put_along_axis(x.value, settled(indices), plain(given), axis)
    np.put_along_axis(x.error, settled(indices), bounded(given).error, axis)


@rule("pad")
def _pad(x: Bounded, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        return apply(f"padding by {mode}")
    return Bounded(np.pad(x.value, pad_width, mode, **options), np.pad(x.error, pad_width, mode))  # type: ignore[call-overload]


@rule("diff")
def _diff(x: Bounded, *, axis: int = -1) -> Any:
    last = apply("moveaxis", x, axis, -1)
    return apply("moveaxis", last[..., 1:] - last[..., :-1], -1, axis)


for _name in _MOVES.split():
    RULES[_name] = partial(move, getattr(np, _name))
for _name in ("concatenate", "stack", "hstack", "vstack"):
    RULES[_name] = partial(_join, getattr(np, _name))
for _name in ("zeros_like", "ones_like", "full_like"):
    RULES[_name] = partial(_like, getattr(np, _name))
RULES.update(
    empty_like=RULES["zeros_like"],
    flatten=partial(move, np.ndarray.flatten),
    sliding_window_view=partial(move, sliding_window_view),
    shape=lambda x: x.shape,
    ndim=lambda x: x.ndim,
    nonzero=lambda x: np.nonzero(x.exact()),
    tolist=lambda x: x.exact().tolist(),
    item=lambda x: x.exact().item(),
)
