"""`hwabs cycles`: a cycle model's estimate for one instruction."""

from collections.abc import Sequence
from typing import Any

import click

import hwabs
from hwabs.cli.options import json_option, parse_size, target_options
from hwabs.cli.output import print_json, print_text
from hwabs.targets import label
from hwabs.text import size_text


@click.command("cycles")
@click.argument("instruction")
@click.argument("sizes", nargs=-1, metavar="[SIZE]...")
@click.option(
    "--dtype",
    default="float32",
    show_default=True,
    metavar="DTYPE",
    help="NumPy's name for it, or the model's own.",
)
@target_options("Each is estimated.")
@json_option
def command(
    instruction: str,
    sizes: Sequence[str],
    dtype: str,
    targets: Sequence[hwabs.Target],
    as_json: bool,
) -> None:
    """Estimate the cycles of one instruction.

    Give a SIZE for each operand. The instructions' names are the target's own.

    \b
      hwabs cycles UB_EXP 64x128 --dtype float16 --target ascend_910b1
    """
    shapes = [parse_size(size) for size in sizes]
    estimates = [
        _estimate(instruction, shapes, dtype, target) for target in targets or [hwabs.get_target()]
    ]
    if as_json:
        print_json(estimates if len(estimates) > 1 else estimates[0])
        return
    call = " ".join([instruction, *map(size_text, shapes), dtype])
    for estimate in estimates:
        print_text(f"{call} on {estimate['target']}: {estimate['cycles']} cycles (estimated)")
        for note in estimate["notes"]:
            print_text(f"  {note}")


def _estimate(
    instruction: str, shapes: Sequence[tuple[int, ...]], dtype: str, target: hwabs.Target
) -> dict[str, Any]:
    cycles = hwabs.cycles(instruction, shapes, dtype, target=target)
    return {
        "instruction": instruction,
        "shapes": shapes,
        "dtype": dtype,
        "target": label(target),
        "timing": "estimated",
        "cycles": int(cycles),
        # A model may return an int that carries notes, such as where a default stood in.
        "notes": list(map(str, getattr(cycles, "notes", ()))),
    }
