import re
from pathlib import Path
from typing import Any

import click

import hwabs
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
@options.json_option
def command(
    targets: list[hwabs.Target],
    cases: tuple[str, ...],
    save: Path | None,
    junit: Path | None,
    html: Path | None,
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
    if as_json:
        print_json(report.to_dict())
    else:
        console().print(report, crop=False)
    if junit:
        write_text(junit, report.to_junit())
    if html:
        write_text(html, report.to_html())
    if save:
        _save_failures(report, save)
    if not report.ok:
        raise SystemExit(1)


def _save_failures(report: Report, folder: Path) -> None:
    cases = [failure for failure in report.failures if failure.case is not None]
    for failure in [failure for failure in cases if failure.shrunk] or cases[:1]:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise hwabs.ArgumentError(f"cannot make {folder}: {error.strerror}") from error
        name = re.sub(r"[^\w=]+", "-", failure.id)[:200]
        path = failure.save(folder / f"{name}-seed-{report.seed}.npz")
        print_text(f"Saved {path}", stderr=True)
