import re
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import hwabs
from hwabs._rendering.conformance.terminal import renderable
from hwabs._schema.case import LEVELS
from hwabs.cli import options
from hwabs.cli.output import console, print_json, print_text, warn_of_failed_plugins
from hwabs.conformance import Report, conform
from hwabs.conformance._cases.groups import DEFAULT_TIMEOUT
from hwabs.files import write_text

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _names(ctx: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> Any:
    return [name.strip() for word in words for name in word.split(",")] or None


def _in_a_folder(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Checked now, so that a long run does not end with nowhere to write."""
    if path is not None and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
    return path


@click.command("conform")
@options.target_options("By default, all of them.")
@click.option("--op", "ops", multiple=True, callback=_names, metavar="NAME", help="Only this op.")
@click.option(
    "--dtype", "dtypes", multiple=True, callback=_names, metavar="DTYPE", help="Only this dtype."
)
@click.option(
    "--case", "cases", multiple=True, metavar="GLOB", help="Only cases with this in their id."
)
@click.option("--level", type=click.Choice(LEVELS), default="standard", show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Draw other values.")
@click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="For one call of a kernel, compiling included.",
)
@click.option("--jobs", "-j", type=click.IntRange(min=1), help="How many worker processes.")
@click.option("--fail-fast", "-x", is_flag=True, help="Leave a target at its first failure.")
@click.option("--known-failures", type=_INPUT, help="A TOML file of cases expected to fail.")
@click.option("--replay", type=_INPUT, help="Run a case that --save wrote.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="Write the shrunk failures into this folder.",
)
@click.option("--junit", type=_OUTPUT, callback=_in_a_folder, help="Write JUnit XML.")
@click.option("--html", type=_OUTPUT, callback=_in_a_folder, help="Write the scoreboard page.")
@click.option("--in-process", is_flag=True, help="Run kernels here, for print and a debugger.")
@click.option("--verbose", "-v", is_flag=True, help="List each op, and why cases did not run.")
@options.json_option
def command(
    targets: list[hwabs.Target],
    cases: tuple[str, ...],
    save: Path | None,
    junit: Path | None,
    html: Path | None,
    verbose: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Hold kernels to their ops' references. Exits 1 if any fails.

    \b
      hwabs conform --level quick
      hwabs conform --plugin acme.py --target acme --op layer_norm --html acme.html
    """
    warn_of_failed_plugins()
    report = conform(targets or None, cases=cases or None, **settings)
    with ExitStack() as outputs:  # if one cannot be written, the others still are
        if save:
            outputs.callback(_save_failures, report, save)
        if html:
            outputs.callback(write_text, html, report.to_html())
        if junit:
            outputs.callback(write_text, junit, report.to_junit())
        if as_json:
            print_json(report.to_dict())
        else:
            console().print(renderable(report, detailed=verbose), crop=False)
    if not report.ok:
        raise SystemExit(1)


def _save_failures(report: Report, folder: Path) -> None:
    cases = [failure for failure in report.failures if failure.case and not failure.is_large]
    for failure in [failure for failure in cases if failure.shrunk] or cases[:1]:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise hwabs.ArgumentError(f"cannot make {folder}: {error.strerror}") from error
        path = failure.save(folder / f"{_file_name(failure.id)}-seed-{report.seed}.npz")
        print_text(f"Saved {path}", stderr=True)


def _file_name(case_id: str) -> str:
    """File systems limit a name's bytes. A checksum keeps apart the names that had to be cut."""
    name = re.sub(r"[^\w=]+", "-", case_id).encode()
    if len(name) <= 200:
        return name.decode()
    return f"{name[:190].decode(errors='ignore')}-{zlib.crc32(name):08x}"
