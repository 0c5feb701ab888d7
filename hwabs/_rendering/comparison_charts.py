"""A comparison's pictures."""

from collections.abc import Callable, Mapping
from typing import Any

import plotly.graph_objects as go

from hwabs._rendering.charts import BAD, Chart, colour, figure, literal
from hwabs.planning._comparison import Comparison, Entry
from hwabs.text import seconds_text

Figure = Callable[[Entry], float | None]

_SECONDS = {"ticksuffix": "s", "tickformat": "~s", "hoverformat": ".3~s"}
_MARK_UP_TO = 60  # values; past this, markers hide the line


def _cycles(entry: Entry) -> float | None:
    return entry.estimate.cycles if entry.estimate else None


def _estimated(entry: Entry) -> float | None:
    return entry.estimate.estimated_seconds if entry.estimate else None


def _measured(entry: Entry) -> float | None:
    return entry.measured_seconds


def _memory(entry: Entry) -> float | None:
    return entry.estimate.peak_bytes / entry.estimate.available_bytes if entry.estimate else None


def _is_over(entry: Entry) -> bool:
    return entry.estimate is not None and not entry.estimate.fits


def comparison_charts(comparison: Comparison) -> list[Chart]:
    charts = [_time_bars(comparison)] if comparison.swept is None else _sweeps(comparison)
    return [chart for chart in charts if chart.figure.data]


def _time_bars(comparison: Comparison) -> Chart:
    entries = comparison.entries
    drawn = figure("time for one call", "", barmode="group", height=130 + 32 * len(entries))
    drawn.update_xaxes(_SECONDS)
    names = [literal(entry.target) for entry in entries]
    drawn.update_yaxes(
        tickvals=list(range(len(names))), ticktext=names, autorange="reversed", showgrid=False
    )
    kinds: list[tuple[str, Figure, str]] = [
        ("estimated", lambda entry: None if _is_over(entry) else _estimated(entry), colour(0)),
        ("estimated, but does not fit", lambda e: _estimated(e) if _is_over(e) else None, BAD),
        ("measured on this machine", _measured, colour(1)),
    ]
    for name, seconds_of, shade in kinds:
        if times := {at: time for at, entry in enumerate(entries) if (time := seconds_of(entry))}:
            drawn.add_bar(
                name=name,
                orientation="h",
                y=list(times),
                x=list(times.values()),
                text=list(map(seconds_text, times.values())),
                hoverinfo="text+name",
                marker_color=shade,
            )
    # A real target with a planner has two bars; otherwise each bar can fill its row.
    if not any(entry.estimate and entry.measured_seconds for entry in entries):
        drawn.update_layout(barmode="overlay")
    return Chart("Time", "Shorter is faster. An estimate is a model's, not a measurement.", drawn)


def _sweeps(comparison: Comparison) -> list[Chart]:
    cycles = _lines(comparison, "estimated cycles", {"": _cycles}, hoverformat=",")
    times = {", estimated": _estimated, ", measured": _measured}
    time = _lines(comparison, "time for one call", times, **_SECONDS)
    memory = _lines(comparison, "worst tile, of its limit", {"": _memory}, tickformat=".1~%")
    if any((_memory(entry) or 0) > 1 for entry in comparison.entries):
        memory.add_hline(y=1, line={"color": BAD, "dash": "dash"}, opacity=1)
    return [
        Chart("Cycles", "A model's estimate.", cycles),
        Chart("Time", "Estimated from the cycles, or measured on this machine.", time),
        Chart("Memory", "Above 100% the call does not fit.", memory),
    ]


def _lines(
    comparison: Comparison, title: str, figures: Mapping[str, Figure], **axis: Any
) -> go.Figure:
    drawn = figure(str(comparison.swept), title, height=360, hovermode="x unified")
    drawn.update_yaxes(rangemode="tozero", **axis)
    drawn.update_xaxes(exponentformat="none", separatethousands=True)
    values = [v if type(v) in (int, float) else literal(str(v)) for v in comparison.values]
    over = []
    for index, (target, entries) in enumerate(comparison.series):
        for suffix, figure_of in figures.items():
            heights = list(map(figure_of, entries))
            if any(height is not None for height in heights):
                drawn.add_scatter(
                    x=values,
                    y=heights,
                    name=literal(target + suffix),
                    mode="lines+markers" if len(values) <= _MARK_UP_TO else "lines",
                    # Later lines are broken, so that an equal one shows through.
                    line={"color": colour(index), "dash": ("solid", "dot", "dash")[index % 3]},
                )
            over += [
                (x, y) for x, y, e in zip(values, heights, entries, strict=True) if _is_over(e)
            ]
    if over:
        x, y = zip(*over, strict=True)
        marker = {"symbol": "x", "color": BAD, "size": 7}
        drawn.add_scatter(
            x=x, y=y, name="does not fit", mode="markers", marker=marker, hoverinfo="skip"
        )
    return drawn
