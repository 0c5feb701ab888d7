"""The normalising ops: layer_norm, norm_ce and normalize."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from hwabs.dtypes import name_of
from hwabs.errors import ArgumentError
from hwabs.ops.base import BaseOp
from hwabs.ops.checks import check_dtype, check_eps, check_rank, check_shape
from hwabs.protocols import Array
from hwabs.specs import ArraySpec

A = TypeVar("A")


class NormCEResult(NamedTuple, Generic[A]):
    y: A
    mean: A
    inv_std: A


class NormalizeResult(NamedTuple, Generic[A]):
    y: A
    inv_std: A


def statistics_dtype(x: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of normalize's mean, variance and inv_std."""
    return np.dtype(np.float64 if x == np.float64 else np.float32)


def _normalize(
    x: Array, mean: Array, variance: Array, scale: Array | None, bias: Array | None, eps: float
) -> NormalizeResult[Array]:
    inv_std = 1 / np.sqrt(variance + eps)
    y = (x - mean[..., None]) * inv_std[..., None]
    y = y * (1 if scale is None else scale) + (0 if bias is None else bias)
    return NormalizeResult(y, inv_std)


def _norm_ce(x: Array, scale: Array | None, bias: Array | None, eps: float) -> NormCEResult[Array]:
    mean = x.mean(axis=-1)
    variance = ((x - mean[..., None]) ** 2).mean(axis=-1)
    y, inv_std = _normalize(x, mean, variance, scale, bias, eps)
    return NormCEResult(y, mean, inv_std)


class _Norm(BaseOp):
    def omitted(self, name: str, first: ArraySpec) -> Array:
        value = np.array(1 if name == "scale" else 0).astype(first.dtype)
        return np.broadcast_to(value, first.shape[-1:])

    def list_dtype(self, name: str, first: np.dtype[Any]) -> np.dtype[Any]:
        return statistics_dtype(first) if name in ("mean", "variance") else first

    def _check(
        self, x: ArraySpec, scale: ArraySpec | None, bias: ArraySpec | None, eps: float
    ) -> None:
        check_dtype("x", x)
        check_rank("x", x, 1, "[..., D]")
        if x.shape[-1] == 0:
            raise ArgumentError(f"x must have at least one value in each row, got shape {x.shape}")
        for name, weights in (("scale", scale), ("bias", bias)):
            if weights is not None:
                check_dtype(name, weights, (name_of(x.dtype), "float32"))
                check_shape(name, weights, x.shape[-1:], "that of a row of x")
        check_eps(eps)


class LayerNorm(_Norm):
    """Normalise over the last axis, with the biased variance."""

    name = "layer_norm"

    def reference(
        self, x: Array, scale: Array | None = None, bias: Array | None = None, *, eps: float = 1e-5
    ) -> Array:
        return _norm_ce(x, scale, bias, eps).y

    def outputs(
        self,
        x: ArraySpec,
        scale: ArraySpec | None = None,
        bias: ArraySpec | None = None,
        *,
        eps: float = 1e-5,
    ) -> ArraySpec:
        self._check(x, scale, bias, eps)
        return x


class NormCE(_Norm):
    """layer_norm that also gives each row's mean and inverse standard deviation."""

    name = "norm_ce"

    def reference(
        self, x: Array, scale: Array | None = None, bias: Array | None = None, *, eps: float = 1e-5
    ) -> NormCEResult[Array]:
        return _norm_ce(x, scale, bias, eps)

    def outputs(
        self,
        x: ArraySpec,
        scale: ArraySpec | None = None,
        bias: ArraySpec | None = None,
        *,
        eps: float = 1e-5,
    ) -> NormCEResult[ArraySpec]:
        self._check(x, scale, bias, eps)
        statistic = ArraySpec(x.shape[:-1], x.dtype)
        return NormCEResult(x, statistic, statistic)


class Normalize(_Norm):
    """The second half of layer_norm: the caller supplies the statistics."""

    name = "normalize"

    def reference(
        self,
        x: Array,
        mean: Array,
        variance: Array,
        scale: Array | None = None,
        bias: Array | None = None,
        *,
        eps: float = 1e-5,
    ) -> NormalizeResult[Array]:
        return _normalize(x, mean, variance, scale, bias, eps)

    def outputs(
        self,
        x: ArraySpec,
        mean: ArraySpec,
        variance: ArraySpec,
        scale: ArraySpec | None = None,
        bias: ArraySpec | None = None,
        *,
        eps: float = 1e-5,
    ) -> NormalizeResult[ArraySpec]:
        self._check(x, scale, bias, eps)
        for name, statistic in (("mean", mean), ("variance", variance)):
            check_dtype(name, statistic, (name_of(statistics_dtype(x.dtype)),))
            check_shape(name, statistic, x.shape[:-1], "one value for each row of x")
        return NormalizeResult(x, mean)
