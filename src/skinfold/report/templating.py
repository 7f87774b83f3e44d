"""The templates hold the report's prose: pages in .html, which are escaped, and plain text in .txt."""

import re
from collections.abc import Callable
from typing import Any

import jinja2
from markupsafe import Markup

from skinfold.errors import counted, quoted
from skinfold.report.formats import count, decimal, percent, setting
from skinfold.results.names import TITLES, split_title

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("skinfold.report"),
    autoescape=jinja2.select_autoescape(default=True, disabled_extensions=["txt"]),
    undefined=jinja2.StrictUndefined,
    extensions=["jinja2.ext.do"],
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals["titles"] = TITLES
templates.filters |= {each.__name__: each for each in (count, counted, decimal, percent, quoted, setting, split_title)}
templates.filters["breakable"] = lambda name: Markup("<wbr>").join(re.split(r"(?<=_)|(?=\.[a-z])", name))


def passages(template: str, context: dict[str, Any]) -> dict[str, list[str]]:
    """The text of each `{% call passage(key) %}` in a template, as one line, by key."""
    found: dict[str, list[str]] = {}

    def passage(key: str, caller: Callable[[], str]) -> str:
        found.setdefault(key, []).append(" ".join(caller().split()))
        return ""

    templates.get_template(template).render(context, passage=passage)
    return found
