"""How data reaches the code that draws it, without importing that code.

Plans, profiles and reports are data, and `hwabs._rendering` imports them to draw them. Yet users
ask the data itself for a drawing, as in `plan.to_html()`. Such a method names its renderer, and
`draw` imports it at first use. So rich, Jinja and Plotly load only when something needs them.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from rich.console import RenderableType


def draw(renderer: str, data: object) -> Any:
    """Give `data` to a function of `hwabs._rendering`, named as "module:function"."""
    return resolve_name(f"hwabs._rendering.{renderer}")(data)


class Drawable:
    """Gives a plan, a profile or a comparison its forms for a terminal, a notebook and a page."""

    __slots__ = ()

    def to_html(self) -> str:
        """One self-contained page."""
        return cast(str, draw("chart_page:page", self))

    def _repr_html_(self) -> str:
        return cast(str, draw("notebook:fragment", self))

    def __rich__(self) -> "RenderableType":
        return cast("RenderableType", draw("terminal:renderable", self))

    def __str__(self) -> str:
        return cast(str, draw("terminal:text", self))
