"""The look that all charts share."""

import html
from typing import Any

import attrs
import plotly.graph_objects as go

from hwabs.text import plain

BAD = "#d63c3c"
NEUTRAL = "#8a93a3"
# None is near BAD, which marks what does not fit.
_COLOURS = ("#3b74d1", "#e8a02e", "#2aa58b", "#9a6bd0", "#5bbbe4", "#8fae3a", "#d67fb5", "#9c7a5b")
_GRID = "rgba(128, 128, 128, 0.2)"
_CLEAR = "rgba(0, 0, 0, 0)"
_AXIS = {
    "gridcolor": _GRID,
    "zeroline": False,
    "automargin": True,
    "ticklabelstandoff": 7,
    "title": {"standoff": 10, "font": {"size": 13}},
}


@attrs.frozen
class Chart:
    title: str
    caption: str
    figure: go.Figure


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def literal(text: str) -> str:
    """Plotly draws some HTML tags, links among them, in any label that it is given."""
    return html.escape(plain(text), quote=False)


def figure(x_title: str, y_title: str, **layout: Any) -> go.Figure:
    made = go.Figure(layout={"template": "none"})
    made.update_layout(
        height=320,
        margin={"l": 10, "r": 20, "t": 24, "b": 10},
        font={"family": "system-ui, sans-serif", "size": 13},
        paper_bgcolor=_CLEAR,
        plot_bgcolor=_CLEAR,
        modebar={"bgcolor": _CLEAR, "color": NEUTRAL, "activecolor": colour(0)},
        legend={"orientation": "h", "x": 0, "y": 1.03, "yanchor": "bottom", "traceorder": "normal"},
        hoverlabel={"namelength": -1},
        showlegend=True,
    )
    made.update_xaxes(_AXIS, title_text=literal(x_title))
    made.update_yaxes(_AXIS, title_text=literal(y_title))
    return made.update_layout(**layout)
