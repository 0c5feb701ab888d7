"""Where the elements of a strided array lie, from its address and strides alone."""

from collections.abc import Sequence

from hwabs.protocols import Placement


def is_contiguous(placement: Placement) -> bool:
    expected = placement.spec.dtype.itemsize
    for size, stride in zip(placement.spec.shape[::-1], placement.strides[::-1], strict=True):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def are_overlapping(first: Placement, second: Placement) -> bool:
    (start, end), (other_start, other_end) = _extent(first), _extent(second)
    return max(start, other_start) < min(end, other_end)


def _extent(placement: Placement) -> tuple[int, int]:
    spec, address, strides = placement
    if 0 in spec.shape:
        return address, address
    steps = [(size - 1) * stride for size, stride in zip(spec.shape, strides, strict=True)]
    below, above = sum(s for s in steps if s < 0), sum(s for s in steps if s > 0)
    return address + below, address + above + spec.dtype.itemsize


def overlaps_itself(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    reach = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < reach and 0 not in shape:
            return True
        reach += stride * (size - 1)
    return False
