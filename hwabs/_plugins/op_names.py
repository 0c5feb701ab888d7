"""Which op a name means, where a plugin's op has the name of a built-in one.

Neither an upgrade that adds a built-in op nor the install of a package may change what a call
computes. So such a name means the plugin's op only where the built-in one cannot have been meant,
or where the user asked for that plugin. A full name, `hwabs.NAME` or `PLUGIN.NAME`, always works.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from hwabs._plugins.plugin import Plugin
from hwabs._schema.schema import Schema
from hwabs.targets import canonical

OpsByName = Mapping[str, list[Schema]]  # the built-in op comes first


def ops_by_name(plugins: Iterable[Plugin]) -> dict[str, list[Schema]]:
    """Each op under its own name and under its full one."""
    found = defaultdict(list)
    schemas = [schema for plugin in plugins for schema in plugin.ops]
    for schema in schemas:
        found[schema.name].append(schema)
    return {schema.full_name: [schema] for schema in schemas} | found


def op_of_kernel(
    name: str, author: Plugin, ops: OpsByName, plugins: Mapping[str, Plugin]
) -> Schema | None:
    """The op that the author of a kernel had in mind."""
    named = ops.get(canonical(name), [])
    for schema in sorted(named, key=lambda schema: schema.plugin != author.name):
        definer = plugins.get(schema.plugin)
        if definer and (
            definer.name == author.name
            or (definer.distribution or "") in {author.distribution, *author.requires}
        ):
            return schema
    return named[0] if named else None
