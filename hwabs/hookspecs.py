"""The hooks that a plugin may implement. All but `hwabs_cycles` are called once, at load."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pluggy

from hwabs._kernels import Kernel
from hwabs.protocols import Op, Target

__all__ = ["hookimpl"]

hookspec = pluggy.HookspecMarker("hwabs")
hookimpl = pluggy.HookimplMarker("hwabs")


@hookspec
def hwabs_targets() -> Iterable[Target] | None:
    """The plugin's machines. The plugin's own name selects the first."""


@hookspec
def hwabs_kernels() -> Iterable[Kernel] | None:
    """Kernels for the plugin's targets, or for another plugin's."""


@hookspec
def hwabs_ops() -> Iterable[Op] | None:
    """New ops."""


@hookspec
def hwabs_commands() -> Mapping[str, Any] | None:
    """Commands for `hwabs` by name: each a click command or a `"module:attribute"` string."""


@hookspec
def hwabs_rewriters() -> Iterable[Any] | None:
    """Graph rewriters, each with a `name`, for a backend that rewrites whole programs."""


@hookspec(firstresult=True)
def hwabs_cycles(
    target: Target, instruction: str, shapes: Sequence[tuple[int, ...]], dtype: Any
) -> int | None:
    """The estimated cycles of one instruction, or None for a target that is not modelled."""
