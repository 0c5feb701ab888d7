"""The normalising ops: layer_norm, norm_ce and normalize."""

from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from hwabs._schema.base import BaseOp
from hwabs._schema.case import Case
from hwabs._schema.checks import check_dtype, check_eps, check_rank, check_shape
from hwabs._schema.precision import Precision
from hwabs._specs import ArraySpec
from hwabs.dtypes import name_of
from hwabs.errors import ArgumentError
from hwabs.protocols import Array, Target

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


def _inv_std_error(variance: Array, error: Any, eps: float, precision: Precision) -> Array:
    """How far 1 / sqrt(variance + eps) may be off, given the variance's own error."""
    error = error + precision.unit * (np.abs(variance) + 2 * eps) + precision.underflow
    lowest = np.maximum(variance - error, np.minimum(variance, 0))  # a sum of squares stays >= 0
    high, exact, low = (1 / np.sqrt(v + eps) for v in (lowest, variance, variance + error))
    # 4 ulp are 8 units; one more adds eps, and one turns a division into a product.
    bound = np.maximum(high - exact, exact - low) + precision.steps(10) * high
    return np.where(np.isinf(variance), 0.0, np.where(np.isinf(high), np.inf, bound))


def _y_bound(
    result: NormCEResult[Array],
    mean_error: Any,
    inv_std_error: Array,
    precision: Precision,
    x: Array,
    scale: Array | None,
    bias: Array | None,
) -> Array:
    mean, inv_std = result.mean[..., None], result.inv_std[..., None]
    highest = inv_std + inv_std_error[..., None]
    gain, shift = 1 if scale is None else np.abs(scale), 0 if bias is None else np.abs(bias)
    centred = np.abs(x - mean)
    # The units on |x| + |mean| let a kernel distribute inv_std, and scale too, over x - mean.
    lost = mean_error + precision.steps(3) * (np.abs(x) + np.abs(mean)) + 2 * precision.underflow
    lost += precision.rounding * precision.smallest_normal  # x - mean, rounded as a subnormal
    error = (centred * inv_std_error[..., None] + lost * highest) * gain
    normalised = centred * inv_std
    scaled = normalised * gain
    error += (precision.extra + precision.steps(3)) * (np.maximum(scaled, shift) + error)
    # Either product may be subnormal on the way.
    error += 2 * precision.flushed(normalised, lost * highest) * gain + precision.flushed(scaled)
    return np.where(np.isinf(highest), np.inf, precision.stored(result.y, error))


def _norm_ce_bound(
    result: NormCEResult[Array],
    precision: Precision,
    x: Array,
    scale: Array | None,
    bias: Array | None,
    eps: float,
) -> NormCEResult[Array]:
    width, variance, sizes = x.shape[-1], x.var(axis=-1), np.abs(x)
    typical = sizes.mean(axis=-1)
    # A partial sum of k terms is at most the whole sum, and at most k times the largest term.
    mean_error = precision.steps(width) * np.minimum(typical, sizes.max(axis=-1) / 2)
    mean_error += precision.steps(6) * typical + 2 * precision.underflow
    # Two passes add the square of the mean's error; Welford's method also its product with the
    # spread. E[x²] - mean² errs in proportion to mean², which is not allowed for.
    variance_error = precision.steps(width + 5) * variance
    variance_error += mean_error * (np.sqrt(variance) + mean_error)
    inv_std_error = _inv_std_error(variance, variance_error, eps, precision)
    y = _y_bound(result, mean_error[..., None], inv_std_error, precision, x, scale, bias)
    mean = precision.stored(result.mean, mean_error + precision.extra * np.abs(result.mean))
    inv_std = precision.stored(result.inv_std, inv_std_error + precision.extra * result.inv_std)
    squares = width * (variance + result.mean**2)
    outside = squares > np.finfo(np.float32).max
    return NormCEResult(
        np.where(outside[..., None], np.inf, y),
        np.where(outside | np.isinf(result.mean), np.inf, mean),  # a running mean gives NaN
        np.where(outside, np.inf, inv_std),
    )


class _Norm(BaseOp):
    covers_geometry = True

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._norms import cases as norms

        return norms.cases(target, dtype, statistics="mean" in self.signature.parameters)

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

    def bound(
        self, expected: Array, precision: Precision, x: Array, *weights: Any, eps: float
    ) -> Array:
        scale, bias = weights
        return _norm_ce_bound(_norm_ce(x, scale, bias, eps), precision, x, scale, bias, eps).y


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

    def bound(
        self, expected: Any, precision: Precision, x: Array, *weights: Any, eps: float
    ) -> NormCEResult[Array]:
        scale, bias = weights
        return _norm_ce_bound(NormCEResult(*expected), precision, x, scale, bias, eps)


class Normalize(_Norm):
    """The second half of layer_norm: the caller supplies the statistics."""

    name = "normalize"
    per_row = ("mean", "variance")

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

    def bound(
        self, expected: Any, precision: Precision, *arrays: Any, eps: float
    ) -> NormalizeResult[Array]:
        x, mean, variance, scale, bias = arrays
        y, inv_std = expected
        error = _inv_std_error(variance, 0.0, eps, precision)
        return NormalizeResult(
            _y_bound(NormCEResult(y, mean, inv_std), 0.0, error, precision, x, scale, bias),
            precision.arithmetic().stored(inv_std, error),
        )
