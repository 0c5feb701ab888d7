"""Printing. Whatever users and plugins wrote is shown as text, never as markup or escapes."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from hwabs._plugins.registry import REGISTRY
from hwabs.text import plain

if TYPE_CHECKING:
    from rich.console import Console

__all__ = ["print_json", "print_table", "print_text"]


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    found = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not found.is_terminal:
        found.width = 400  # a pipe has no width, and a wrapped line defeats grep
    return found


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name starts with `>` is aligned to the right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(
            Text(plain(column.removeprefix(">"))),
            justify="right" if column.startswith(">") else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console().print(table)


def print_text(text: object, *, stderr: bool = False) -> None:
    click.echo(plain(text), err=stderr)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def warn_of_failed_plugins() -> None:
    """For listings, from which a failed plugin's entries are missing."""
    for plugin in REGISTRY.table().plugins:
        if plugin.status == "failed":
            print_text(f"Plugin {plugin.name!r} failed to load: {plugin.cause}", stderr=True)
