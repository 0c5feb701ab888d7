"""The normalising ops: layer_norm, norm_ce and normalize."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hwabs._dispatch.current_target import TargetLike
from hwabs._dispatch.dispatcher import call
from hwabs._schema.arrays import Floats
from hwabs._schema.base import BaseOp
from hwabs._schema.case import Case
from hwabs._schema.precision import Precision
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError
from hwabs.ops._checks import check_eps
from hwabs.ops._norms import bounds, references
from hwabs.ops._norms.references import NormalizeResult, NormCEResult
from hwabs.protocols import Array, ArrayLike, Target

_WEIGHTS = {
    "scale": Floats("[D]", dtypes=["same", "float32"], omitted=1),
    "bias": Floats("[D]", dtypes=["same", "float32"], omitted=0),
}
_STATISTIC = Floats("[...]", dtypes="wide")


class _Norm(BaseOp):
    usual_sizes = {"...": 4096, "D": 768}
    covers_geometry = True

    def check(self, x: ArraySpec, *others: ArraySpec | None, eps: float) -> None:
        if x.shape[-1] == 0:
            raise ArgumentError(f"x must have at least one value in each row, got shape {x.shape}")
        check_eps(eps)

    def cases(self, target: Target, dtype: np.dtype[Any], rng: object) -> Iterator[Case]:
        from hwabs.ops._norms.cases import cases

        return cases(target, dtype, statistics="mean" in self.arrays)


class LayerNorm(_Norm):
    """Normalise over the last axis, with the biased variance."""

    name = "layer_norm"
    arrays = {"x": "[..., D]", **_WEIGHTS}
    results = "[..., D]"

    def reference(
        self, x: Array, scale: Array | None = None, bias: Array | None = None, *, eps: float = 1e-5
    ) -> Array:
        return references.norm_ce(x, scale, bias, eps).y

    def bound(self, expected: Array, precision: Precision, *arrays: Any, eps: float) -> Array:
        x, scale, bias = arrays
        whole = references.norm_ce(x, scale, bias, eps)
        return bounds.norm_ce_bound(whole, precision, x, scale, bias, eps).y


class NormCE(_Norm):
    """layer_norm that also gives each row's mean and inverse standard deviation."""

    name = "norm_ce"
    arrays = LayerNorm.arrays
    results = NormCEResult(y="[..., D]", mean="[...]", inv_std="[...]")

    def reference(
        self, x: Array, scale: Array | None = None, bias: Array | None = None, *, eps: float = 1e-5
    ) -> NormCEResult[Array]:
        return references.norm_ce(x, scale, bias, eps)

    def bound(self, expected: Any, precision: Precision, *arrays: Any, eps: float) -> Any:
        x, scale, bias = arrays
        return bounds.norm_ce_bound(NormCEResult(*expected), precision, x, scale, bias, eps)


class Normalize(_Norm):
    """The second half of layer_norm: the caller supplies the statistics."""

    name = "normalize"
    arrays = {"x": "[..., D]", "mean": _STATISTIC, "variance": _STATISTIC, **_WEIGHTS}
    results = NormalizeResult(y=Floats("[..., D]"), inv_std=_STATISTIC)
    bound = staticmethod(bounds.normalize_bound)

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
        return references.normalize(x, mean, variance, scale, bias, eps)


def layer_norm(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    target: TargetLike | None = None,
    out: ArrayLike | None = None,
) -> ArrayLike:
    """Normalise over the last axis only, with the biased variance (divisor D).

    `(x - mean) / sqrt(variance + eps) * scale + bias`, for x of shape `[..., D]`. Scale and bias
    have shape `[D]`, and x's dtype or float32.
    """
    return call("hwabs.layer_norm", (x, scale, bias), (eps,), target, out)


def norm_ce(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    target: TargetLike | None = None,
    out: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
) -> NormCEResult[ArrayLike]:
    """`layer_norm` with its statistics, which have x's dtype: 16-bit ones are rounded.

    Returns `(y, mean, inv_std)`. The statistics have shape `x.shape[:-1]`.
    """
    return call("hwabs.norm_ce", (x, scale, bias), (eps,), target, out)  # type: ignore[no-any-return]


def normalize(
    x: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    target: TargetLike | None = None,
    out: tuple[ArrayLike, ArrayLike] | None = None,
) -> NormalizeResult[ArrayLike]:
    """The caller supplies the statistics: this is `layer_norm`'s second half, not an L2 norm.

    Returns `(y, inv_std)`. Mean, variance and inv_std have shape `x.shape[:-1]` and are float32,
    or float64 with float64 x. A negative `variance + eps` gives NaN.
    """
    arrays = (x, mean, variance, scale, bias)
    return call("hwabs.normalize", arrays, (eps,), target, out)  # type: ignore[no-any-return]
