"""Which library each of a call's arrays belongs to. No library is imported unless the user has."""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import call
from types import NoneType
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from hwabs._frameworks.library import NUMPY, PASS_THROUGH, UNTYPED, Library
from hwabs._specs import ArraySpec
from hwabs._system.signals import preload

if TYPE_CHECKING:
    from hwabs._frameworks.torch_library import Torch


def _find_library(kind: type) -> Library:
    if kind in UNTYPED or kind in (ndarray, ArraySpec, NoneType):
        return PASS_THROUGH
    if torch := _torch_if_tensor(kind):
        return torch
    if (jax := sys.modules.get("jax")) and (_is_tracer(kind) or issubclass(kind, jax.Array)):
        preload("hwabs._frameworks.jax_library")
        from hwabs._frameworks.jax_library import JAX, JAX_TRACER

        return JAX_TRACER if _is_tracer(kind) else JAX
    return NUMPY


library_of: Callable[[type], Library] = lru_cache(maxsize=64)(_find_library)


def _torch_if_tensor(kind: type) -> "Torch | None":
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        preload("hwabs._frameworks.torch_library")
        from hwabs._frameworks.torch_library import TORCH

        return TORCH
    return None


def _is_tracer(kind: type) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and issubclass(kind, jax.core.Tracer)


class OperandTypes:
    """What follows from the types of a call's operands: `inputs` arrays, then those of `out`."""

    def __init__(self, inputs: int, *kinds: type) -> None:
        self.has_lists = not UNTYPED.isdisjoint(kinds[:inputs])
        self.has_specs = ArraySpec in kinds
        self.has_tracers = any(map(_is_tracer, kinds[:inputs]))
        # The results belong to the library of the first real array.
        arrays = (n for n in range(inputs) if kinds[n] not in {*UNTYPED, NoneType})
        self.leader = next(arrays, 0)
        self.result_library = library_of(kinds[self.leader])
        self.torch = next(filter(None, map(_torch_if_tensor, kinds)), None)  # if any is a tensor
        self._views = [library_of(kind).view for kind in kinds[:inputs]]

    def view(self, names: Sequence[str], arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Each input as a NumPy view. Lists, specs and None stay as they are."""
        return tuple(map(call, self._views, names, arrays))


operand_types: Callable[..., OperandTypes] = lru_cache(maxsize=256)(OperandTypes)


def view_all(names: Sequence[str], arrays: Sequence[Any]) -> tuple[Any, ...]:
    return operand_types(len(arrays), *map(type, arrays)).view(names, arrays)
