"""The values that an example suggests for each of its arrays."""

from enum import Enum, auto

import numpy as np
from attrs import frozen
from numpy.random import Generator

from hwabs._schema.inference import has_equal_halves
from hwabs.dtypes import finfo, is_inexact
from hwabs.protocols import Array


class Sign(Enum):
    ANY = auto()
    POSITIVE = auto()
    NEGATIVE = auto()
    FRACTION = auto()  # between 0 and 1, as a probability is


@frozen(eq=False)
class Domain:
    """That of an array whose elements are independent of each other."""

    samples: Array  # the example's values in order, with real and imaginary parts apart
    dtype: np.dtype[np.generic]
    sign: Sign

    @classmethod
    def of(cls, name: str, array: Array) -> "Domain | None":
        """None for an array with a structure, such as a mask or a triangle, which is left alone."""
        if not array.size or array.dtype == bool:
            return None
        if not is_inexact(array.dtype):
            samples = np.sort(array, None)
            is_ordered = array.size > 3 and (samples == array.ravel()).all()
            return None if is_ordered else cls(samples, array.dtype, _sign_of(samples))
        values = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
        values = values.astype(np.float64)
        if "mask" in name or not np.isfinite(values).all():
            return None
        if np.ptp(values) == 0 and values.flat[0] in (0, 1) and values.size > 1:
            return cls(np.array([0.5, 1.5]), array.dtype, Sign.POSITIVE)  # a weight or a bias
        if _has_structure(values):
            return None
        samples = np.sort(values, None)
        if len(samples) > 4096:
            samples = samples[np.linspace(0, len(samples) - 1, 4096).astype(int)]
        return cls(samples, array.dtype, _sign_of(samples))

    def draw(self, shape: tuple[int, ...], rng: Generator) -> Array:
        """New values that are distributed as the example's are. Floats are in float64."""
        if not is_inexact(self.dtype):
            return np.asarray(rng.choice(self.samples, shape))
        real, imaginary = (
            np.interp(rng.random(shape), np.linspace(0, 1, len(self.samples)), self.samples)
            if is_needed
            else 0
            for is_needed in (True, self.dtype.kind == "c")
        )
        return np.asarray(real + 1j * imaginary if self.dtype.kind == "c" else real)

    def confined(self, values: Array) -> Array | None:
        """Float values with the example's sign and dtype, or None if they cannot be given those."""
        if self.sign is not Sign.ANY and self.dtype.kind != "c":
            values = np.abs(values) * (-1 if self.sign is Sign.NEGATIVE else 1)
        # A kernel that rounds to float16 on the way needs room for a sum of a few.
        if np.abs(values).max(initial=0) > float(finfo(self.dtype).max) / 8:
            return None
        stored: Array = np.asarray(values).astype(self.dtype)
        if self.sign is Sign.ANY:
            return stored
        size = np.abs(stored).astype(np.float64)
        has_new_zeros = self.samples.all() and not size.all()
        is_outside = self.sign is Sign.FRACTION and (size > 1).any()
        return None if has_new_zeros or is_outside else stored


def _sign_of(samples: Array) -> Sign:
    if samples[0] >= 0:
        return Sign.FRACTION if samples[-1] <= 1 else Sign.POSITIVE
    return Sign.NEGATIVE if samples[-1] <= 0 else Sign.ANY


def _has_structure(values: Array) -> bool:
    if values.size < 8:
        return False
    rows = values.reshape(-1, values.shape[-1])
    is_ordered = rows.shape[1] > 3 and (np.sort(rows) == rows).all()
    is_few = np.count_nonzero(values) < 0.8 * values.size or len(np.unique(values)) < 4
    if is_ordered or is_few or has_equal_halves(values, -1):
        return True
    if values.ndim < 2 or not values.shape[-1] == values.shape[-2] > 1:
        return False
    diagonal = np.abs(np.diagonal(values, 0, -1, -2))
    is_symmetric = np.array_equal(values, np.swapaxes(values, -1, -2))
    return bool(is_symmetric or diagonal.min() > np.abs(values).mean())
