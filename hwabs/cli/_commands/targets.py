from typing import Any

import click

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs.cli.options import json_option, target_options
from hwabs.cli.output import print_json, print_table, warn_of_failed_plugins
from hwabs.targets import GEOMETRY, fields, label, unavailable
from hwabs.text import cause_text


@click.command("targets")
@target_options("Shows all the fields of each.")
@json_option
def command(targets: list[hwabs.Target], as_json: bool) -> None:
    """List the targets, and why any is unavailable."""
    entries = [_describe(target) for target in targets or hwabs.list_targets()]
    if as_json:
        print_json(entries)
    else:
        columns = ["target", "plugin", ">tiles", ">workers", ">ub_size", "about"]
        print_table(columns, map(_row, entries))
        for entry in entries if targets else ():
            click.echo()
            print_table([f"--set on {entry['label']}", "value"], entry["fields"].items())
    warn_of_failed_plugins()
    if baseless := REGISTRY.table().baseless:
        raise hwabs.ConfigError("\n".join(baseless.values()))


def _describe(target: hwabs.Target) -> dict[str, Any]:
    try:
        reason = unavailable(target)
        figures = {} if reason else fields(target)
        geometry = {name: None if reason else getattr(target, name) for name in GEOMETRY}
    except Exception as error:  # a driver's fault must not hide the other targets
        reason, figures, geometry = cause_text(error), {}, dict.fromkeys(GEOMETRY)
    table = REGISTRY.table()
    return {
        "name": target.name,
        "label": label(target),
        "plugin": table.entry(target).owner,
        "description": getattr(target, "description", ""),
        "simulated": getattr(target, "simulated", False),
        "available": reason is None,
        "reason": reason,
        **geometry,
        "fields": figures,
        "ops": [table.short_name(op) for op in table.ops if table.kernels(target, op)],
    }


def _row(entry: dict[str, Any]) -> list[object]:
    about = entry["description"] if entry["available"] else f"unavailable: {entry['reason']}"
    return [entry["label"], entry["plugin"], *(entry[name] or "-" for name in GEOMETRY), about]
