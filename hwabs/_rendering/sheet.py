"""A sheet: the words and tables of a plan, a profile or a comparison, before they are drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs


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
