"""A sheet in a terminal. Every string goes in as `Text`, so none is read as markup."""

import io
from collections.abc import Iterator

from rich import box, table
from rich.bar import Bar
from rich.console import Console, Group, RenderableType
from rich.text import Text

from hwabs._rendering.sheet import Sheet, Table
from hwabs._rendering.subjects import Subject, sheet_of
from hwabs.text import plain

_STYLES = {"good": "green", "bad": "bold red", "": ""}
_TEXT_WIDTH = 120
_BAR_WIDTH = 16


def renderable(subject: Subject) -> RenderableType:
    return Group(*_parts(sheet_of(subject)))


def text(subject: Subject) -> str:
    file = io.StringIO()
    console = Console(file=file, width=_TEXT_WIDTH, color_system=None, force_jupyter=False)
    console.print(renderable(subject))
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def _parts(sheet: Sheet) -> Iterator[RenderableType]:
    yield _text(sheet.title, "bold")
    facts = table.Table.grid(padding=(0, 2))
    for fact in sheet.facts:
        remark = f" ({fact.remark})" if fact.remark else ""
        facts.add_row(_text(fact.label), _text(fact.value, _STYLES[fact.tone]) + _text(remark))
    if sheet.facts:
        yield facts
    if sheet.advice:
        yield _text(sheet.advice, "bold")
    for content in sheet.tables:
        yield ""
        if content.title:
            yield _text(content.title, "bold")
        yield _table(content)
    if sheet.notes:
        yield ""
        yield from (_text(note, "dim") for note in sheet.notes)


def _table(content: Table) -> table.Table:
    drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in content.columns:
        if column in content.words:
            drawn.add_column(_text(column), overflow="fold")
        else:
            drawn.add_column(_text(column), overflow="fold", justify="right")
    for at, row in enumerate(content.rows):
        bar = [Bar(1, 0, length, width=_BAR_WIDTH) for length in content.bars[at : at + 1]]
        drawn.add_row(*(_text(cell.text, _STYLES[cell.tone]) for cell in row), *bar)
    return drawn


def _text(words: str, style: str = "") -> Text:
    return Text.assemble((plain(words), style))
