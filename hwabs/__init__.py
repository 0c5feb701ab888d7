"""A hardware-backend layer: pluggable targets, one dispatcher and one conformance suite."""

from importlib import import_module, util

import lazy_loader

from hwabs._system import thread_count as _thread_count  # noqa: F401  # for threadpoolctl to find
from hwabs._system.forking import no_fork
from hwabs._system.signals import holding_signals as _holding_signals

__version__ = "0.1.0"

# Each name is imported on first use. `__init__.pyi` gives type checkers the same names.
_public, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "ops": [
            "embedding_pooling",
            "layer_norm",
            "norm_ce",
            "normalize",
            "pooling",
            "segsum",
            "sparse_embedding",
        ],
        "_dispatch.current_target": ["get_target", "set_default_target", "use"],
        "_dispatch.dispatcher": ["dispatch"],
        "_dispatch.explanation": ["Explanation"],
        "_dispatch.introspection": [
            "cycles",
            "explain",
            "get_op",
            "list_ops",
            "list_rewriters",
            "list_targets",
            "plan",
        ],
        "_dispatch.profiling": ["profile"],
        "_kernels": ["Kernel"],
        "_plugins.registry": ["register", "unregister"],
        "_plugins.snapshot": ["snapshot"],
        "_schema.arrays": ["Floats", "Integers"],
        "_schema.base": ["BaseOp"],
        "_schema.case": ["Case"],
        "_specs": ["ArraySpec"],
        "conformance": ["check", "conform"],
        "errors": [
            "ArgumentError",
            "CapacityError",
            "ConfigError",
            "HwabsError",
            "PluginError",
            "UnknownNameError",
            "UnsupportedError",
        ],
        "hookspecs": ["hookimpl"],
        "planning": ["Plan", "Step"],
        "protocols": ["Device", "Op", "Placement", "Target"],
        "targets": ["TargetSpec"],
    },
)


def __getattr__(name: str) -> object:
    if name != "torch":  # kept out of __all__, so that `import *` does not import PyTorch
        with no_fork, _holding_signals():
            globals()[name] = _public(name)
        return globals()[name]
    if util.find_spec("torch") is None:
        raise AttributeError("hwabs.torch needs PyTorch: install hwabs's [torch] extra")
    with _holding_signals():
        return import_module("hwabs.torch")
