"""What a comparison says in words and tables."""

from itertools import groupby

from hwabs._rendering.plan_sheet import ESTIMATES, verdict
from hwabs._rendering.sheet import Sheet, Table, Toned
from hwabs.planning._comparison import Comparison, Entry, Series
from hwabs.text import bytes_text, seconds_text

_FIGURES = ("fits", "worst tile", "estimated cycles", "estimated time", "measured time")
_MODELS = "Each backend has its own model, and a plan lists its assumptions."
_MEASURED = "A measured time is this machine's best of many calls, on random inputs."


def comparison_sheet(comparison: Comparison) -> Sheet:
    entries = comparison.entries
    if comparison.swept is None:
        rows = [[entry.target, *_figures(entry)] for entry in entries]
        tables = [Table("", ("target", *_FIGURES), rows, words=["target"])]
    else:
        tables = [_sweep(comparison, series) for series in comparison.series]
    notes = [note for series in comparison.series for note in _first_note(comparison, series)]
    if any(entry.estimate for entry in entries):
        notes += [ESTIMATES, _MODELS]
    if any(entry.measured_seconds for entry in entries):
        notes.append(_MEASURED)
    return Sheet(comparison.title, [], tables, notes)


def _figures(entry: Entry) -> list[str | Toned]:
    measured = seconds_text(entry.measured_seconds) if entry.measured_seconds else ""
    if (estimate := entry.estimate) is None:
        return [
            "" if entry.outcome == "chosen" else Toned(entry.outcome, "bad"),
            "",
            "",
            "",
            measured,
        ]
    share = estimate.peak_bytes / estimate.available_bytes
    return [
        verdict(estimate.fits),
        f"{bytes_text(estimate.peak_bytes)} ({share:.0%})",
        f"{estimate.cycles:,}",
        seconds_text(estimate.estimated_seconds),
        measured,
    ]


def _sweep(comparison: Comparison, series: Series) -> Table:
    """Neighbouring values with the same figures share a line, so that a cliff stands out."""
    most = max([1, *(entry.estimate.cycles for entry in comparison.entries if entry.estimate)])
    points = zip(comparison.values, series.entries, strict=True)
    rows, bars = [], []
    for figures, alike in groupby(points, key=lambda point: _figures(point[1])):
        values, entries = zip(*alike, strict=True)
        cycles = entries[0].estimate.cycles if entries[0].estimate else 0
        is_range = isinstance(comparison.values, range) and len(values) > 1
        span = f"{values[0]}..{values[-1]}" if is_range else ", ".join(map(str, values))
        rows.append([span, *figures])
        bars.append(cycles / most)
    swept = str(comparison.swept)
    return Table(series.target, (swept, *_FIGURES), rows, [swept], bars if any(bars) else ())


def _first_note(comparison: Comparison, series: Series) -> list[str]:
    for value, entry in zip(comparison.values, series.entries, strict=True):
        if entry.note:
            at = "" if comparison.swept is None else f" at {comparison.swept}={value}"
            return [f"{series.target}{at}: {entry.note}"]
    return []
