import click

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs.cli.options import json_option, target_options
from hwabs.cli.output import print_json, print_table, warn_of_failed_plugins
from hwabs.dtypes import FLOATS, SHORT_NAMES
from hwabs.targets import label


@click.command("ops")
@target_options("Shows only these.")
@json_option
def command(targets: list[hwabs.Target], as_json: bool) -> None:
    """Show which targets run each op, and in which dtypes."""
    table, targets = REGISTRY.table(), targets or hwabs.list_targets()
    support = {
        table.short_name(op): {
            label(t): dtypes for t in targets if (dtypes := table.first_dtypes(t, op))
        }
        for op in table.ops
    }
    if as_json:
        print_json(support)
    else:
        rows = [
            [name, *(_brief(support[op].get(name, [])) for op in support)]
            for name in map(label, targets)
        ]
        print_table(["target", *support], rows)
    warn_of_failed_plugins()


def _brief(dtypes: list[str]) -> str:
    if set(dtypes) == set(FLOATS):
        return "all"
    return " ".join(SHORT_NAMES.get(dtype, dtype) for dtype in dtypes) or "-"
