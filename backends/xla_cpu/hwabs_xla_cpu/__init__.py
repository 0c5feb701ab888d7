"""The tuned CPU backend, and the embedding and pooling fusions for XLA programs."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from hwabs_xla_cpu.fusion.primitive import Fused

__all__ = ["fuse"]

P = ParamSpec("P")
R = TypeVar("R")


def fuse(
    function: Callable[P, R],
    *,
    disable: str | Iterable[str] = (),
    force: str | Iterable[str] = (),
    **jit_options: Any,
) -> "Fused[P, R]":
    """`jax.jit(function)`, with its embedding lookups and poolings run by the CPU kernels.

    `disable` names rewriters to switch off. `force` names those to apply even where they would be
    slower than XLA's own code. Other keywords go to `jax.jit`. The result's `report(*args)` says
    what is fused for those arguments, and why anything that came close is not.
    """
    from hwabs_xla_cpu.fusion.requirements import require_jax

    require_jax()
    from hwabs_xla_cpu.fusion.primitive import fused_jit
    from hwabs_xla_cpu.fusion.selection import select

    return fused_jit(function, select(disable, force), jit_options)
