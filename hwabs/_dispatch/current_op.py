"""Which op a call by name means. `_plugins/op_names.py` has the reasons."""

from collections.abc import Sequence
from contextlib import suppress

from hwabs._dispatch.current_target import TargetLike, current
from hwabs._plugins.op_names import is_asked_for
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
            f"({plugin.origin}). Write {built_in.full_name!r} or {other.full_name!r}, or give that "
            "plugin a priority in plugins.toml: above 0 for its op, below 0 for the built-in one"
        )
    )


def ops_meant(table: DispatchTable, name: object, targets: Sequence[Target]) -> list[Schema]:
    """The op that the name means on these targets, or both ops if nothing decides."""
    named = table.ops_named(name)
    if len(named) == 1:
        return named
    runnable = [schema for schema in named if any(table.kernels(t, schema) for t in targets)]
    if len(runnable) < 2:
        return runnable or named[:1]
    built_in, other = named
    priority = table.config.settings(other.plugin).priority
    if priority < 0:
        return [built_in]
    owners = {table.entry(target).owner for target in targets}
    is_chosen = priority > 0 or is_asked_for(table.loaded[other.plugin]) or other.plugin in owners
    return [other] if is_chosen else named


def name_on(target: Target, schema: Schema) -> str:
    """The op's own name if that means it on this target, and otherwise its full name."""
    with suppress(PluginError):  # two packages claim the name
        if ops_meant(REGISTRY.table(), schema.name, [target]) == [schema]:
            return schema.op.name
    return schema.full_name
