"""Whole PyTorch models on a target."""

from hwabs.torch._offload import offload

__all__ = ["offload"]
