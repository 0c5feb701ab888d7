"""`hwabs fuse`."""

import itertools
from pathlib import Path
from typing import Any

import click

from hwabs import files
from hwabs.cli.options import json_option, plugin_option
from hwabs.cli.output import print_json, print_text
from hwabs_xla_cpu.fusion.job import Job

_FILE = click.Path(dir_okay=False, path_type=Path)


def _names(context: click.Context, option: click.Parameter, words: Any) -> tuple[str, ...]:
    return tuple(name.strip() for word in words for name in word.split(","))


@click.command("fuse")
@click.argument("program", metavar="FILE", type=_FILE)
@click.option(
    "--write",
    type=_FILE,
    help="Write the rewritten module: as HLO to a .hlo file, as StableHLO to a .mlir file.",
)
@click.option(
    "--run",
    "inputs",
    type=_FILE,
    metavar="INPUTS.npz",
    help="Run the rewritten module on the arrays arg0, arg1, ... Needs --output.",
)
@click.option(
    "--output", "-o", type=_FILE, metavar="OUT.npz", help="Where --run saves out0, out1, ..."
)
@click.option(
    "--disable",
    multiple=True,
    metavar="REWRITER",
    callback=_names,
    help="Switch off sparse_embedding2, pooling, chained or a plugin's rewriter. May be repeated.",
)
@click.option(
    "--force",
    multiple=True,
    metavar="REWRITER",
    callback=_names,
    help="Apply a rewriter even where it would be slower. May be repeated.",
)
@plugin_option
@json_option
def command(as_json: bool, **fields: Any) -> None:
    """Fuse the embedding lookups and poolings of an XLA program.

    FILE is HLO or StableHLO text from before XLA's optimisation. The report lists each fusion,
    and what stood in the way of any that came close.
    """
    job = Job(**fields)
    _check_paths(job)
    report = job.run_apart()
    if as_json:
        print_json(report.to_dict())
    else:
        print_text(report)


def _check_paths(job: Job) -> None:
    if job.inputs and not job.output:
        raise click.UsageError("--run needs --output OUT.npz, for the results")
    if job.output and not job.inputs:
        raise click.UsageError("--output saves the results of --run; for the module, use --write")
    if job.output:
        files.suffix_of(job.output)
    paths = {"FILE": job.program, "--run": job.inputs, "--write": job.write, "--output": job.output}
    given = [(name, path.resolve()) for name, path in paths.items() if path]
    for (first, path), (second, other) in itertools.combinations(given, 2):
        if path == other and second != "--run":
            raise click.UsageError(f"{second} would overwrite {first}; give it another name")
