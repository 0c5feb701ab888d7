"""Self-contained HTML pages: one Jinja environment, one base template and one style."""

from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from hwabs.text import plain


def render(template: str, /, **context: Any) -> str:
    """Fill one of the files in templates/.

    A whole page extends "base.html"; a notebook's output extends "fragment.html".
    """
    return _environment().get_template(template).render(context)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("hwabs._rendering"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def _printable(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
