"""An array that carries a bound on its error through NumPy's functions."""

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partialmethod
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hwabs.conformance._bounds.arithmetic import Arithmetic
from hwabs.dtypes import is_inexact
from hwabs.protocols import Array

ARITHMETIC: ContextVar[Arithmetic] = ContextVar("arithmetic")
RULES: dict[str, Callable[..., Any]] = {}  # by the name of a NumPy or SciPy function

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


class Untraceable(Exception):
    """The reference did something that an error cannot be carried through."""


def rule(names: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def apply(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in RULES:
        raise Untraceable(name)
    return RULES[name](*args, **kwargs)


class Bounded(NDArrayOperatorsMixin):
    """The exact values, and how far from each an honest kernel's may be.

    `is_statistic` marks a sum or a mean of inputs, which a kernel may not round to 16 bits.
    """

    def __init__(self, value: Any, error: Any = None, *, is_statistic: bool = False) -> None:
        self.value: Array = np.asarray(value)
        self.error: Array = np.zeros_like(self.value, float) if error is None else np.asarray(error)
        self.is_statistic = is_statistic

    @property
    def magnitude(self) -> Array:
        return magnitude(self.value)

    def exact(self) -> Array:
        """The values of indices or a mask, on which every kernel agrees."""
        if is_inexact(self.value.dtype) or self.error.any():
            raise Untraceable("a value left NumPy")
        return self.value

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        (out,) = kwargs.pop("out", (None,))
        where = kwargs.pop("where", True) if method == "__call__" else True
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        result = apply(name, *args, **kwargs)
        if where is not True:
            result = apply("where", where, result, out)
        if isinstance(out, Bounded):
            out[...] = result
            return out
        return result  # `plain += bounded` binds this to the name

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return apply(function.__name__, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.exact(), dtype, copy=copy)

    def __getitem__(self, key: Any) -> "Bounded":
        parts = key if isinstance(key, tuple) else (key,)
        key = tuple(part.value if isinstance(part, Bounded) else part for part in parts)
        error = self.error[key]
        for at, part in enumerate(parts):
            if isinstance(part, Bounded) and part.error.any():
                if part.dtype == bool:
                    raise Untraceable("a shape depends on a rounding")
                # Another index, which a kernel may arrive at, could pick any value.
                other = np.where(part.error > 0, part.value - 1, part.value)
                places = np.arange(self.size).reshape(self.shape)
                is_doubtful = places[key] != places[(*key[:at], other, *key[at + 1 :])]
                error = np.where(is_doubtful, np.inf, error)
        return Bounded(self.value[key], error, is_statistic=self.is_statistic)

    def __setitem__(self, key: Any, given: Any) -> None:
        key = exact_index(key)
        given = apply("astype", bounded(given), self.dtype, copy=False)
        self.value[key], self.error[key] = given.value, given.error

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator["Bounded"]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.exact())

    def __index__(self) -> int:
        return int(self.exact())

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype", "itemsize"):
            return getattr(self.value, name)
        if name in ("real", "imag", "T", "mT"):
            return apply({"T": "transpose", "mT": "matrix_transpose"}.get(name, name), self)
        if name.startswith("_") or name not in RULES or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return lambda *args, **kwargs: apply(name, self, *args, **kwargs)

    def _with_numbers(self, name: str, *numbers: Any) -> Any:
        """NumPy's methods take loose numbers where its functions take a tuple."""
        return apply(name, self, numbers[0] if len(numbers) == 1 else numbers or None)

    reshape = partialmethod(_with_numbers, "reshape")
    transpose = partialmethod(_with_numbers, "transpose")


def magnitude(values: Array) -> Array:
    """0 for NaN and infinity, which are exact and add no error to a finite result."""
    sizes: Array = np.asarray(np.abs(values if values.dtype.kind in "fc" else values.astype(float)))
    if not math.isfinite(sizes.max(initial=0)):
        sizes = np.where(np.isfinite(sizes), sizes, 0.0)
    return sizes.astype(float, copy=False)


def plain(given: Any) -> Any:
    """The values alone. A Python number stays one, so that NumPy promotes it as it would have."""
    return given.value if isinstance(given, Bounded) else given


def settled(given: Any) -> Any:
    """Indices or a mask as a plain array. Anything else that is not bounded stays as it is."""
    return given.exact() if isinstance(given, Bounded) else given


def exact_index(key: Any) -> tuple[Any, ...]:
    return tuple(map(settled, key if isinstance(key, tuple) else (key,)))


def bounded(given: Any) -> Bounded:
    """An operand. One that does not come from the inputs is a constant, which a kernel rounds."""
    if isinstance(given, Bounded):
        return given
    value, arithmetic = np.asarray(given), ARITHMETIC.get()
    if value.dtype.kind not in "fc":
        return Bounded(value)
    size = magnitude(value)
    size = np.where(size * 256 % 1 == 0, 0.0, size)
    # A table may hold functions of a position, such as cosines, whose error grows with it.
    table = max(value.shape, default=0) * size.max(initial=0) * (size > 0)
    return Bounded(value, arithmetic.unit * (size + 4 * table) + arithmetic.rounded(size))


def computed(value: Any, carried: Any, steps: float = 0, *, is_rounded: bool = True) -> Bounded:
    """The result of `steps` of arithmetic, on operands whose errors move it by `carried`."""
    value, arithmetic = np.asarray(value), ARITHMETIC.get()
    error = np.zeros_like(value, float)
    error += carried
    if steps and is_inexact(value.dtype):
        size = magnitude(value)
        if arithmetic.half is None:
            error += steps * arithmetic.unit * size + np.minimum(size, arithmetic.underflow)
        elif is_rounded:
            error += arithmetic.rounded(size)
    if not math.isfinite(error.max(initial=0)):
        error[np.isnan(error)] = np.inf
        error[~np.isfinite(value)] = 0.0
    return Bounded(value, error, is_statistic=not is_rounded)
