"""How an error passes through sums, products, maxima and sorts."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hwabs.conformance._bounds.bounded import (
    ARITHMETIC,
    RULES,
    Bounded,
    apply,
    bounded,
    computed,
    exact_index,
    plain,
    rule,
)
from hwabs.conformance._bounds.elementwise import doubt
from hwabs.dtypes import is_inexact

_THREE_TF32 = 28  # the steps' worth that a float32 product loses if it is made of three TF32 ones


def linear(total: Callable[..., Any], *operands: Bounded) -> Bounded:
    """`total` adds up some of its operands' elements for each of its results."""
    value, arithmetic = np.asarray(total(*(x.value for x in operands))), ARITHMETIC.get()
    carried = total(*(x.error for x in operands))
    if is_inexact(value.dtype) and arithmetic.unit:
        sizes = [x.magnitude + x.error for x in operands]
        carried = carried + arithmetic.summed(total(*map(np.sign, sizes))) * total(*sizes)
    return computed(value, carried, 1, is_rounded=any(x.error.any() for x in operands))


def _converted(x: Any, dtype: Any) -> Bounded:
    return bounded(x) if dtype is None else apply("astype", bounded(x), dtype, copy=False)


@rule("sum")
def _sum(x: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Bounded:
    return linear(partial(np.sum, axis=axis, keepdims=keepdims), _converted(x, dtype))


@rule("cumsum")
def _cumsum(x: Any, axis: Any = None, dtype: Any = None) -> Bounded:
    return linear(partial(np.cumsum, axis=axis), _converted(x, dtype))


@rule("add.at")
def _add_at(target: Bounded, key: Any, given: Any) -> None:
    key = exact_index(key)

    def total(start: Any, terms: Any) -> Any:
        sums = start.copy()
        np.add.at(sums, key, terms)
        return sums

    target[...] = linear(total, target, bounded(given))


@rule("bincount")
def _bincount(ids: Any, weights: Any = None, minlength: int = 0) -> Bounded:
    count = partial(np.bincount, bounded(ids).exact(), minlength=minlength)
    return Bounded(count()) if weights is None else linear(count, bounded(weights))


def _count(x: Bounded, axis: Any) -> int:
    return x.size if axis is None else math.prod(x.shape[at] for at in np.atleast_1d(axis))


@rule("mean")
def _mean(x: Bounded, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    x = _converted(x, dtype or (None if is_inexact(x.dtype) else float))
    mean = _sum(x, axis, keepdims=keepdims) / _count(x, axis)
    # A running mean rounds at each term, even one that is zero.
    largest = np.abs(mean.value) * ARITHMETIC.get().unit * _count(x, axis)
    return computed(mean.value, np.fmax(mean.error, largest), is_rounded=not mean.is_statistic)


@rule("var")
def _var(x: Bounded, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    deviations = abs(x - _mean(x, axis, keepdims=True))
    return _sum(deviations * deviations, axis, keepdims=keepdims) / (_count(x, axis) - ddof)


@rule("norm")
def _norm(x: Bounded, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and (x.ndim if axis is None else np.size(axis)) != 1:
        return apply("a matrix norm")
    if ord == np.inf:
        return abs(x).max(axis, keepdims=keepdims)
    return _sum(abs(x) ** (ord or 2), axis, keepdims=keepdims) ** (1 / (ord or 2))


def _product(name: str, x: Bounded, axis: Any = None, **options: Any) -> Bounded:
    product, arithmetic = partial(getattr(np, name), axis=axis, **options), ARITHMETIC.get()
    value, size = product(x.value), x.magnitude
    if not is_inexact(x.dtype):
        return Bounded(product(x.exact()))
    carried = product(size + x.error) * (1 + arithmetic.summed(_count(x, axis))) - product(size)
    # A partial product may underflow, before the factors that would have raised it again.
    return computed(value, carried + arithmetic.underflow * product(np.maximum(size, 1)), 1)


def bilinear(product: Callable[[Any, Any], Any], a: Any, b: Any) -> Bounded:
    """`product` sums products of an element of each array. Terms that are 0 add no error."""
    x, y, arithmetic = bounded(a), bounded(b), ARITHMETIC.get()
    value = np.asarray(product(x.value, y.value))
    left, right, carried = x.magnitude, y.magnitude, np.zeros(())
    if y.error.any():
        carried = carried + product(left, y.error)
        right = right + y.error
    if x.error.any():
        carried = carried + product(x.error, right)
        left = left + x.error
    if is_inexact(value.dtype) and arithmetic.unit:
        terms = product(np.sign(left), np.sign(right)) * (2 if value.dtype.kind == "c" else 1)
        relative = arithmetic.summed(terms) + _THREE_TF32 * arithmetic.unit + arithmetic.operands
        size = product(left, right)
        carried = carried + relative * size + terms * arithmetic.underflow
        carried = np.where(size > arithmetic.largest, np.inf, carried)
    if arithmetic.half:
        # A kernel that regroups a chain of products, as attention's backward does, rounds other
        # partial results than the reference has. Those are as large as a random sum of the terms.
        carried = carried + arithmetic.rounded(np.sqrt(product(left * left, right * right)))
        carried = np.where(np.abs(value) > arithmetic.largest, np.inf, carried)
    return computed(value, carried, 1)


@rule("einsum")
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    """Two operands at a time, from the left."""
    if len(operands) == 1:
        return linear(partial(np.einsum, subscripts), operands[0])
    if len(operands) == 2:
        is_large = max(np.size(plain(x)) for x in operands) > 1024
        return bilinear(partial(np.einsum, subscripts, optimize=is_large), *operands)
    inputs, output = subscripts.replace(" ", "").split("->")
    first, second, *rest = inputs.split(",")
    needed = [
        c for c in dict.fromkeys(first + second) if c.isalpha() and c in output + "".join(rest)
    ]
    kept = "..." * ("..." in first + second) + "".join(needed)
    pair = _einsum(f"{first},{second}->{kept}", *operands[:2])
    return _einsum(f"{','.join([kept, *rest])}->{output}", pair, *operands[2:])


def monotonic(function: Any, x: Bounded, *args: Any, **kwargs: Any) -> Bounded:
    """A function that picks values by their order, such as a maximum or a sort."""
    value, carried = function(x.value, *args, **kwargs), 0.0
    if x.error.any():
        above, below = (function(x.value + s * x.error, *args, **kwargs) for s in (1, -1))
        carried = np.fmax(above - value, value - below)
    return computed(value, carried)


def _arg_extreme(sign: int, x: Bounded, axis: Any = None, keepdims: bool = False) -> Bounded:
    """Among equal inputs the first wins. Among computed values, any that is close enough may."""
    value = (np.argmax if sign > 0 else np.argmin)(x.value, axis, keepdims=keepdims)
    signed, margin = sign * x.value.astype(float), doubt(x)
    rivals = signed + margin >= np.max(signed - margin, axis, keepdims=True)
    count = partial(np.count_nonzero, axis=axis, keepdims=keepdims)
    is_doubtful = (count(rivals) > 1) & (count(rivals & (margin > 0)) > 0)
    return Bounded(value, np.where(is_doubtful, np.inf, 0.0))


@rule("argsort")
def _argsort(x: Bounded, axis: int = -1, **options: Any) -> Bounded:
    """Libraries differ in how they order ties, so a tie's places are free."""
    order = np.argsort(x.value, axis, **options)
    values, margin = (
        np.moveaxis(np.take_along_axis(array, order, axis), axis, -1)
        for array in (x.value, doubt(x))
    )
    if margin.any():
        highest = np.maximum.accumulate(values + margin, -1)
        lowest = np.minimum.accumulate((values - margin)[..., ::-1], -1)[..., ::-1]
    else:
        highest = lowest = values
    touches, error = highest[..., :-1] >= lowest[..., 1:], np.zeros(values.shape)
    error[..., 1:][touches] = error[..., :-1][touches] = np.inf
    return Bounded(order, np.moveaxis(error, -1, axis))


def _logical(function: Any, x: Bounded, *args: Any, **kwargs: Any) -> Bounded:
    mask = apply("astype", x, bool)
    is_doubtful = np.any(mask.error, *args, **kwargs)
    return computed(function(mask.value, *args, **kwargs), is_doubtful)


def _with_options(function: Any, a: Any, b: Any, *args: Any, **kwargs: Any) -> Bounded:
    return bilinear(lambda x, y: function(x, y, *args, **kwargs), a, b)


for _name in ("matmul", "dot", "inner", "outer", "tensordot", "kron", "convolve", "correlate"):
    RULES[_name] = partial(_with_options, getattr(np, _name))
for _name in ("max", "amax", "min", "amin", "sort", "median"):
    RULES[_name] = partial(monotonic, getattr(np, _name))
RULES.update(
    {
        "add.reduce": lambda x, axis=0, **options: _sum(x, axis, **options),
        "add.reduceat": lambda x, starts, axis=0: linear(
            lambda terms: np.add.reduceat(terms, np.asarray(starts), axis), x
        ),
        "maximum.accumulate": partial(monotonic, np.maximum.accumulate),
        "minimum.accumulate": partial(monotonic, np.minimum.accumulate),
    },
    trace=lambda x, *args, **options: linear(lambda terms: np.trace(terms, *args, **options), x),
    std=lambda x, *args, **options: np.sqrt(_var(x, *args, **options)),
    prod=partial(_product, "prod"),
    cumprod=partial(_product, "cumprod"),
    argmax=partial(_arg_extreme, 1),
    argmin=partial(_arg_extreme, -1),
    any=partial(_logical, np.any),
    all=partial(_logical, np.all),
    count_nonzero=lambda x, axis=None, keepdims=False: _sum(x != 0, axis, keepdims=keepdims),
)
