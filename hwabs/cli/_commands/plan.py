import json
from typing import Any

import click

import hwabs
from hwabs.cli import options
from hwabs.cli.output import console, print_json, print_text
from hwabs.files import write_text


@click.command("plan")
@click.argument("op")
@options.sizes_argument
@options.dtype_option
@options.attributes_option
@options.target_options("Several are tried in order.")
@options.json_option
@click.option("--html", metavar="FILE", help="Also write a self-contained page with pictures.")
@click.option("--trace", metavar="FILE", help="Also write a trace that Perfetto opens.")
@click.option("--check", is_flag=True, help="Exit 1 if the call does not fit.")
def command(
    op: str,
    sizes: tuple[str, ...],
    dtype: Any,
    attributes: dict[str, Any],
    targets: list[hwabs.Target],
    as_json: bool,
    html: str | None,
    trace: str | None,
    check: bool,
) -> None:
    """Show a call's tiling, memory and estimated cycles.

    Give a SIZE or SIZE:DTYPE for each array, or AXIS=LENGTH for each axis.
    Nothing is run and no array is made, so any size is
    quick, and a call that does not fit is shown like one that does.

    \b
      hwabs plan layer_norm 4096x768 --dtype float16 --target ipu_mk2
      hwabs plan segsum 24x256 --target ascend_910b1 --html plan.html
    """
    op = options.op_named(op, targets).full_name
    specs = options.argument_specs(op, sizes, dtype, attributes)
    plan = hwabs.plan(op, *specs, target=targets or None, **attributes)
    if html is not None:
        write_text(html, plan.to_html())
    if trace is not None:
        write_text(trace, json.dumps(plan.to_trace()) + "\n")
    if as_json:
        print_json(plan.to_dict())
    else:
        console().print(plan)
    for path in filter(None, (html, trace)):
        print_text(f"Wrote {path}", stderr=True)
    if check and not plan.fits:
        raise SystemExit(1)
