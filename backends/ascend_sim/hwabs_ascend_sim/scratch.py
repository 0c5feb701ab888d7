"""The scratch that the vendor's Normalize routine asks for."""

import operator
from collections.abc import Iterable

from hwabs import ArgumentError
from hwabs_ascend_sim.chips import ARCHITECTURES, REGISTER_ARCHITECTURES
from hwabs_ascend_sim.sizes import BLOCK_BYTES, as_shape, round_up, row_pitch


def normalize_tmp_size(
    shape: Iterable[int],
    *,
    x_itemsize: int,
    scale_itemsize: int,
    arch: str,
    compute_rstd: bool = True,
    only_output: bool = False,
) -> tuple[int, int]:
    """The least and the most UB scratch, in bytes, for normalising `[rows, width]` on one core.

    These are the vendor's sizes, without its wrap at 2**32. As there, dimensions after the second
    are ignored, and an empty shape's least can exceed its most.

    Args:
        shape: `[rows, width]`.
        x_itemsize: The bytes of one element of x.
        scale_itemsize: The bytes of one element of scale and bias.
        arch: A target's `arch`, such as "DAV_2201".
        compute_rstd: Must be true, as the vendor's routine demands.
        only_output: Must be false, likewise.
    """
    if not compute_rstd:
        raise ArgumentError("compute_rstd must be true: the routine always computes rstd")
    if only_output:
        raise ArgumentError("only_output must be false: the routine always gives rstd too")
    scale_itemsize = _as_itemsize("scale_itemsize", scale_itemsize)
    x_itemsize = _as_itemsize("x_itemsize", x_itemsize)
    if arch not in ARCHITECTURES:
        raise ArgumentError(f"arch must be one of {', '.join(ARCHITECTURES)}, got {arch!r}")
    sizes = as_shape(shape)
    if arch in REGISTER_ARCHITECTURES:
        return 0, 0
    if len(sizes) < 2:
        raise ArgumentError(f"shape must be [rows, width], got {sizes}")
    if x_itemsize > BLOCK_BYTES:
        raise ArgumentError(f"x_itemsize must be at most {BLOCK_BYTES}, got {x_itemsize}")

    rows, pitch = sizes[0], row_pitch(sizes[1], x_itemsize)
    row_bytes = round_up(4 * pitch, BLOCK_BYTES)
    # One working and one broadcast row; narrower scale and bias are widened into two more.
    least = max(round_up(4 * rows, BLOCK_BYTES), (2 if scale_itemsize == 4 else 4) * row_bytes)
    most = 2 * row_bytes + 2 * 4 * round_up(rows, 8) * pitch
    return least, most


def _as_itemsize(name: str, itemsize: int) -> int:
    if not hasattr(itemsize, "__index__") or itemsize < 1:
        raise ArgumentError(f"{name} must be a positive number of bytes, got {itemsize!r}")
    return operator.index(itemsize)
