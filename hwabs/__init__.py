"""A hardware-backend layer: pluggable targets, one dispatcher and one conformance suite."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from hwabs.dispatcher import dispatch
from hwabs.errors import (
    ArgumentError,
    CapacityError,
    ConfigError,
    HwabsError,
    PluginError,
    UnknownNameError,
    UnsupportedError,
)
from hwabs.explanation import Explanation
from hwabs.functions import (
    embedding_pooling,
    layer_norm,
    norm_ce,
    normalize,
    pooling,
    segsum,
    sparse_embedding,
)
from hwabs.hookspecs import hookimpl
from hwabs.kernels import Kernel
from hwabs.ops.base import BaseOp
from hwabs.profiling import profile
from hwabs.protocols import Device, Op, Placement, Target
from hwabs.queries import cycles, explain, get_op, list_ops, list_rewriters, list_targets, plan
from hwabs.registry import register, unregister
from hwabs.scope import get_target, set_default_target, use
from hwabs.specs import ArraySpec
from hwabs.targets import TargetSpec

if TYPE_CHECKING:
    from hwabs.conformance import conform
    from hwabs.ops.case import Case
    from hwabs.planning import Plan, Step

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ArraySpec",
    "BaseOp",
    "CapacityError",
    "Case",
    "ConfigError",
    "Device",
    "Explanation",
    "HwabsError",
    "Kernel",
    "Op",
    "Placement",
    "Plan",
    "PluginError",
    "Step",
    "Target",
    "TargetSpec",
    "UnknownNameError",
    "UnsupportedError",
    "conform",
    "cycles",
    "dispatch",
    "embedding_pooling",
    "explain",
    "get_op",
    "get_target",
    "hookimpl",
    "layer_norm",
    "list_ops",
    "list_rewriters",
    "list_targets",
    "norm_ce",
    "normalize",
    "plan",
    "pooling",
    "profile",
    "register",
    "segsum",
    "set_default_target",
    "sparse_embedding",
    "unregister",
    "use",
]

# Imported on first use, to keep `import hwabs` near `import numpy`.
_LAZY = {
    "Case": "hwabs.ops.case",
    "Plan": "hwabs.planning",
    "Step": "hwabs.planning",
    "conform": "hwabs.conformance",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name == "torch":
            if find_spec("torch") is None:
                raise AttributeError("hwabs.torch needs PyTorch: install hwabs's [torch] extra")
            return import_module("hwabs.torch")
        if name in _LAZY:
            return getattr(import_module(_LAZY[name]), name)
        raise AttributeError(f"module 'hwabs' has no attribute {name!r}")
