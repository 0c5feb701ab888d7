from typing import Any

import click

import hwabs
from hwabs.cli import options
from hwabs.cli.output import print_json, print_text


@click.command("explain")
@click.argument("op")
@options.sizes_argument
@options.dtype_option
@options.attributes_option
@options.target_options("Several are tried in order.")
@options.json_option
def command(
    op: str,
    sizes: tuple[str, ...],
    dtype: Any,
    attributes: dict[str, Any],
    targets: list[hwabs.Target],
    as_json: bool,
) -> None:
    """Say which kernel would run a call, and why no other.

    Give a SIZE or SIZE:DTYPE for each array, or AXIS=LENGTH for each axis.
    Nothing is run. Exits 1 if no target takes the call.

    \b
      hwabs explain segsum 24x64 --target ipu_mk2,cpu
      hwabs explain embedding_pooling 50000x64 128x30:int32
    """
    op = options.op_named(op, targets).full_name
    specs = options.argument_specs(op, sizes, dtype, attributes)
    explanation = hwabs.explain(op, *specs, target=targets or None, **attributes)
    if as_json:
        print_json(explanation.to_dict())
    else:
        print_text(explanation)
    if explanation.winner is None:
        raise SystemExit(1)
