"""PyTorch and JAX arrays as NumPy views, and back. Neither is imported unless the user has."""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import call
from types import NoneType
from typing import Any

import numpy as np

from hwabs._specs import ArraySpec
from hwabs.dtypes import as_dtype
from hwabs.errors import ArgumentError, UnsupportedError
from hwabs.protocols import Array

# These have no dtype of their own. NumPy's float64 scalar is a float too, so types are compared.
UNTYPED = frozenset({list, tuple, range, float, int, bool})


class Library:
    """NumPy, and whatever else `numpy.asarray` takes. Subclasses stand for other libraries."""

    def is_on_host(self, array: Any) -> bool:
        return not hasattr(array, "__cuda_array_interface__")

    def check(self, name: str, array: Any) -> None:
        """Refuse an array that carries more than its values."""
        masked = sys.modules.get("numpy.ma")
        if masked and isinstance(array, masked.MaskedArray):
            raise ArgumentError(f"{name} is a masked array, whose mask would be ignored; fill it")

    def view(self, name: str, array: Any) -> Array:
        """The array's values, in place where the library allows that."""
        self.check(name, array)
        if not self.is_on_host(array):
            raise _unreachable(name, array)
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
        return result


class AsItIs(Library):
    """What needs no view: plain NumPy arrays, lists, specs and None."""

    def view(self, name: str, array: Any) -> Any:
        return array

    def describe(self, array: Any) -> Any:
        return array


class Torch(Library):
    def __init__(self, torch: Any) -> None:
        self.torch, self.forward_ad = torch, torch.autograd.forward_ad
        self.bfloat16 = torch.bfloat16
        self._is_jit_tracing = torch._C._is_tracing  # what torch.jit.is_tracing calls, in less time
        self._fx_tracer = partial(torch._C._get_dispatch_mode, torch._C._TorchDispatchModeKey.PROXY)

    def is_on_host(self, array: Any) -> bool:
        return bool(array.is_cpu)

    def is_tracing(self) -> bool:
        return bool(self._is_jit_tracing() or self._fx_tracer())

    def is_recording(self) -> bool:
        """Whether a tensor may carry what `requires_grad` does not show."""
        return bool(self.forward_ad._current_level >= 0 or self.is_tracing())

    def needs_gradients(self, array: Any) -> bool:
        if array.requires_grad and self.torch.is_grad_enabled():
            return True
        forward = self.forward_ad
        return forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None

    def check(self, name: str, array: Any) -> None:
        if self.needs_gradients(array):
            raise ArgumentError(
                f"{name} requires gradients, which hwabs does not compute; "
                "call it under torch.no_grad(), or detach the tensor"
            )
        if self.is_tracing():
            raise ArgumentError(f"{name} is being traced, which would freeze the result")

    def quick_views(self, tensors: Sequence[Any], first: Any) -> tuple[Any, ...] | None:
        """All that `view` would give, in half the time; None if any tensor needs its care."""
        if first.dtype is self.bfloat16 or self.is_recording():
            return None
        try:  # `numpy` itself refuses gradients, devices and other layouts
            return tuple([None if tensor is None else tensor.numpy() for tensor in tensors])
        except (TypeError, RuntimeError):
            return None

    def view(self, name: str, array: Any) -> Array:
        if array.requires_grad or self.is_recording():
            self.check(name, array)
        if not array.is_cpu:
            raise _unreachable(name, array)
        try:
            if array.dtype is self.bfloat16:  # which torch will not give to NumPy
                view: Array = array.view(self.torch.int16).numpy().view(as_dtype("bfloat16"))
            else:
                view = array.numpy()
        except (TypeError, RuntimeError) as error:
            if array.is_neg():  # the imaginary part of a conjugate, negated only when read
                return self.view(name, array.resolve_neg())
            raise ArgumentError(f"{name} must be a plain dense tensor: {error}") from error
        return view

    def describe(self, array: Any) -> ArraySpec:
        return ArraySpec.of(array)

    def view_to_write(self, name: str, array: Any) -> Array:
        if array.is_neg():
            raise ArgumentError(f"{name} must not be a lazily negated tensor")
        return self.view(name, array)

    def mark_written(self, array: Any) -> None:
        self.torch.autograd.graph.increment_version(array)

    def wrap(self, result: Array, like: Any) -> Any:
        if result.dtype.kind == "V":
            return self.torch.from_numpy(result.view(np.int16)).view(self.bfloat16)
        return self.torch.from_numpy(result)


