"""The ways in which a case's arrays may lie in memory."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from hwabs._kernels import Kernel
from hwabs.protocols import Array, Device

Shape = tuple[int, ...]


class Layout(NamedTuple):
    stored: Callable[[Shape], Shape] = lambda shape: shape  # the shape of its memory
    view: Callable[[Any], Any] = lambda memory: memory


def _broadcast(memory: Array) -> Array:
    strides = (0, *memory.strides[1:]) if memory.ndim > 1 else memory.strides
    return np.ndarray(memory.shape, memory.dtype, memory.view(np.uint8), strides=strides)


LAYOUTS = {
    "contiguous": Layout(),
    "offset": Layout(),  # one element past a cache line
    "unaligned": Layout(),  # one byte past it
    "padded-rows": Layout(lambda s: (*s[:-1], s[-1] + 3), lambda memory: memory[..., :-3]),
    "every-other": Layout(
        lambda shape: tuple(2 * length for length in shape),
        lambda memory: memory[(slice(None, None, 2),) * len(memory.shape)],
    ),
    "transposed": Layout(lambda shape: shape[::-1], np.transpose),
    "reversed": Layout(view=np.flip),
    "broadcast": Layout(view=_broadcast),
}
# A device's arrays promise only to slice.
HOST_LAYOUTS = ("transposed", "reversed", "broadcast", "unaligned")


def layouts_for(kernels: Iterable[Kernel], device: Device | None) -> list[str]:
    """Those that would reach a kernel uncopied."""
    kernels, layouts = list(kernels), ["offset"]
    if any(kernel.strided for kernel in kernels):
        layouts += ["padded-rows", "every-other", "transposed", "reversed", "broadcast"]
    if any(kernel.unaligned for kernel in kernels):
        layouts.append("unaligned")
    return [layout for layout in layouts if not (device and layout in HOST_LAYOUTS)]
