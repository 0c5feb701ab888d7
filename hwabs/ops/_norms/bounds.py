"""The error that the normalising ops allow. docs/bounds.md derives it."""

from typing import Any

import numpy as np

from hwabs._schema.precision import Precision
from hwabs.ops._norms.references import NormalizeResult, NormCEResult
from hwabs.protocols import Array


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


def norm_ce_bound(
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


def normalize_bound(
    result: NormalizeResult[Array], precision: Precision, *arrays: Any, eps: float
) -> NormalizeResult[Array]:
    x, mean, variance, scale, bias = arrays
    y, inv_std = result
    error = _inv_std_error(variance, 0.0, eps, precision)
    return NormalizeResult(
        _y_bound(NormCEResult(y, mean, inv_std), 0.0, error, precision, x, scale, bias),
        precision.arithmetic().stored(inv_std, error),
    )
