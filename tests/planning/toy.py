"""A stranger's backend with a planner. Its names try to pass for markup."""

import numpy as np

import hwabs
from hwabs.planning import share

HOSTILE = "</script><a href='https://example.com/'>[bold]x\x1b[2J</a>"


def plan_layer_norm(target, x, scale, bias, *, eps):
    width = x.shape[-1]
    rows = share(x.size // width, target.tiles)
    steps = [
        hwabs.Step("load", kind="exchange", bytes=rows * width * 4, overhead_cycles=rows * 10),
        hwabs.Step(HOSTILE, rows * width, work=rows, min_cycles=100),
    ]
    memory = {"x": rows * width * 4, HOSTILE: 16}
    breakdowns = {"pipe": {"V": 30, HOSTILE: 10}}
    return hwabs.Plan(target, steps, memory, clock_hz=1e6, breakdowns=breakdowns, advice="Shrink.")


def layer_norm(target, x, scale, bias, *, eps, out):
    out[...] = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


def crash(target, x, *, out):
    raise ZeroDivisionError("no luck")


@hwabs.hookimpl
def hwabs_targets():
    return [
        hwabs.TargetSpec("toy", tiles=4, ub_size=1024, simulated=True),
        hwabs.TargetSpec("toy_real", tiles=4, ub_size=1024),
    ]


@hwabs.hookimpl
def hwabs_kernels():
    return [
        hwabs.Kernel("layer_norm", layer_norm, plan=plan_layer_norm, dtypes=["float32"]),
        hwabs.Kernel("segsum", crash, targets=["toy_real"]),
    ]
