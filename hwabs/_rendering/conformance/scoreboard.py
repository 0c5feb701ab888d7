"""A report as a table of ops by targets, in a page or a notebook."""

from hwabs._rendering.pages import render
from hwabs.conformance._reports.report import Report


def page(report: Report) -> str:
    return _scoreboard(report, "base.html")


def fragment(report: Report) -> str:
    return _scoreboard(report, "fragment.html")


def _scoreboard(report: Report, base: str) -> str:
    ops = list(dict.fromkeys(result.op for result in report.results if result.op))
    return render("scoreboard.html", base=base, report=report, ops=ops)
