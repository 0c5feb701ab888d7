"""layer_norm, norm_ce and normalize, over a range of groups of rows.

A group's rows take a lane each, so that they share their square root and division.
"""

from hwabs import simd
from hwabs.simd import LANES, Pointer
from hwabs_xla_cpu.kernels.policies import LONG_ROW, RowForm


@simd.function
def layer_norm_groups(
    start: int,
    stop: int,
    form: RowForm,
    group: int,
    rows: int,
    width: int,
    eps: float,
    x: Pointer,
    scale: Pointer,
    bias: Pointer,
    y: Pointer,
    mean: Pointer | None = None,
    inv_std: Pointer | None = None,
) -> None:
    """With `mean` and `inv_std` this is norm_ce."""
    width = _known(width, form)
    for index in range(start, stop):
        first = index * group
        count, at = min(rows - first, group), first * width
        means, variances = simd.group_moments(x + at, width, count)
        inverses = 1 / simd.sqrt(variances + eps)
        if mean is not None:
            simd.store(mean, first, means, count)
            simd.store(inv_std, first, inverses, count)
        simd.normalize_group(
            x + at, scale, bias, y + at, width, count, means, inverses, form.streaming
        )


@simd.function
def normalize_groups(
    start: int,
    stop: int,
    form: RowForm,
    group: int,
    rows: int,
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
    width = _known(width, form)
    for index in range(start, stop):
        first = index * group
        count, at = min(rows - first, group), first * width
        means = simd.convert(simd.load(mean, first, count), "float64")
        inverses = 1 / simd.sqrt(simd.convert(simd.load(variance, first, count), "float64") + eps)
        simd.store(inv_std, first, inverses, count)
        simd.normalize_group(
            x + at, scale, bias, y + at, width, count, means, inverses, form.streaming
        )


@simd.function
def _known(width: int, form: RowForm) -> int:
    """The same width, in a form that shows the compiler how many vectors a short row has."""
    return width if form.vectors == LONG_ROW else form.vectors * LANES | width & (LANES - 1)
