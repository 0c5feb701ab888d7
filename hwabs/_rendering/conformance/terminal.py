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
    return _as_text(renderable(report))


def detailed_text(report: Report) -> str:
    return _as_text(renderable(report, detailed=True))


def _as_text(drawn: RenderableType) -> str:
    console = Console(file=io.StringIO(), width=120, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(drawn, crop=False)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def renderable(report: Report, *, detailed: bool = False) -> RenderableType:
    """With several targets, each gets one line unless `detailed`, so that a pass fits a screen."""
    ran = [t for t, by_op in report.scores.items() if any(s.has_cases for s in by_op.values())]
    is_brief = len(ran) > 1 and not detailed
    parts: list[RenderableType] = [_Failure(finding) for finding in report.findings]
    if (table := _table(report, is_brief)).row_count:
        parts += [table, Text()]
    notes = [*(() if is_brief else _gaps(report)), *_remarks(report, is_brief), *report.notes]
    if notes := [*notes, *_printed(report)]:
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


def _table(report: Report, is_brief: bool) -> Table:
    shown = (*_COUNTED, "unsupported") if is_brief else _COUNTED
    counted = [status for status in shown if status in shown[:2] or report.total.counts[status]]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in ("target", "op", "result"):
        table.add_column(name, overflow="fold", no_wrap=name != "target")
    for name in (*counted, "bound used"):
        table.add_column(name, justify="right")
    for target, by_op in report.scores.items():
        for position, (op, score) in enumerate(_lines(by_op, is_brief).items()):
            table.add_row(
                Text(plain("" if position else target)),
                Text(plain(op or "")),
                Text(score.status, _STYLES.get(score.status, "")),
                *(str(score.counts[status]) for status in counted),
                "" if score.used is None or score.status == "failed" else f"{score.used:.0%}",
            )
    return table


def _lines(by_op: dict[str | None, Score], is_brief: bool) -> dict[str | None, Score]:
    """In brief, only an op that failed has a line to itself."""
    lines = {op: score for op, score in by_op.items() if score.has_cases}
    if not is_brief:
        return lines
    failed = {op: score for op, score in lines.items() if score.status == "failed"}
    rest = [op for op in lines if op not in failed]
    results = [r for op, score in by_op.items() if op not in failed for r in score.results]
    name = rest[0] if len(rest) == 1 else f"{len(rest)} {'other ' if failed else ''}ops"
    return failed | {name: Score(results)} if rest else failed


def _gaps(report: Report) -> Iterator[str]:
    by_gaps = defaultdict(list)
    for target, by_op in report.scores.items():
        if gaps := [gap for op, score in by_op.items() if op and (gap := _gap(op, score))]:
            by_gaps[", ".join(gaps)].append(target)
    for lacking, targets in by_gaps.items():
        yield f"unsupported on {', '.join(targets)}: {lacking}"


def _remarks(report: Report, is_brief: bool) -> Iterator[str]:
    for result in report.results:
        if result.status == "unavailable":
            yield f"unavailable: {result.target}: {result.reason}"
    for remark in report.remarks:
        result = remark.result
        if not (is_brief and result.case and result.status in ("declined", "skipped")):
            yield f"{result.status}: {result.id}{_more(remark)}: {result.reason}"
    if is_brief and any(report.total.counts[s] for s in ("declined", "skipped", "unsupported")):
        yield "To see why cases did not run, pass --verbose or print report.details()."


def _printed(report: Report) -> Iterator[str]:
    """A failure has its own account of this."""
    if noisy := [r for r in report.results if r.printed and r.status == "passed"]:
        more = f" (and {len(noisy) - 1} more; --in-process shows all)" if noisy[1:] else ""
        last = noisy[0].printed.splitlines()[-1 if noisy[1:] else 0 :]
        yield f"printed by {noisy[0].id}{more}: " + "\n".join(last)


def _gap(op: str, score: Score) -> str | None:
    """The op, or its dtypes, that have no kernel."""
    lacking = [result for result in score.results if result.status == "unsupported"]
    if not lacking:
        return None
    is_whole = lacking[0].dtype is None
    return op if is_whole else f"{op} in {'/'.join(str(result.dtype) for result in lacking)}"
