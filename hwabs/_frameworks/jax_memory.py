"""A JAX array's values as a NumPy array, and a NumPy array as a JAX array."""

from typing import Any

import jax
import numpy as np

from hwabs.errors import ArgumentError
from hwabs.protocols import Array


def check_dtype(name: str, array: Any) -> None:
    if jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key):
        raise ArgumentError(f"{name} holds PRNG keys; jax.random.key_data gives their numbers")
    if not isinstance(array.dtype, np.dtype) or array.dtype == jax.dtypes.float0:
        raise ArgumentError(f"{name} has the dtype {array.dtype}, which hwabs cannot read")


def check_not_deleted(name: str, array: Any) -> None:
    if not isinstance(array, jax.core.Tracer) and array.is_deleted():
        raise ArgumentError(f"{name} has been deleted, or donated to a function") from None


def view_of(name: str, array: Any) -> Array:
    """The values on the host: in place if one CPU device holds them all, or else a copy."""
    try:
        return np.asarray(array)
    except (RuntimeError, TypeError, ValueError) as error:
        check_dtype(name, array)
        check_not_deleted(name, array)
        raise ArgumentError(f"{name} cannot be read: {error}") from error


def check_jax_has(dtype: np.dtype[Any]) -> None:
    try:
        jax.numpy.result_type(jax.dtypes.canonicalize_dtype(dtype))
    except TypeError:
        message = f"a JAX array cannot hold {dtype} values; use NumPy arrays instead"
        raise ArgumentError(message) from None


def jax_array_of(array: Array, device: Any = None) -> Any:
    """A JAX array of the same dtype, on the array's own memory where JAX can use that."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    try:
        if array.itemsize < 8:
            return jax.device_put(array, device, may_alias=True)
        with jax.enable_x64(True):  # or JAX would narrow it without a word
            return jax.device_put(array, device, may_alias=True)
    except TypeError:
        check_jax_has(array.dtype)
        raise
