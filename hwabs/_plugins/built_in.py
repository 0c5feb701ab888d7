"""The core as a plugin: the built-in ops, the commands and the `reference` target.

That target runs each op's float64 definition, and rounds once to the result's dtype.
"""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

import attrs
import numpy as np

from hwabs._kernels import Kernel
from hwabs._plugins.plugin import Plugin, Standing
from hwabs._schema.reference import run_reference
from hwabs._schema.schema import BUILT_IN, Schema
from hwabs._specs import ArraySpec
from hwabs.errors import PluginError
from hwabs.protocols import Array, Op, Target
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
    # By name, like the commands: the ops' public functions call the dispatcher, which lies above.
    ops = tuple(Schema.of(op, BUILT_IN) for op in resolve_name("hwabs.ops:_BUILT_IN"))
    commands = {name: f"hwabs.cli._commands.{name}:command" for name in COMMANDS}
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
                        f"where the op states {out.shape}"
                    )
                out[...] = result

    return launch
