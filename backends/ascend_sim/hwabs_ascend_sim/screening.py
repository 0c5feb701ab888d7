"""The compiled test of whether float32 is enough for a row's norm."""

from hwabs import simd
from hwabs.simd import Pointer

# With its squares and `variance + eps` between these two, a row's steps keep clear of overflow,
# and what underflows is too small to show.
_LEAST, _MOST = 1e-30, 1e30
_SMALLEST_NORMAL = 2.0**-126


@simd.function
def mark_extreme(
    start: int,
    stop: int,
    width: int,
    eps: float,
    extreme: Pointer,
    x: Pointer,
    means: Pointer | None = None,
    variances: Pointer | None = None,
) -> None:
    """`means` and `variances` are those that normalize was given."""
    for row in range(start, stop):
        mean, variance = simd.row_moments(x + row * width, width)
        square = variance + mean * mean
        if means is not None and variances is not None:
            mean, variance = means[row], variances[row]
        in_range = square + mean * mean < _MOST and _LEAST < variance + eps < _MOST
        extreme[row] = not in_range or 0 < abs(mean) < _SMALLEST_NORMAL
