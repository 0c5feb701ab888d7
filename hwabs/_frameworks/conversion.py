"""Moving arrays between NumPy and the frameworks on request, which may import the framework."""

import sys
from typing import Any

import numpy as np

from hwabs._system.signals import preload
from hwabs.errors import ArgumentError
from hwabs.protocols import Array
from hwabs.text import did_you_mean

FRAMEWORKS = ("numpy", "torch", "jax")


def to_framework(array: Array, framework: str, device: Any = None) -> Any:
    """A NumPy array as an array of `framework`, with the same dtype.

    On the host the result shares the array's memory and strides where the framework can, even if
    the array is read-only. `device` is the framework's own, or a name such as "cpu" or "cuda:1".
    """
    if framework == "torch":
        preload("hwabs._frameworks.torch_memory")
        from hwabs._frameworks.torch_memory import tensor_of

        tensor = tensor_of(np.asarray(array))
        return tensor if device is None else tensor.to(device)
    if framework == "jax":
        preload("hwabs._frameworks.jax_memory")
        from hwabs._frameworks.jax_memory import jax_array_of

        return jax_array_of(np.asarray(array), _jax_device(device))
    if framework != "numpy":
        raise ArgumentError(
            f"unknown framework {framework!r}. {did_you_mean(str(framework), FRAMEWORKS)}"
        )
    if device not in (None, "cpu"):
        raise ArgumentError(f"NumPy arrays cannot be on the device {device!r}")
    return array


def _jax_device(device: Any) -> Any:
    import jax

    if not isinstance(device, str):
        return device
    platform, _, index = device.partition(":")
    try:
        return jax.local_devices(backend=platform)[int(index or 0)]
    except (RuntimeError, ValueError, IndexError) as error:
        raise ArgumentError(f"JAX has no device {device!r}: {error}") from None


def to_numpy(array: Any) -> Array:
    """The values of any framework's array, from any device. On the host they may be shared."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        from hwabs._frameworks import torch_memory

        return torch_memory.view_of("the array", array)
    if (jax := sys.modules.get("jax")) and isinstance(array, jax.Array):
        from hwabs._frameworks import jax_memory

        return jax_memory.view_of("the array", array)
    return np.asarray(array)