class Jax(Library):
    def __init__(self, jax: Any) -> None:
        self.jax = jax

    def is_on_host(self, array: Any) -> bool:
        return next(iter(array.sharding.device_set)).platform == "cpu"  # type: ignore[no-any-return]

    def view_to_write(self, name: str, array: Any) -> Array:
        raise ArgumentError(f"{name} is a JAX array, which is read-only; use the result instead")

    def wrap(self, result: Array, like: Any) -> Any:
        # Tied to one of a sharded array's devices, the result could not be combined with it.
        devices = like.devices() if like.committed else ()
        device = next(iter(devices)) if len(devices) == 1 else None
        if result.dtype == np.float64:
            with self.jax.enable_x64(True):  # or JAX would narrow it without a word
                return self.jax.device_put(result, device, may_alias=True)
        return self.jax.device_put(result, device, may_alias=True)


class JaxTracer(Jax):
    """An array inside `jax.jit` or the like, whose values do not exist yet."""

    def is_on_host(self, array: Any) -> bool:
        return True

    def view(self, name: str, array: Any) -> Array:
        return np.broadcast_to(np.zeros((), array.dtype), array.shape)


NUMPY, AS_IT_IS = Library(), AsItIs()


def _find_library(kind: type) -> Library:
    if kind in UNTYPED or kind in (np.ndarray, ArraySpec, NoneType):
        return AS_IT_IS
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return Torch(torch)
    if jax := sys.modules.get("jax"):
        if issubclass(kind, jax.core.Tracer):
            return JaxTracer(jax)
        if issubclass(kind, jax.Array):
            return Jax(jax)
    return NUMPY


library_of: Callable[[type], Library] = lru_cache(maxsize=64)(_find_library)


class Mix:
    """What follows from the types of a call's arrays."""

    def __init__(self, *kinds: type) -> None:
        self.libraries = [library_of(kind) for kind in kinds]
        self.has_lists = not UNTYPED.isdisjoint(kinds)
        self.has_specs = ArraySpec in kinds
        self.is_traced = any(isinstance(library, JaxTracer) for library in self.libraries)
        # The results are of the kind of the first real array.
        self.leader = next((n for n, k in enumerate(kinds) if k not in {*UNTYPED, NoneType}), 0)
        self.wrap = self.libraries[self.leader].wrap
        self._views = [library.view for library in self.libraries]
        torches = [library for library in self.libraries if isinstance(library, Torch)]
        is_all_torch = len(torches) + kinds.count(NoneType) == len(kinds)
        self._quick_views = torches[0].quick_views if torches and is_all_torch else None

    def view(self, names: Sequence[str], arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Each array as a NumPy view. Lists, specs and None stay as they are."""
        if self._quick_views and (views := self._quick_views(arrays, arrays[self.leader])):
            return views
        return tuple(map(call, self._views, names, arrays))


mix_of: Callable[..., Mix] = lru_cache(maxsize=256)(Mix)


def view_all(names: Sequence[str], arrays: Sequence[Any]) -> tuple[Any, ...]:
    return mix_of(*map(type, arrays)).view(names, arrays)


def _unreachable(name: str, array: Any) -> UnsupportedError:
    return UnsupportedError(
        f"{name} is on the device {getattr(array, 'device', 'of a GPU')}, which the target cannot "
        "reach; move it to the CPU, or use a target that owns that device"
    )
