"""Which rewriters run, and which are made to rewrite even where that would be slower."""

from collections.abc import Iterable, Sequence

import attrs

import hwabs
from hwabs.text import did_you_mean
from hwabs_xla_cpu.fusion.patterns import lookup, pooling
from hwabs_xla_cpu.fusion.rewriter import Rewriter

Names = str | Iterable[str]

BUILT_IN = (lookup.REWRITER, pooling.POOLING, pooling.CHAIN)


@attrs.frozen
class Selection:
    names: tuple[str, ...]  # of every rewriter, on or off
    enabled: tuple[Rewriter, ...]  # highest benefit first
    forced: frozenset[str]


def select(disable: Names = (), force: Names = ()) -> Selection:
    """The built-in rewriters and those of plugins, less the disabled ones."""
    offered = [each for each in hwabs.list_rewriters() if isinstance(each, Rewriter)]
    return choose([*BUILT_IN, *offered], disable, force)


def choose(rewriters: Sequence[Rewriter], disable: Names = (), force: Names = ()) -> Selection:
    names = tuple(rewriter.name for rewriter in rewriters)
    if taken := [name for name in names if names.count(name) > 1]:
        raise hwabs.PluginError(f"a plugin's rewriter has the built-in name {taken[0]!r}")
    off, forced = _known(disable, names), _known(force, names)
    enabled = [each for each in rewriters if off.isdisjoint((each.name, *each.needs))]
    if clash := forced - {each.name for each in enabled}:
        raise hwabs.ArgumentError(f"the rewriter {min(clash)!r} is both forced and switched off")
    return Selection(names, tuple(sorted(enabled, key=lambda each: -each.benefit)), forced)


def _known(given: Names, names: tuple[str, ...]) -> frozenset[str]:
    chosen = frozenset([given] if isinstance(given, str) else given)
    for name in chosen.difference(names):
        hint = did_you_mean(str(name), names)
        raise hwabs.UnknownNameError(f"unknown rewriter {name!r}. {hint}")
    return chosen
