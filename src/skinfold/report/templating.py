"""The templates hold the report's prose: pages in .html, which are escaped, and plain text in .txt."""

import re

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
