"""What the normalising ops mean, in float64."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from hwabs.protocols import Array

A = TypeVar("A")


class NormCEResult(NamedTuple, Generic[A]):
    y: A
    mean: A
    inv_std: A


class NormalizeResult(NamedTuple, Generic[A]):
    y: A
    inv_std: A


def normalize(
    x: Array, mean: Array, variance: Array, scale: Array | None, bias: Array | None, eps: Any
) -> NormalizeResult[Array]:
    inv_std = 1 / np.sqrt(variance + eps)
    y = (x - mean[..., None]) * inv_std[..., None]
    y = y * (1 if scale is None else scale) + (0 if bias is None else bias)
    return NormalizeResult(y, inv_std)


def norm_ce(x: Array, scale: Array | None, bias: Array | None, eps: float) -> NormCEResult[Array]:
    # Each row is measured in a power of two near its size, so that no sum or square overflows.
    unit = np.ldexp(0.5, np.frexp(np.maximum(np.abs(x).max(axis=-1), np.sqrt(eps)))[1])
    x = x / unit[..., None]
    mean = x.mean(axis=-1)
    centred = x - mean[..., None]
    residue = centred.mean(axis=-1)  # what the mean lost in rounding
    variance = ((centred - residue[..., None]) ** 2).mean(axis=-1)
    # In a huge unit eps would vanish, and eps is all that a constant row has.
    spread_unit = np.where(np.ptp(x, axis=-1) == 0, 1.0, unit)
    y, inv_std = normalize(centred, residue, variance, scale, bias, eps / spread_unit / spread_unit)
    return NormCEResult(y, mean * unit, inv_std / spread_unit)
