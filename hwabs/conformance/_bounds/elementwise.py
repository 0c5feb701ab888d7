"""How an error passes through the functions that work on each element alone."""

import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from hwabs.conformance._bounds.bounded import (
    ARITHMETIC,
    RULES,
    Bounded,
    apply,
    bounded,
    computed,
    magnitude,
    plain,
    rule,
)
from hwabs.dtypes import finfo, is_inexact
from hwabs.protocols import Array

# A kernel may regroup a formula, as in `x * r - mean * r` or `exp2(x * log2(e))`. That costs a few
# roundings of the operands, however small the result is.
_REGROUPING = 4
_FUNCTION = 10  # 4 ulp, and a reciprocal
_SCORES = 8  # the 16-bit roundings of 1 that an exponent may carry, beyond two of its own


def _loosened(x: Bounded) -> Any:
    unit = ARITHMETIC.get().unit
    return x.error + _REGROUPING * unit * x.magnitude if unit and is_inexact(x.dtype) else x.error


def doubt(x: Bounded) -> Array:
    """The error to assume at a jump. Each of two sources of error is carried without the other."""
    return 2 * x.error


def _sum(function: np.ufunc, a: Any, b: Any) -> Bounded:
    value = function(plain(a), plain(b))
    return computed(value, _loosened(bounded(a)) + _loosened(bounded(b)), 1)


def _is_scaled_statistic(a: Any, b: Any) -> bool:
    return isinstance(a, Bounded) and a.is_statistic and np.ndim(plain(b)) == 0


@rule("multiply")
def _multiply(a: Any, b: Any) -> Bounded:
    value, x, y = np.multiply(plain(a), plain(b)), bounded(a), bounded(b)
    carried = x.error * (y.magnitude + y.error) + x.magnitude * y.error
    carried = carried + ARITHMETIC.get().operands * magnitude(np.asarray(value))
    is_statistic = _is_scaled_statistic(a, b) or _is_scaled_statistic(b, a)
    return computed(value, carried, _REGROUPING, is_rounded=not is_statistic)


@rule("divide")
def _divide(a: Any, b: Any) -> Bounded:
    value, x, y = np.asarray(np.divide(plain(a), plain(b))), bounded(a), bounded(b)
    size, divisor = magnitude(value), np.abs(y.value)
    carried = (x.error + size * y.error) / np.maximum(divisor - y.error, 0)
    # The divisor may overflow, or its reciprocal be flushed to zero.
    largest = 1 / half.smallest_normal if (half := ARITHMETIC.get().half) else np.inf
    is_lost = (divisor * ARITHMETIC.get().underflow > 1) | ((divisor > 2 * largest) & (size < 0.01))
    carried = np.where(is_lost, carried + size, carried)
    carried = carried + np.isinf(divisor) * x.magnitude * ARITHMETIC.get().underflow
    return computed(value, carried, _REGROUPING, is_rounded=not _is_scaled_statistic(a, b))


def moved(function: Callable[[Any], Any], x: Array, error: Any, lowest: float = -np.inf) -> Any:
    """How far a function that is monotonic near `x` moves when `x` does."""
    value, below = function(x), x - error
    if lowest > -np.inf and x.dtype.kind != "c":
        below = np.maximum(below, lowest)
    change = np.fmax(np.abs(function(x + error) - value), np.abs(function(below) - value))
    return np.where(error > 0, change, 0.0)


def smooth(function: Any, given: Any, lowest: float = -np.inf, absolute: float = 0) -> Bounded:
    """`absolute` admits a formula that takes the result from a sum with 1."""
    x, arithmetic = bounded(given), ARITHMETIC.get()
    carried = moved(function, x.value, _loosened(x), lowest)
    floor = absolute * (_FUNCTION * arithmetic.unit)
    return computed(function(x.value), carried + floor, _FUNCTION)


