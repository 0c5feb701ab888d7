"""A target whose one kernel is right until a test spoils it."""

from types import SimpleNamespace

import hwabs
from tests.zoo.any_op import GOOD

SOURCE = """
import os
import numpy as np
import hwabs

def layer_norm(target, x, scale, bias, *, eps, out):
    out[...] = hwabs.layer_norm(x, scale, bias, eps=eps, target="reference")
    {spoil}

@hwabs.hookimpl
def hwabs_targets():
    return [hwabs.TargetSpec("acme", tiles=4, workers=2, ub_size=4096)]

@hwabs.hookimpl
def hwabs_kernels():
    return [hwabs.Kernel("layer_norm", layer_norm, dtypes=["float32"])]
"""
LAST_COLUMN = "out[..., -1] += x.shape[-1] == 17"


def write(folder, spoil="pass"):
    path = folder / f"acme_{folder.name}.py"
    path.write_text(SOURCE.format(spoil=spoil))
    return path


def register(spoil=None, *, run=None, target=None, ops=(), op="layer_norm", **options):
    """`spoil(x, out)` runs after the right kernel."""
    right = GOOD["layer_norm"]

    def kernel(target, x, scale, bias, *, eps, out):
        right(target, x, scale, bias, eps=eps, out=out)
        if spoil:
            spoil(x, out)

    target = target or hwabs.TargetSpec("acme", tiles=4, workers=2, ub_size=4096)
    kernels = [hwabs.Kernel(op, run or kernel, **{"dtypes": "float32", **options})]
    hooks = SimpleNamespace(
        hwabs_targets=hwabs.hookimpl(lambda: [target]),
        hwabs_kernels=hwabs.hookimpl(lambda: kernels),
        hwabs_ops=hwabs.hookimpl(lambda: list(ops)),
    )
    hwabs.register(hooks, "acme")


def quick(target="acme", **options):
    return hwabs.conform(target, **{"level": "quick", "jobs": 1, **options})


def cases(report, status):
    return [result.case for result in report.results if result.status == status]
