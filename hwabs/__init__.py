"""A hardware-backend layer: pluggable targets, one dispatcher and one conformance suite."""

from importlib import import_module, util

import lazy_loader

from hwabs.forking import no_fork

__version__ = "0.1.0"

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name != "torch":  # kept out of __all__, so that `import *` does not import PyTorch
        with no_fork:
            return _public(name)
    if util.find_spec("torch") is None:
        raise AttributeError("hwabs.torch needs PyTorch: install hwabs's [torch] extra")
    return import_module("hwabs.torch")
