"""Which op a call by name means. `_plugins/op_names.py` has the reasons."""

from collections.abc import Sequence
from contextlib import suppress

from hwabs._dispatch.current_target import TargetLike, current
from hwabs._plugins.plugin import Plugin, Standing
from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.table import DispatchTable
from hwabs._schema.schema import Schema
from hwabs.errors import PluginError
from hwabs.protocols import Target
from hwabs.text import plain


def find_op(table: DispatchTable, name: object, target: TargetLike | None = None) -> Schema:
    named = table.ops_named(name)
    if len(named) == 1:
        return named[0]
    meant = ops_meant(table, name, current(table, target))
    if len(meant) == 1:
        return meant[0]
    built_in, other = meant
    plugin = table.loaded[other.plugin]
    raise PluginError(
        plain(
            f"{name!r} is both a built-in op and an op of plugin {plugin.name!r} "
            f"({plugin.origin}), and the targets could run either. "
            f"Write {built_in.full_name!r} or {other.full_name!r}"
        )
    )


def ops_meant(table: DispatchTable, name: object, targets: Sequence[Target]) -> list[Schema]:
    """The op that the name means on these targets, or both ops if nothing decides.

    The first target with a kernel for either decides, so that a fallback computes the same thing.
    But if that gives the built-in op, the list may be older than that op, and may have reached the
    plugin's op on a later target.
    """
    named = table.ops_named(name)
    if len(named) == 1:
        return named
    first, *later = [m for t in targets if (m := _meant_on(table, named, t))] or [named[:1]]
    is_declined = table.config.settings(named[1].plugin).priority < 0
    is_doubtful = first == named[:1] and not is_declined and any(named[1] in m for m in later)
    return named if is_doubtful else first


def _meant_on(table: DispatchTable, named: list[Schema], target: Target) -> list[Schema]:
    runnable = [schema for schema in named if table.kernels(target, schema)]
    if len(runnable) < 2:
        return runnable
    built_in, other = named
    priority = table.config.settings(other.plugin).priority
    if priority < 0:
        return [built_in]
    is_owner = table.entry(target).owner == other.plugin
    return (
        [other] if priority > 0 or is_owner or _is_asked_for(table.loaded[other.plugin]) else named
    )


def _is_asked_for(plugin: Plugin) -> bool:
    """Whether this program or its plugins.toml loads the plugin, as opposed to an install."""
    return plugin.standing in (Standing.CONFIGURED, Standing.REGISTERED)


def name_on(target: Target, schema: Schema) -> str:
    """The op's own name if that means it on this target, and otherwise its full name."""
    with suppress(PluginError):  # two packages claim the name
        if ops_meant(REGISTRY.table(), schema.name, [target]) == [schema]:
            return schema.op.name
    return schema.full_name
