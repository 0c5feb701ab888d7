"""The built-in ops as functions. Results are arrays of the first argument's library."""

from typing import Any, Literal

from hwabs._dispatch.current_target import TargetLike
from hwabs._dispatch.dispatcher import call
from hwabs.ops._norms.definitions import NormalizeResult, NormCEResult

ArrayLike = Any  # a NumPy, torch, JAX or device array, or nested lists
Mode = Literal["mean", "sum"]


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
    return call("layer_norm", (x, scale, bias), (eps,), target, out)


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
    return call("norm_ce", (x, scale, bias), (eps,), target, out)  # type: ignore[no-any-return]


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
    return call("normalize", arrays, (eps,), target, out)  # type: ignore[no-any-return]


def segsum(
    x: ArrayLike, *, target: TargetLike | None = None, out: ArrayLike | None = None
) -> ArrayLike:
    """The exponential is included, unlike in Mamba-2's `segsum`: do not apply `exp` again.

    For x of shape `[..., T]`, element `[..., i, j]` of the result is `exp(x[j+1] + ... + x[i])`
    below the diagonal, 1 on it and 0 above it.
    """
    return call("segsum", (x,), (), target, out)


def sparse_embedding(
    table: ArrayLike,
    ids: ArrayLike,
    *,
    target: TargetLike | None = None,
    out: ArrayLike | None = None,
) -> ArrayLike:
    """Negative ids and ids past the table give zeros, not an error; id 0 is an ordinary row.

    For a table of shape `[V, D]`, the result has shape `[*ids.shape, D]`.
    """
    return call("sparse_embedding", (table, ids), (), target, out)


def pooling(
    values: ArrayLike,
    ids: ArrayLike,
    *,
    mode: Mode = "mean",
    min_id: int = 1,
    target: TargetLike | None = None,
    out: ArrayLike | None = None,
) -> ArrayLike:
    """Id 0 is padding unless `min_id=0`, and a bag of nothing but padding gives zeros.

    The mean or sum over the slots with `id >= min_id`, for values `[..., K, D]` and ids
    `[..., K]`. Other slots have no effect, even as NaN. An attention mask serves as ids.
    """
    return call("pooling", (values, ids), (mode, min_id), target, out)


def embedding_pooling(
    table: ArrayLike,
    ids: ArrayLike,
    *,
    mode: Mode = "mean",
    min_id: int = 1,
    target: TargetLike | None = None,
    out: ArrayLike | None = None,
) -> ArrayLike:
    """Id 0 is padding unless `min_id=0`; an id past the table counts, and adds zeros.

    `pooling(sparse_embedding(table, ids), ids)` without the array between them, for a table
    `[V, D]` and ids `[..., K]`.
    """
    return call("embedding_pooling", (table, ids), (mode, min_id), target, out)
