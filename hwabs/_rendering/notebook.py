"""A sheet in a notebook. It has no charts, so it needs no script."""

from hwabs._rendering.pages import render
from hwabs._rendering.subjects import Subject, sheet_of


def fragment(subject: Subject) -> str:
    return render("sheet.html", base="fragment.html", sheet=sheet_of(subject))
