"""JAX arrays as the arguments and results of ops."""

from typing import Any

import jax

from hwabs._frameworks.jax_memory import check_dtype, check_not_deleted, jax_array_of, view_of
from hwabs._frameworks.library import Library, unreachable
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError
from hwabs.protocols import Array


class Jax(Library):
    def is_on_host(self, array: Any) -> bool:
        return bool(next(iter(array.sharding.device_set)).platform == "cpu")

    def check(self, name: str, array: Any) -> None:
        check_dtype(name, array)
        check_not_deleted(name, array)

    def view(self, name: str, array: Any) -> Array:
        if not self.is_on_host(array):
            raise unreachable(name, array)
        return view_of(name, array)

    def describe(self, array: Any) -> ArraySpec:
        check_dtype("an array", array)
        return ArraySpec.of(array)

    def view_to_write(self, name: str, array: Any) -> Array:
        raise ArgumentError(f"{name} is a JAX array, which is read-only; use the result instead")

    def wrap(self, result: Array, like: Any) -> Any:
        # Tied to one of a sharded array's devices, the result could not be combined with it.
        devices = like.devices() if like.committed else ()
        return jax_array_of(result, next(iter(devices)) if len(devices) == 1 else None)


class JaxTracer(Jax):
    """An array inside `jax.jit` or the like, whose values do not exist yet."""

    def is_on_host(self, array: Any) -> bool:
        return True

    def view(self, name: str, array: Any) -> Any:
        """The spec stands in for the values."""
        if not isinstance(array, jax.Array):
            raise ArgumentError(f"{name} is a {jax.typeof(array)}, not an array; read it first")
        check_dtype(name, array)
        return ArraySpec.of(array)


JAX, JAX_TRACER = Jax(), JaxTracer()