def _exponential(function: Any, given: Any) -> Bounded:
    """Scores may not be rounded to 16 bits, though their distance from the maximum may."""
    x = bounded(given)
    if half := ARITHMETIC.get().half:
        x = Bounded(x.value, np.minimum(x.error, half.rounding * (2 * x.magnitude + _SCORES)))
    return smooth(function, x)


def _wave(function: Any, given: Any) -> Bounded:
    x = bounded(given)
    return computed(function(x.value), np.minimum(_loosened(x), 2.0), _FUNCTION)


@rule("power float_power")
def _power(a: Any, b: Any) -> Bounded:
    x, y = bounded(a), bounded(b)
    if y.ndim == 0 and y.value == 2:
        return _multiply(x, x)
    value, error = np.asarray(np.power(plain(a), plain(b))), _loosened(x)
    carried = moved(lambda base: np.power(base, y.value), x.value, error)
    reaches_zero = (error >= x.magnitude) & (error > 0)
    carried = np.where(reaches_zero, np.where(y.value < 0, np.inf, carried + abs(value)), carried)
    # As exp(y log x).
    exponent = _loosened(y) * magnitude(np.log(x.magnitude))
    return computed(value, carried + magnitude(value) * np.expm1(exponent), _FUNCTION)


@rule("logaddexp")
def _logaddexp(a: Any, b: Any) -> Bounded:
    value, x, y = np.logaddexp(plain(a), plain(b)), bounded(a), bounded(b)
    carried = moved(lambda v: np.logaddexp(v, y.value), x.value, _loosened(x))
    carried = carried + moved(lambda v: np.logaddexp(x.value, v), y.value, _loosened(y))
    return computed(value, carried + _FUNCTION * ARITHMETIC.get().unit, _FUNCTION)


def _special(name: str, *args: Any, **options: Any) -> Bounded:
    """One of SciPy's functions, which only a reference that has imported SciPy can reach."""
    return smooth(getattr(sys.modules["scipy.special"], name), *args, **options)


def _choice(function: np.ufunc, a: Any, b: Any) -> Bounded:
    """The larger or the smaller."""
    value, x, y = function(plain(a), plain(b)), bounded(a), bounded(b)
    ends = (function(x.value + sign * x.error, y.value + sign * y.error) for sign in (1, -1))
    carried = reduce(np.fmax, (np.abs(end - value) for end in ends))
    return computed(value, np.where(x.error + y.error > 0, carried, 0.0))


@rule("clip")
def _clip(x: Any, min: Any = None, max: Any = None, a_min: Any = None, a_max: Any = None) -> Any:
    for function, limits in ((np.maximum, (min, a_min)), (np.minimum, (max, a_max))):
        for limit in limits:
            x = x if limit is None else _choice(function, x, limit)
    return x


def _comparison(function: np.ufunc, a: Any, b: Any) -> Bounded:
    x, y = bounded(a), bounded(b)
    margin = doubt(x) + doubt(y)
    is_close = (margin > 0) & (np.abs(x.value * 1.0 - y.value) <= margin)
    return computed(function(plain(a), plain(b)), is_close)


@rule("where")
def _where(condition: Any, a: Any, b: Any) -> Bounded:
    chosen, x, y = bounded(condition), bounded(a), bounded(b)
    carried = np.where(chosen.value, x.error, y.error)
    if chosen.error.any():
        either = np.abs(x.value * 1.0 - y.value) + np.maximum(x.error, y.error)
        carried = np.where(chosen.error > 0, either, carried)
    return computed(np.where(chosen.value, plain(a), plain(b)), carried)


def _stepped(function: Any, given: Any) -> Bounded:
    x = bounded(given)
    return computed(function(x.value), moved(function, x.value, doubt(x)) if x.error.any() else 0)


def _discrete(function: Any, *operands: Any) -> Bounded:
    """A function of integers or masks. Where an operand is in doubt, so is the result."""
    value, given = np.asarray(function(*map(plain, operands))), list(map(bounded, operands))
    is_doubtful = reduce(np.logical_or, (x.error > 0 for x in given))
    spread = 1.0 if value.dtype == bool else np.inf
    return computed(value, np.where(is_doubtful, spread, 0.0))


