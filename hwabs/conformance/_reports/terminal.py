"""A report as text."""

import io
from collections import defaultdict
from collections.abc import Iterator

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from hwabs.conformance._reports.report import Finding, Report, Score
from hwabs.text import plain

_STYLES = {"passed": "green", "failed": "bold red", "known": "yellow", "declined": "yellow"}
_COUNTED = ("passed", "failed", "known", "declined", "skipped")


def text(report: Report) -> str:
    console = Console(file=io.StringIO(), width=120, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(renderable(report))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def renderable(report: Report) -> RenderableType:
    parts: list[RenderableType] = [_Failure(finding) for finding in report.findings]
    if (table := _table(report)).row_count:
        parts += [table, Text()]
    if notes := list(_notes(report)):
        parts += [*(Text(plain(note), "dim") for note in notes), Text()]
    return Group(*parts, Text(report.summary, "bold green" if report.ok else "bold red"))


class _Failure:
    """Its lines are never wrapped, so that the replay command can be copied."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        title, _, body = str(self.finding.result).partition("\n")
        yield Segment(title, console.get_style("bold red"))
        yield Segment(f"{_more(self.finding)}\n{body}\n\n")


def _more(finding: Finding) -> str:
    return f" (and {finding.others} more like it)" if finding.others else ""


def _table(report: Report) -> Table:
    counted = [
        status for status in _COUNTED if status in _COUNTED[:2] or report.total.counts[status]
    ]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in ("target", "op", "result"):
        table.add_column(name, overflow="fold", no_wrap=name != "target")
    for name in (*counted, "bound used"):
        table.add_column(name, justify="right")
    for target, by_op in report.scores.items():
        shown = {op: score for op, score in by_op.items() if score.has_cases}
        for position, (op, score) in enumerate(shown.items()):
            table.add_row(
                Text(plain("" if position else target)),
                Text(plain(op or "")),
                Text(score.status, _STYLES.get(score.status, "")),
                *(str(score.counts[status]) for status in counted),
                "" if score.used is None or score.status == "failed" else f"{score.used:.0%}",
            )
    return table


def _notes(report: Report) -> Iterator[str]:
    by_gaps = defaultdict(list)
    for target, by_op in report.scores.items():
        if gaps := [gap for op, score in by_op.items() if op and (gap := _gap(op, score))]:
            by_gaps[", ".join(gaps)].append(target)
    for lacking, targets in by_gaps.items():
        yield f"unsupported on {', '.join(targets)}: {lacking}"
    for result in report.results:
        if result.status == "unavailable":
            yield f"unavailable: {result.target}: {result.reason}"
    for remark in report.remarks:
        result = remark.result
        yield f"{result.status}: {result.id}{_more(remark)}: {result.reason}"


def _gap(op: str, score: Score) -> str | None:
    """The op, or its dtypes, that have no kernel."""
    lacking = [result for result in score.results if result.status == "unsupported"]
    if not lacking:
        return None
    is_whole = lacking[0].dtype is None
    return op if is_whole else f"{op} in {'/'.join(str(result.dtype) for result in lacking)}"
