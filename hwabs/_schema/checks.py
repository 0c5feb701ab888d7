"""Argument checks. Each names the argument, what was expected and what came."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from hwabs._specs import ArraySpec
from hwabs.dtypes import FLOATS, name_of
from hwabs.errors import ArgumentError
from hwabs.text import either


def check_dtype(name: str, spec: ArraySpec, allowed: Collection[str] = FLOATS) -> None:
    if name_of(spec.dtype) not in allowed:
        raise ArgumentError(f"{name} must be {either(dict.fromkeys(allowed))}, got {spec.dtype}")


def check_rank(name: str, spec: ArraySpec, least: int, axes: str) -> None:
    if spec.ndim < least:
        raise ArgumentError(f"{name} must have shape {axes}, got {spec.shape}")


def check_shape(name: str, spec: ArraySpec, shape: tuple[int, ...], reason: str) -> None:
    if spec.shape != shape:
        raise ArgumentError(f"{name} must have shape {shape}, {reason}, got {spec.shape}")


def check_ids(ids: ArraySpec, *, mask_too: bool = False) -> None:
    if ids.dtype.kind not in ("iub" if mask_too else "iu"):
        expected = "integers or a bool mask" if mask_too else "integers"
        raise ArgumentError(f"ids must be {expected}, got {ids.dtype}")


def check_eps(eps: float) -> None:
    is_number = type(eps) is float or (isinstance(eps, Real) and not isinstance(eps, bool))
    if not (is_number and 0 <= eps < math.inf):
        raise ArgumentError(f"eps must be a finite number, 0 or more, got {eps!r}")


def check_pooling(mode: object, min_id: object) -> None:
    if not (isinstance(mode, str) and mode in ("mean", "sum")):
        raise ArgumentError(f"mode must be 'mean' or 'sum', got {mode!r}")
    is_integer = isinstance(min_id, Integral) and not isinstance(min_id, bool)
    if not (is_integer and -(2**63) <= int(min_id) < 2**63):  # type: ignore[call-overload]
        raise ArgumentError(f"min_id must be an integer that fits in int64, got {min_id!r}")
