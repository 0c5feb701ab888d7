"""layer_norm, norm_ce and normalize.

Rows go in groups, one to a lane, so that their square roots and divisions are shared. A group is
small enough to be still in the first-level cache when it is read for the second time.
"""

from hwabs import simd
from hwabs.simd import LANES, Pointer
from hwabs_xla_cpu.kernels.policies import LONG_ROW

_GROUP_BYTES = 12 * 1024


@simd.function
def layer_norm_rows(
    start: int,
    stop: int,
    row_class: int,
    streaming: int,
    width: int,
    eps: float,
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
) -> None:
    _norm(start, stop, _known(width, row_class), eps, x, scale, bias, y, y, y, False, streaming)


@simd.function
def norm_ce_rows(
    start: int,
    stop: int,
    row_class: int,
    streaming: int,
    width: int,
    eps: float,
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    mean: Pointer,
    inv_std: Pointer,
) -> None:
    width = _known(width, row_class)
    _norm(start, stop, width, eps, x, scale, bias, y, mean, inv_std, True, streaming)


@simd.function
def _norm(
    start: int,
    stop: int,
    width: int,
    eps: float,
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    mean: Pointer,
    inv_std: Pointer,
    keeps_statistics: bool,
    streaming: int,
) -> None:
    group = max(min(_GROUP_BYTES // (width * simd.itemsize(x)), LANES), 1)
    for first in range(start, stop, group):
        rows, at = min(stop - first, group), first * width
        means, variances = simd.group_moments(x + at, width, rows)
        inverses = 1 / simd.sqrt(variances + eps)
        if keeps_statistics:
            simd.store(mean, first, means, rows)
            simd.store(inv_std, first, inverses, rows)
        simd.normalize_group(
            x + at, scale, bias, y + at, width, rows, means, inverses, streaming != 0
        )


@simd.function
def normalize_rows(
    start: int,
    stop: int,
    row_class: int,
    streaming: int,
    width: int,
    eps: float,
    x: Pointer,
    mean: Pointer,
    variance: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    inv_std: Pointer,
) -> None:
    width = _known(width, row_class)
    for first in range(start, stop, LANES):
        rows, at = min(stop - first, LANES), first * width
        means = simd.convert(simd.load(mean, first, rows), "float64")
        inverses = 1 / simd.sqrt(simd.convert(simd.load(variance, first, rows), "float64") + eps)
        simd.store(inv_std, first, inverses, rows)
        simd.normalize_group(
            x + at, scale, bias, y + at, width, rows, means, inverses, streaming != 0
        )


@simd.function
def _known(width: int, row_class: int) -> int:
    """The same width, in a form that shows the compiler how many vectors a short row has."""
    return width if row_class == LONG_ROW else row_class * LANES | width & (LANES - 1)
