"""The core as a plugin: the built-in ops, the commands and the `reference` target.

That target runs each op's float64 definition, and rounds once to the result's dtype.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

from hwabs.errors import PluginError
from hwabs.kernels import Kernel
from hwabs.loading.plugins import Plugin, Standing
from hwabs.ops import BUILT_IN
from hwabs.ops.base import run_reference
from hwabs.ops.binding import Form
from hwabs.protocols import Array, Op, Target
from hwabs.specs import ArraySpec
from hwabs.targets import TargetSpec

REFERENCE = TargetSpec("reference", description="each op's definition, in float64 NumPy")
COMMANDS = (
    "targets",
    "ops",
    "plugins",
    "explain",
    "run",
    "conform",
    "plan",
    "compare",
    "cycles",
    "bench",
    "new",
)


def core_plugin() -> Plugin:
    ops = tuple(map(Form.of, BUILT_IN))
    commands = {name: f"hwabs.cli.{name}:command" for name in COMMANDS}
    core = Plugin("core", "hwabs", Standing.BUILT_IN)
    return attrs.evolve(core, targets=(REFERENCE,), ops=ops, commands=commands)


def reference_kernel(op: Op) -> Kernel:
    return Kernel(op.name, prepare=partial(prepare, op), strided=True)


def prepare(op: Op, target: Target, /, *specs: ArraySpec, **attrs: Any) -> Callable[..., None]:
    def launch(*operands: Array) -> None:
        results = run_reference(op, *operands[: len(specs)], **attrs)
        with np.errstate(all="ignore"):  # too large for the dtype is infinity, not a warning
            for out, result in zip(operands[len(specs) :], results, strict=True):
                if result.shape != out.shape:
                    raise PluginError(
                        f"the reference of op {op.name!r} gave shape {result.shape}, "
                        f"where its outputs gave {out.shape}"
                    )
                out[...] = result

    return launch
