import click

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs.cli.options import json_option, target_options
from hwabs.cli.output import print_json, print_table, warn_of_failed_plugins
from hwabs.dtypes import FLOATS, SHORT_NAMES
from hwabs.targets import canonical, label


@click.command("ops")
@target_options("Shows only these.")
@json_option
def command(targets: list[hwabs.Target], as_json: bool) -> None:
    """Show which targets run each op, and in which dtypes."""
    targets = targets or hwabs.list_targets()
    support = {
        op.name: {label(t): dtypes for t in targets if (dtypes := _dtypes(op.name, t))}
        for op in hwabs.list_ops()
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


def _dtypes(op: str, target: hwabs.Target) -> list[str]:
    """The dtypes of the first array that any of the target's kernels takes."""
    table = REGISTRY.table()
    first = table.form(op).arrays[0]
    offers = table.family(target).offers.get(canonical(op), [])
    taken = (offer.kernel.dtypes_by_argument(first).get(first, FLOATS) for offer in offers)
    return list(dict.fromkeys(dtype for dtypes in taken for dtype in dtypes))


def _brief(dtypes: list[str]) -> str:
    if set(dtypes) == set(FLOATS):
        return "all"
    return " ".join(SHORT_NAMES.get(dtype, dtype) for dtype in dtypes) or "-"
