"""What a profile says in words and tables."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from hwabs._rendering.plan_sheet import ESTIMATES, verdict
from hwabs._rendering.sheet import Fact, Sheet, Table, Toned
from hwabs.planning._profile import Call
from hwabs.text import bytes_text, seconds_text

_FIGURES = ("calls", "fits", "worst tile", "est. cycles", "est. time", "host time")
_NOTE = (
    "Cycles and times are totals over a line's calls, and each call fits or not by itself. Host "
    "time is measured on this machine: for a simulated target it is the simulation's."
)


def profile_sheet(calls: Sequence[Call]) -> Sheet:
    left = [call for call in calls if call.target is None]
    fell_back = [call for call in calls if call.target is not None and call.reason]
    facts = [Fact("Calls", f"{len(calls):,}")]
    if left:
        facts.append(Fact("Left to torch", f"{len(left):,}"))
    notes = [_NOTE] if calls else []
    if any(call.plan for call in calls):
        notes.append(ESTIMATES)
    reasons = _reasons("Left to torch", left), _reasons("Fell back to a later target", fell_back)
    return Sheet("Profile", facts, [_by_call(calls), _by_target(calls), *reasons], notes)


def _by_call(calls: Sequence[Call]) -> Table:
    groups = _grouped(calls, lambda call: (call.op, call.specs, call.where, call.reason))
    rows = [[*_named(group[0]), group[0].where, *_figures(group)] for group in groups]
    words = ("op", "input", "target")
    return Table("By call", (*words, *_FIGURES), rows, words)


def _by_target(calls: Sequence[Call]) -> Table:
    groups = _grouped([call for call in calls if call.target], lambda call: call.where)
    rows = [[group[0].where, *_figures(group)] for group in groups]
    return Table("By target", ("target", *_FIGURES), rows, words=["target"])


def _reasons(title: str, calls: Sequence[Call]) -> Table:
    groups = _grouped(calls, lambda call: (call.op, call.specs, call.reason))
    rows = [[*_named(group[0]), f"{len(group):,}", str(group[0].reason)] for group in groups]
    return Table(title, ("op", "input", "calls", "why"), rows, ("op", "input", "why"))


def _named(call: Call) -> list[str]:
    return [call.op, str(call.specs[0]) if call.specs else ""]


def _figures(calls: Sequence[Call]) -> list[str | Toned]:
    planned: list[str | Toned] = ["", "", "", ""]
    if plans := [call.plan for call in calls if call.plan]:
        planned = [
            verdict(all(plan.fits for plan in plans)),
            bytes_text(max(plan.peak_bytes for plan in plans)),
            f"{sum(plan.cycles for plan in plans):,}",
            seconds_text(sum(plan.seconds for plan in plans)),
        ]
    seconds = sum(call.seconds for call in calls)
    return [f"{len(calls):,}", *planned, seconds_text(seconds) if seconds else ""]


def _grouped(calls: Sequence[Call], key: Callable[[Call], Hashable]) -> list[list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return list(groups.values())
