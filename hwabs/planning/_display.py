"""What lets a plan, a profile or a comparison show itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import attrs

if TYPE_CHECKING:
    from collections.abc import Sequence

    from rich.console import RenderableType

    from hwabs._rendering.charts import Chart


class Toned(NamedTuple):
    """Text that is "good" news or "bad"."""

    text: str
    tone: str = ""


@attrs.frozen
class Fact:
    """A headline figure."""

    label: str
    value: str
    remark: str = ""
    tone: str = ""


def _as_rows(rows: Sequence[Sequence[str | Toned]]) -> list[list[Toned]]:
    return [[Toned(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]


@attrs.frozen
class Table:
    """Rows of text. The columns named in `words` are set to the left, and the rest as numbers.

    `bars` has a length from 0 to 1 for each row, for a terminal, which has no other plot.
    """

    title: str
    columns: Sequence[str]
    rows: list[list[Toned]] = attrs.field(converter=_as_rows)
    words: Sequence[str] = ()
    bars: Sequence[float] = ()

    def without_empty_columns(self) -> Table:
        kept = [at for at in range(len(self.columns)) if any(row[at].text for row in self.rows)]
        rows = [[row[at] for at in kept] for row in self.rows]
        return attrs.evolve(self, columns=[self.columns[at] for at in kept], rows=rows)


def _filled(tables: Sequence[Table]) -> list[Table]:
    return [table.without_empty_columns() for table in tables if table.rows]


@attrs.frozen
class Sheet:
    """What a report says, written once for the terminal, the notebook and the page."""

    title: str
    facts: Sequence[Fact] = ()
    tables: list[Table] = attrs.field(factory=list, converter=_filled)
    notes: Sequence[str] = ()
    advice: str = ""


class Displayed(ABC):
    """Gives a result its text, notebook and page forms. Their libraries load on first use."""

    __slots__ = ()

    @abstractmethod
    def _sheet(self) -> Sheet: ...

    def _charts(self) -> list[Chart]:
        return []

    def to_html(self) -> str:
        """One self-contained page."""
        from hwabs._rendering.charts import page

        return page(self._sheet(), self._charts())

    def __rich__(self) -> RenderableType:
        from hwabs._rendering.terminal import renderable

        return renderable(self._sheet())

    def __str__(self) -> str:
        from hwabs._rendering.terminal import text

        return text(self._sheet())

    def _repr_html_(self) -> str:
        from hwabs._rendering.pages import render

        return render("sheet.html", base="fragment.html", sheet=self._sheet())