def _integral(function: Any, *operands: Any) -> Any:
    if any(is_inexact(bounded(x).dtype) for x in operands):
        return apply(f"{function.__name__} of floats", *operands)
    return _discrete(function, *operands)


@rule("astype")
def _astype(x: Bounded, dtype: Any, copy: bool = True) -> Bounded:
    dtype, arithmetic = np.dtype(dtype), ARITHMETIC.get()
    if dtype == x.dtype:
        return Bounded(x.value.copy(), x.error.copy()) if copy else x
    if dtype.kind == "b":
        return _comparison(np.not_equal, x, 0)
    if not is_inexact(dtype):
        whole = _stepped(np.trunc, x) if is_inexact(x.dtype) else x
        return Bounded(x.value.astype(dtype), whole.error.copy())
    value = x.value.astype(dtype)
    if finfo(dtype).bits < 64 and arithmetic.unit:
        # From here on the reference itself errs as much as a float32 kernel does.
        arithmetic.unit, arithmetic.underflow = max(arithmetic.unit, 2.0**-23), 2.0**-126
    if not is_inexact(x.dtype):
        return computed(value, x.error + arithmetic.unit * x.magnitude * (x.magnitude > 2**24))
    if finfo(dtype).bits >= 32:
        return computed(value, x.error + np.abs(value - x.value))
    # A kernel may round as the reference does, perhaps to a neighbour, or not round at all.
    neighbour = moved(lambda v: v.astype(dtype).astype(float), x.value.astype(float), doubt(x))
    unrounded = x.error + np.abs(value.astype(float) - x.value) if arithmetic.unit else 0.0
    return computed(value, np.fmax(neighbour, unrounded))


@rule("round around")
def _round(x: Any, decimals: int = 0) -> Any:
    scale = 10.0**decimals
    return _stepped(np.rint, x * scale) / scale if decimals else _stepped(np.round, x)


def _same_error(function: Any, given: Any) -> Bounded:
    x = bounded(given)
    steps = _FUNCTION if function is np.absolute and x.dtype.kind == "c" else 0
    return computed(function(x.value), x.error, steps)


def _each(names: str, function: Callable[..., Any], **options: Any) -> None:
    RULES.update({name: partial(function, getattr(np, name), **options) for name in names.split()})


_each("add subtract", _sum)
_each("exp exp2", _exponential)
_each("expm1 sinh cosh arctan arcsinh arcsin arccos arctanh cbrt", smooth)
_each("tanh", smooth, absolute=1)
_each("sqrt log log2 log10", smooth, lowest=0)
_each("log1p", smooth, lowest=-1)
_each("sin cos", _wave)
_each("maximum minimum fmax fmin", _choice)
_each("less less_equal greater greater_equal equal not_equal", _comparison)
_each("floor ceil rint trunc sign", _stepped)
_each("negative positive absolute fabs conjugate conj real imag", _same_error)
_each("logical_and logical_or logical_xor logical_not invert", _discrete)
_each("bitwise_and bitwise_or bitwise_xor bitwise_count left_shift right_shift", _discrete)
_each("floor_divide remainder fmod gcd", _integral)
RULES.update(
    {
        name: lambda x, name=name: Bounded(getattr(np, name)(x.value))
        for name in ("isnan", "isinf", "isfinite", "isneginf", "isposinf")
    },
    square=lambda x: _multiply(x, x),
    reciprocal=lambda x: _divide(1.0, x),
    hypot=lambda a, b: np.sqrt(_multiply(a, a) + _multiply(b, b)),
    erf=partial(_special, "erf"),
    erfc=partial(_special, "erfc", absolute=1),
    ndtr=partial(_special, "ndtr", absolute=1),
    expit=partial(_special, "expit"),
)
