"""Whole PyTorch models on a target, and help for backends whose arrays are tensors."""

from hwabs._frameworks.torch_memory import placement_of
from hwabs.torch._offload import offload

__all__ = ["offload", "placement_of"]
