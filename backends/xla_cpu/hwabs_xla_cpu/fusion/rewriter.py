"""What a rewriter is, and what it may answer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from hwabs_xla_cpu.fusion.graph import Node


@attrs.frozen
class Match:
    """A root that equals `replacement(*operands)`, where `replacement` is a JAX function.

    `slower` says why the rewrite would not pay; it is then made only on request. `contains` gives
    the patterns that this match covers, by rewriter name, each with a node that identifies it.
    By default that is the rewriter's own, at the root.
    """

    operands: Sequence[Node]
    replacement: Callable[..., Any]
    description: str = ""
    slower: str | None = None
    contains: Mapping[str, Node] = attrs.Factory(dict)


class NearMiss(Exception):
    """Raised by a rewriter that recognises its pattern but cannot prove one of its conditions.

    `at` is the node at fault, the root by default. If `final`, no rewriter is tried there.
    """

    def __init__(self, reason: str, at: Node | None = None, *, final: bool = False) -> None:
        super().__init__(reason)
        self.at = at
        self.final = final


def _as_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@attrs.frozen
class Rewriter:
    """A pattern to look for at each operation named in `root`.

    Where several could match, the one with the greatest `benefit` gets the operation. Switching
    off one of the rewriters that this one `needs` switches off this one too.
    """

    name: str
    benefit: int
    root: tuple[str, ...] = attrs.field(converter=_as_tuple)
    match: Callable[[Node], Match | None]
    needs: tuple[str, ...] = ()
