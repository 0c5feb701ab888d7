"""Arrays between guard bands, in the host's memory or in a device's."""

import math
from typing import Any

import numpy as np

from hwabs._specs import ArraySpec
from hwabs.conformance._cases.layouts import LAYOUTS
from hwabs.protocols import Array, Device

# As a float of any width, the first byte makes a NaN and the second a modest number.
POISONS = (0xFF, 0x3C)


class Guarded:
    """`array` is what a kernel gets. `image` is what its memory held, bands and all, before."""

    def __init__(self, spec: ArraySpec, layout: str, device: Device | None) -> None:
        self._device = device
        self._layout = LAYOUTS[layout if spec.ndim and spec.size else "contiguous"]
        self._shape = self._layout.stored(spec.shape)
        count = math.prod(self._shape)
        band = (16384 + min(spec.nbytes // 4, 1 << 20)) // 512 * 512 // spec.dtype.itemsize
        start = band + (layout == "offset")
        self._inside = slice(start, start + count)
        whole = ArraySpec((start + count + band,), spec.dtype)
        self.image = np.empty(whole.shape, whole.dtype)
        self._memory = device.allocate(whole) if device else _aligned(whole, layout == "unaligned")
        self.array = self.view(self._memory)

    def view(self, memory: Any) -> Any:
        return self._layout.view(memory[self._inside].reshape(self._shape))

    def fill(self, poison: int, values: Array | None = None) -> None:
        self.image.view(np.uint8)[:] = _byte(poison, self.image)
        if values is not None:
            self.view(self.image)[...] = values
        if self._device:
            self._device.copy_in(self._memory, self.image)
        else:
            self._memory[:] = self.image

    def read(self) -> Array:
        """The memory as it is now, bands and all. It is good until the next call."""
        if not self._device:
            return np.asarray(self._memory)
        copy = np.empty_like(self.image)
        self._device.copy_out(copy, self._memory)
        return copy

    def changes(self, memory: Array, *, inside: bool) -> Array:
        """The offsets from the array's start of the elements that differ from the image."""
        start, stop = self._inside.start, self._inside.stop
        parts = [(0, len(memory))] if inside else [(0, start), (stop, len(memory))]
        now, before = bits(memory), bits(self.image)
        return (
            np.concatenate([np.flatnonzero(now[a:b] != before[a:b]) + a for a, b in parts]) - start
        )


def bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}" if array.itemsize <= 8 else f"V{array.itemsize}")


def is_poison(array: Array, poison: int) -> Array:
    element = np.full(array.itemsize, _byte(poison, array), np.uint8).view(array.dtype)
    return np.asarray(bits(array) == bits(element)[0])


def _byte(poison: int, array: Array) -> int:
    """A device's copy may turn any other true byte into 1."""
    return poison & 1 if array.dtype == bool else poison


def _aligned(spec: ArraySpec, shift: int) -> Array:
    raw = np.empty(spec.nbytes + 128, np.uint8)
    start = -raw.ctypes.data % 64 + shift
    return raw[start : start + spec.nbytes].view(spec.dtype)
