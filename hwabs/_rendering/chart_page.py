"""A sheet and its charts, as one self-contained page."""

from markupsafe import Markup
from plotly.offline import get_plotlyjs

from hwabs._rendering.charts import Chart
from hwabs._rendering.comparison_charts import comparison_charts
from hwabs._rendering.pages import render
from hwabs._rendering.plan_charts import plan_charts
from hwabs._rendering.subjects import Subject, sheet_of
from hwabs.planning import Plan
from hwabs.planning._comparison import Comparison


def page(subject: Subject) -> str:
    charts = _charts_of(subject)
    return render(
        "charts.html",
        base="base.html",
        sheet=sheet_of(subject),
        charts=charts,
        figures=[chart.figure.to_dict() for chart in charts],
        plotly_js=Markup(get_plotlyjs()),
    )


def _charts_of(subject: Subject) -> list[Chart]:
    match subject:
        case Plan():
            return plan_charts(subject)
        case Comparison():
            return comparison_charts(subject)
    return []
