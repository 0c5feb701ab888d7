from typing import Any

import click

from hwabs._plugins.plugin import Plugin
from hwabs._plugins.registry import REGISTRY
from hwabs.cli.options import json_option, plugin_option
from hwabs.cli.output import print_json, print_table, print_text


@click.command("plugins")
@plugin_option
@json_option
def command(as_json: bool) -> None:
    """List the plugins, and why any did not load."""
    table = REGISTRY.table()
    entries = [_describe(plugin, table.idle.get(plugin.name, [])) for plugin in table.plugins]
    if as_json:
        print_json(entries)
        return
    rows = [[e["name"], e["status"], e["origin"], _offers(e)] for e in entries]
    print_table(["plugin", "status", "from", "offers"], rows)
    for entry in entries:
        for note in filter(None, [entry["cause"], *entry["notes"]]):
            print_text(f"{entry['name']}: {note}")
    if table.config.path:
        print_text(f"Settings: {table.config.path}")


def _describe(plugin: Plugin, notes: list[str]) -> dict[str, Any]:
    return {
        "name": plugin.name,
        "status": plugin.status,
        "origin": plugin.origin,
        "cause": plugin.cause,
        "notes": notes,
        "targets": [target.name for target in plugin.targets],
        "kernels": [kernel.op for kernel in plugin.kernels],
        "ops": [schema.op.name for schema in plugin.ops],
        "commands": list(plugin.commands),
        "rewriters": [rewriter.name for rewriter in plugin.rewriters],
    }


def _offers(entry: dict[str, Any]) -> str:
    counts = {k: len(entry[f"{k}s"]) for k in ("target", "kernel", "op", "command", "rewriter")}
    return ", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n) or "-"
