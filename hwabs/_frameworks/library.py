"""What the dispatcher asks of an array library, with NumPy's answers."""

import sys
from typing import Any

import numpy as np

from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError, UnsupportedError
from hwabs.protocols import Array

# These have no dtype of their own. NumPy's float64 scalar is a float too, so types are compared.
UNTYPED = frozenset({list, tuple, range, float, int, bool})


class Library:
    """NumPy, and whatever else `numpy.asarray` takes. Subclasses stand for other libraries."""

    def is_on_host(self, array: Any) -> bool:
        return not hasattr(array, "__cuda_array_interface__")

    def check(self, name: str, array: Any) -> None:
        """Refuse an array whose memory does not tell all that it means."""
        masked = sys.modules.get("numpy.ma")
        if masked and isinstance(array, masked.MaskedArray):
            raise ArgumentError(f"{name} is a masked array, whose mask would be ignored; fill it")

    def view(self, name: str, array: Any) -> Array:
        """The array's values, in place where the library allows that."""
        self.check(name, array)
        if not self.is_on_host(array):
            raise unreachable(name, array)
        return np.asarray(array)

    def describe(self, array: Any) -> Any:
        """The array's spec if that can be had without its values, and otherwise the array."""
        is_spec = (
            hasattr(array, "shape") and hasattr(array, "dtype") and not hasattr(array, "__array__")
        )
        return ArraySpec.of(array) if is_spec and self.is_on_host(array) else array

    def view_to_write(self, name: str, array: Any) -> Array:
        if not isinstance(array, np.ndarray):
            kind = type(array).__name__
            raise ArgumentError(f"{name} must be a NumPy array or a torch tensor, got {kind}")
        return self.view(name, array)

    def mark_written(self, array: Any) -> None:
        pass

    def wrap(self, result: Array, like: Any) -> Any:
        """A new result as an array of this library, to go with the argument `like`."""
        return result


class PassThrough(Library):
    """What needs no view: plain NumPy arrays, lists, specs and None."""

    def view(self, name: str, array: Any) -> Any:
        return array

    def describe(self, array: Any) -> Any:
        return array


NUMPY, PASS_THROUGH = Library(), PassThrough()


def unreachable(name: str, array: Any) -> UnsupportedError:
    return UnsupportedError(
        f"{name} is on the device {getattr(array, 'device', 'of a GPU')}, which the target cannot "
        "reach; move it to the CPU, or use a target that owns that device"
    )
