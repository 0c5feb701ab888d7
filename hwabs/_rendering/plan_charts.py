"""A plan's pictures. Each draws one bar for a stretch of like tiles, not one for each tile."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hwabs._rendering.charts import BAD, NEUTRAL, Chart, colour, figure, literal
from hwabs.planning._plan import Plan
from hwabs.planning._step import Step
from hwabs.planning._tiles import Counts, as_counts, spans, tiles_text


def plan_charts(plan: Plan) -> list[Chart]:
    return [_memory(plan), _timeline(plan), _balance(plan)]


def _memory(plan: Plan) -> Chart:
    limit = plan.target.ub_size
    drawn = figure("tile", "KiB", barmode="overlay", xaxis=_tile_axis(plan))
    below = np.zeros(plan.target.tiles, np.int64)
    for index, (name, sizes) in enumerate(plan.memory.items()):
        stretches = _occupied(sizes, below)
        drawn.add_bar(
            x=_centres(stretches),
            base=_at(stretches, below / 1024),
            y=_at(stretches, sizes / 1024),
            **_bars(stretches, sizes, name, "bytes", colour(index)),
        )
        below = below + sizes
    _add_level(drawn, plan, limit / 1024, f"limit: {limit:,} bytes", BAD)
    drawn.add_scatter(
        x=[plan.worst_tile],
        y=[plan.peak_bytes / 1024],
        name=f"worst: tile {plan.worst_tile}, {plan.peak_bytes:,} bytes",
        mode="markers",
        marker={"symbol": "diamond", "size": 11, "color": BAD if plan.tiles_over else NEUTRAL},
        cliponaxis=False,
        hoverinfo="name",
    )
    drawn.update_yaxes(range=[0, 1.06 * max(limit, plan.peak_bytes) / 1024])
    return Chart("Memory on each tile", "One tile over the limit is enough to fail.", drawn)


def _timeline(plan: Plan) -> Chart:
    drawn = figure("estimated cycles", "tile", barmode="overlay", height=380)
    drawn.update_xaxes(range=[0, max(plan.cycles, 1)])
    drawn.update_yaxes(_tile_axis(plan), range=[plan.target.tiles - 0.5, -0.5], showgrid=False)
    for index, (start, step) in enumerate(plan.timeline()):
        _add_step(drawn, step, start, colour(index))
    caption = (
        "Solid is compute. Hatched is overhead, such as exchange and sync. Faint is a wait on "
        "something shared, such as a launch or memory bandwidth."
    )
    return Chart("Steps on each tile", caption, drawn)


def _add_step(drawn: go.Figure, step: Step, start: int, shade: str) -> None:
    busy = step.tile_cycles
    waits = (busy > 0) | (not busy.any())  # every tile waits for a step that none takes part in
    held_up = waits * np.maximum(as_counts(step.min_cycles) - busy, 0)
    hatched = {"marker_pattern": {"shape": "/", "fillmode": "overlay", "fgcolor": "white"}}
    parts: list[tuple[Counts, Counts, str, dict[str, Any]]] = [
        (step.overhead_cycles, step.compute_cycles, "compute cycles", {}),
        (0 * busy, step.overhead_cycles, "overhead cycles", hatched),
        (busy, held_up, "cycles waiting", {"opacity": 0.25}),
    ]
    in_legend = True
    for offset, cycles, unit, look in parts:
        if stretches := _occupied(cycles, offset):
            drawn.add_bar(
                orientation="h",
                y=_centres(stretches),
                base=_at(stretches, offset + float(start)),
                x=_at(stretches, cycles),
                legendgroup=str(start),
                showlegend=in_legend,
                **_bars(stretches, cycles, step.name, unit, shade),
                **look,
            )
            in_legend = False


def _balance(plan: Plan) -> Chart:
    cycles = sum((step.compute_cycles for step in plan.steps), 0 * plan.tile_bytes)
    stretches = _occupied(cycles)
    drawn = figure("tile", "estimated compute cycles", height=280, xaxis=_tile_axis(plan))
    bars = _bars(stretches, cycles, "each tile", "compute cycles", colour(0))
    drawn.add_bar(x=_centres(stretches), y=_at(stretches, cycles), **bars)
    _add_level(drawn, plan, float(cycles.mean()), f"mean: {cycles.mean():,.0f}", colour(1))
    _add_level(drawn, plan, plan.compute_cycles, f"the call: {plan.compute_cycles:,}", NEUTRAL)
    caption = f"The mean tile computes for {plan.balance:.1%} of the call's compute cycles."
    return Chart("Tile balance", caption, drawn)


def _tile_axis(plan: Plan) -> dict[str, Any]:
    tiles = plan.target.tiles
    return {"range": [-0.5, tiles - 0.5], "tickformat": "d", "dtick": 1 if tiles <= 12 else None}


def _add_level(drawn: go.Figure, plan: Plan, level: float, name: str, shade: str) -> None:
    drawn.add_scatter(
        x=[-0.5, plan.target.tiles - 0.5],
        y=[level, level],
        name=name,
        mode="lines",
        line={"color": shade, "dash": "dash"},
        hoverinfo="name",
    )


def _bars(
    stretches: Sequence[range], values: Counts, name: str, unit: str, shade: str
) -> dict[str, Any]:
    return {
        "name": literal(name),
        "width": [len(tiles) for tiles in stretches],
        "hovertext": [
            f"{tiles_text(tiles)}: {values[tiles.start]:,} {unit}" for tiles in stretches
        ],
        "hoverinfo": "text+name",
        # The outline keeps one tile among thousands visible.
        "marker": {"color": shade, "line": {"color": shade, "width": 1}},
    }


def _centres(stretches: Sequence[range]) -> list[float]:
    return [(tiles.start + tiles.stop - 1) / 2 for tiles in stretches]


def _at(stretches: Sequence[range], values: Any) -> list[float]:
    return [float(values[tiles.start]) for tiles in stretches]


def _occupied(values: Counts, *others: Counts) -> list[range]:
    """An empty bar would still show its outline."""
    return [tiles for tiles in spans(values, *others) if values[tiles.start]]
