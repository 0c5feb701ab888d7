"""Checks of attributes. Each names the attribute, what was expected and what came."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from hwabs.errors import ArgumentError
from hwabs.text import either


def check_eps(eps: float) -> None:
    is_number = type(eps) is float or (isinstance(eps, Real) and not isinstance(eps, bool))
    if not (is_number and 0 <= eps < math.inf):
        raise ArgumentError(f"eps must be a finite number, 0 or more, got {eps!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ArgumentError(f"{name} must be {either(map(repr, choices))}, got {value!r}")


def check_int64(name: str, value: object) -> None:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_integer and -(2**63) <= int(value) < 2**63):  # type: ignore[call-overload]
        raise ArgumentError(f"{name} must be an integer that fits in int64, got {value!r}")
