import shlex
from pathlib import Path

import click

from hwabs.cli._scaffold import write_backend
from hwabs.cli.output import print_text
from hwabs.targets import canonical


@click.command("new")
@click.argument("name")
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Where to put the new folder.  [default: here]",
)
def command(name: str, directory: Path) -> None:
    """Start a backend: an installable package with a working kernel.

    Writes the folder hwabs-NAME, with the target NAME and tests that run the conformance suite.
    It never overwrites.
    """
    folder = write_backend(name, directory)
    # Without a slash, pip would take the folder's name for a package to download.
    path = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    print_text(
        f"Wrote {folder}. Next:\n\n"
        f"  pip install --editable {path}\n"
        f"  hwabs conform --target {canonical(name)}"
    )
