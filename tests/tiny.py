"""Tiny real plugins."""

import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np

import hwabs

X = np.arange(12, dtype=np.float32).reshape(3, 4) ** 2


def plugin(**offers):
    """A plugin whose hook `hwabs_NAME` gives `offers[NAME]`."""

    def hook(offer):
        return hwabs.hookimpl(lambda: offer)

    return SimpleNamespace(**{f"hwabs_{name}": hook(offer) for name, offer in offers.items()})


def backend(name, *kernels):
    hwabs.register(plugin(targets=[hwabs.TargetSpec(name, 4, 2, 65536)], kernels=kernels), name)


def filling(value, **options):
    """A layer_norm kernel that shows which kernel ran."""

    def fill(target, x, scale, bias, *, eps, out):
        out[...] = value

    fill.__qualname__ = f"fill_{value}"
    return hwabs.Kernel("layer_norm", fill, **options)


def ran(target=None, x=X):
    return hwabs.layer_norm(x, target=target).flat[0]


def source(target, value=1):
    """The text of a backend module."""
    return textwrap.dedent(f"""
        import hwabs

        def layer_norm(target, x, scale, bias, *, eps, out):
            out[...] = {value}

        @hwabs.hookimpl
        def hwabs_targets():
            return [hwabs.TargetSpec({target!r}, tiles=4, workers=2, ub_size=65536)]

        @hwabs.hookimpl
        def hwabs_kernels():
            return [hwabs.Kernel("layer_norm", layer_norm)]
    """)


def python(code, **options):
    """What a fresh interpreter prints."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
